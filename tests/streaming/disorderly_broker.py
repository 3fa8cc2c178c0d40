"""A stand-in for Pub/Sub, on loopback, that does what Google's documentation allows and its emulator never does.

It sends messages in any order, holds some back, answers with short and empty pulls, sends acknowledged messages again,
ends streams, and takes back a message whose lease has run out.
"""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.empty_pb2 import Empty
from google.pubsub_v1 import types

SUBSCRIPTION = "projects/test/subscriptions/disorderly"


class DisorderlyBroker:
    def __init__(self, held_seconds):
        self.held_seconds, self.random, self.lock = held_seconds, random.Random(0), threading.Lock()
        self.messages, self.holds, self.due = [], {}, {}  # the last two by message: a delay, and when it may be sent
        self.server = grpc.server(ThreadPoolExecutor(8))
        unary, stream = grpc.unary_unary_rpc_method_handler, grpc.stream_stream_rpc_method_handler
        nothing = Empty.SerializeToString
        calls = {
            "GetSubscription": unary(self._describe, None, types.Subscription.serialize),
            "Pull": unary(self._pull, None, types.PullResponse.serialize),
            "StreamingPull": stream(self._stream, None, types.StreamingPullResponse.serialize),
            "Acknowledge": unary(self._acknowledge, types.AcknowledgeRequest.deserialize, nothing),
            "ModifyAckDeadline": unary(self._extend, types.ModifyAckDeadlineRequest.deserialize, nothing),
        }
        self.server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler("google.pubsub.v1.Subscriber", calls)]
        )
        self.env = {"PUBSUB_EMULATOR_HOST": f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"}

    def __enter__(self):
        self.server.start()
        return self

    def __exit__(self, *_):
        self.server.stop(0)

    def publish(self, datas):
        with self.lock:
            for data in datas:
                number, now = len(self.messages), {"seconds": int(time.time()), "nanos": time.time_ns() % 10**9}
                self.messages.append(types.PubsubMessage(data=data, message_id=str(number), publish_time=now))
                self.due[number], self.holds[number] = 0, self.held_seconds * (self.random.random() < 0.25)

    def _next(self):
        time.sleep(0.02)
        with self.lock:
            now, sent = time.monotonic(), []
            ready = [number for number, due in self.due.items() if due <= now]
            for number in self.random.sample(ready, min(len(ready), self.random.choice([0, 1, 3, 20]))):
                hold = self.holds.pop(number, 0)
                self.due[number] = now + (hold or 10)
                sent += [] if hold else [types.ReceivedMessage(ack_id=str(number), message=self.messages[number])]
            return sent

    def _describe(self, request, context):
        return types.Subscription(name=SUBSCRIPTION, ack_deadline_seconds=10)

    def _pull(self, request, context):
        return types.PullResponse(received_messages=self._next())

    def _stream(self, requests, context):
        for _ in range(150):
            yield types.StreamingPullResponse(received_messages=self._next())
        context.abort(grpc.StatusCode.UNAVAILABLE, "the service ends every stream sooner or later")

    def _acknowledge(self, request, context):
        with self.lock:
            for number in map(int, request.ack_ids):
                self.due.pop(number, None)
                if self.random.random() < 0.1:
                    self.due[number] = time.monotonic() + 1
        return Empty()

    def _extend(self, request, context):
        with self.lock:
            for number in self.due.keys() & map(int, request.ack_ids):
                self.due[number] = time.monotonic() + request.ack_deadline_seconds
        return Empty()
