"""Pub/Sub through its client library, because Beam's local reader acknowledges messages before they are stored."""

from __future__ import annotations

import os
import queue
import threading
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ...algorithms.base import SihdError
from ...transforms.live.outbox import Outgoing
from ...transforms.reading.messages import Message

try:
    import grpc
    from google import pubsub_v1
    from google.api_core import exceptions
    from google.auth.exceptions import GoogleAuthError
except ImportError:
    raise SihdError("Pub/Sub needs Google's libraries: in sihd's folder, pip install '.[gcp]'") from None

PULL_BYTES = 8 << 20
_AHEAD_BYTES = 2 * PULL_BYTES
_PULL_MESSAGES = 1000  # the service's limit
_REQUEST_BYTES = 4 << 20  # or one larger message; the limit is 10 MB
_ENVELOPE_BYTES = 500
_LONGEST_ACK_DEADLINE = 600
_REFUSALS = (exceptions.NotFound, exceptions.PermissionDenied, exceptions.Unauthenticated, exceptions.InvalidArgument)


@dataclass(frozen=True)
class Pull:
    messages: list[Message]
    ack_ids: list[str]
    is_full: bool  # so more may be waiting
    size: int
    age: float  # of its oldest message as it came, in seconds


class Subscription:
    """A thread keeps one pull open, a little ahead of the reader. A pull that was cancelled could strand messages."""

    def __init__(self, name: str) -> None:
        self.name = name
        with _explained(name):
            self.client: Any = _client(pubsub_v1.SubscriberClient)
            self.redelivery_seconds = self._redelivery_seconds(timeout=20)
        self._pulls: queue.Queue[Pull | Exception] = queue.Queue()
        self._pulled = self._taken = 0  # bytes; each has one writer
        self._closed = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._pull_for_ever, daemon=True).start()

    def next(self, timeout: float) -> Pull | None:
        """Raises ConnectionError once for each failed attempt to reach the broker."""
        try:
            pull = self._pulls.get(timeout=max(timeout, 0))
        except queue.Empty:
            return None
        if isinstance(pull, (exceptions.GoogleAPIError, GoogleAuthError)) and not isinstance(pull, _REFUSALS):
            raise ConnectionError(_brief(pull))
        if isinstance(pull, Exception):
            with _explained(self.name):
                raise pull
        self._taken += pull.size
        return pull

    def acknowledge(self, ack_ids: list[str]) -> bool:
        try:
            for start in range(0, len(ack_ids), _PULL_MESSAGES):
                request = {"subscription": self.name, "ack_ids": ack_ids[start : start + _PULL_MESSAGES]}
                self.client.acknowledge(request, retry=None, timeout=5)
        except (exceptions.GoogleAPIError, GoogleAuthError):
            return False
        return True

    def answers(self) -> bool:
        """An open pull cannot tell a quiet stream from a broker that has hung."""
        try:
            self._redelivery_seconds(timeout=5)
        except (exceptions.GoogleAPIError, GoogleAuthError):
            return False
        return True

    def close(self) -> None:
        self._closed.set()
        self.client.transport.close()

    def _redelivery_seconds(self, timeout: float) -> float:
        """How long a message that was sent to a reader who has gone stays away."""
        try:
            found = self.client.get_subscription({"subscription": self.name}, retry=None, timeout=timeout)
        except exceptions.PermissionDenied:  # the subscriber role alone may not look
            return _LONGEST_ACK_DEADLINE
        backoff = found.retry_policy.minimum_backoff
        return found.ack_deadline_seconds + (backoff.total_seconds() if backoff else 0)

    def _pull_for_ever(self) -> None:
        most = 4
        while not self._closed.is_set():
            if self._pulled - self._taken >= _AHEAD_BYTES:
                time.sleep(0.01)
                continue
            try:
                response = self.client.pull({"subscription": self.name, "max_messages": most}, retry=None, timeout=120)
            except Exception as error:
                if not self._closed.is_set() and not (
                    isinstance(error, exceptions.DeadlineExceeded) and self.answers()
                ):
                    self._pulls.put(error)
                    time.sleep(1)
                continue
            received = pubsub_v1.PullResponse.pb(response).received_messages  # the wrapped fields are far slower
            messages = [
                Message(item.message.data, item.message.message_id, item.message.publish_time.ToMicroseconds())
                for item in received
            ]
            if messages:
                size = sum(len(message.data) + _ENVELOPE_BYTES for message in messages)
                age = time.time() - min(message.time for message in messages) / 1e6
                self._pulled += size
                self._pulls.put(Pull(messages, [item.ack_id for item in received], len(messages) >= most, size, age))
                most = max(1, min(_PULL_MESSAGES, 4 * most, PULL_BYTES * len(messages) // size))


class Topic:
    def __init__(self, name: str) -> None:
        self.name = name
        with _explained(name):
            self.client: Any = _client(pubsub_v1.PublisherClient)

    def check(self) -> None:
        with _explained(self.name):
            try:
                self.client.get_topic({"topic": self.name}, retry=None, timeout=20)
            except exceptions.PermissionDenied:  # the publisher role alone may not look
                return

    def publish(self, messages: Iterable[Outgoing]) -> None:
        """One request is under way at a time, so that the messages are published in their order."""
        request, size = [], 0
        with ThreadPoolExecutor(1) as sender, _explained(self.name):
            sent = sender.submit(self._send, [])

            def send() -> None:
                nonlocal sent, request, size
                sent.result()
                sent, request, size = sender.submit(self._send, request), [], 0

            for message in messages:
                if len(request) == _PULL_MESSAGES or size + len(message.data) > _REQUEST_BYTES:
                    send()
                request.append(message)
                size += len(message.data)
                if sent.done():
                    send()
            sent.result()
            self._send(request)

    def _send(self, messages: list[Outgoing]) -> None:
        if messages:
            wrapped = [pubsub_v1.PubsubMessage(data=m.data, attributes=m.attributes) for m in messages]
            self.client.publish(topic=self.name, messages=wrapped)


def _client(kind: Any) -> Any:
    """The library's own channel to an emulator refuses any answer above 4 MB."""
    if emulator := os.environ.get("PUBSUB_EMULATOR_HOST"):
        channel = grpc.insecure_channel(emulator, [("grpc.max_receive_message_length", -1)])
        return kind(transport=kind.get_transport_class("grpc")(channel=channel))
    return kind()


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except exceptions.NotFound:
        raise SihdError(f"{name} does not exist") from None
    except GoogleAuthError as error:
        raise SihdError(
            f"no credentials for {name}: {_brief(error)}\nFor an emulator, set PUBSUB_EMULATOR_HOST."
        ) from None
    except exceptions.GoogleAPIError as error:
        raise SihdError(f"cannot use {name}: {_brief(error)}") from None


def _brief(error: Exception) -> str:
    return " ".join(str(getattr(error, "message", error)).split())[:200]
