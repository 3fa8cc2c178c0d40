"""Pub/Sub through its client library, because Beam's local reader acknowledges messages before they are stored."""

from __future__ import annotations

import os
import queue
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from ....common.errors import SihdError
from ....transforms.io.outbox import OutgoingMessage
from ....transforms.io.readers.messages import Message
from ....transforms.rows.grid import micros

try:
    import grpc
    from google import pubsub_v1
    from google.api_core import exceptions
    from google.auth.exceptions import GoogleAuthError
    from google.cloud.pubsub_v1 import SubscriberClient
    from google.cloud.pubsub_v1.subscriber.message import Message as Leased
    from google.cloud.pubsub_v1.subscriber.scheduler import Scheduler
    from google.cloud.pubsub_v1.types import FlowControl

    from .emulator import is_googles_emulator, poll
except ImportError:
    raise SihdError("Pub/Sub needs Google's libraries: in sihd's folder, pip install '.[gcp]'") from None

Client = TypeVar("Client", SubscriberClient, pubsub_v1.PublisherClient)

_GATHER_BYTES, _GATHER_MESSAGES = 8 << 20, 4000  # three times as much may be in flight
_REQUEST_MESSAGES = 1000  # the service's limit
_REQUEST_BYTES = 4 << 20  # or one larger message; the limit is 10 MB
_SHORTEST_LEASE, _LONGEST_BACKOFF = 10, 600  # the service's limits, in seconds
_REFUSALS = (exceptions.NotFound, exceptions.PermissionDenied, exceptions.Unauthenticated, exceptions.InvalidArgument)


@dataclass(frozen=True)
class Delivery:
    messages: list[Message]
    leases: list[Leased]
    is_full: bool  # so more may be waiting

    def __add__(self, later: Delivery) -> Delivery:
        return Delivery(self.messages + later.messages, self.leases + later.leases, later.is_full)


class Subscription:
    """A streaming pull. The library extends each message's lease until it is acknowledged, and reconnects."""

    def __init__(self, name: str) -> None:
        self.name = name
        with _explained(name):
            self.client = _client(SubscriberClient)
            self.lease_seconds, self.redelivery_seconds = self._deadlines(timeout=20)
        self._inbox: queue.SimpleQueue[Leased] = queue.SimpleQueue()
        self._unacknowledged: set[str] = set()
        self._is_emulated = is_googles_emulator()
        self._pull: Future | None = None

    def start(self) -> None:
        if self._is_emulated:
            self._pull = poll(self.client, self.name, self._inbox, 2 * _GATHER_BYTES)
            return
        lease = self.lease_seconds  # the library would hold a killed job's messages for a minute or more
        limits = FlowControl(
            3 * _GATHER_BYTES,
            3 * _GATHER_MESSAGES,
            min_duration_per_lease_extension=lease,
            max_duration_per_lease_extension=lease,
        )
        self._pull = self.client.subscribe(self.name, self._inbox.put, limits, _InOrder())

    def gather(self, seconds: float) -> Delivery:
        """The messages that come within this time, up to a limit."""
        leases, size, deadline = [], 0, time.monotonic() + seconds
        is_full = False
        with suppress(queue.Empty):
            while size < _GATHER_BYTES and len(leases) < _GATHER_MESSAGES:
                leases.append(self._inbox.get(timeout=max(deadline - time.monotonic(), 0)))
                size += leases[-1].size
            is_full = not self._inbox.empty()
        self._unacknowledged.update(lease.ack_id for lease in leases)
        messages = [Message(item.data, item.message_id, micros(item.publish_time)) for item in leases]
        return Delivery(messages, leases, is_full)

    def acknowledge(self, delivery: Delivery) -> bool:
        """Whether the broker was told. The library's own `ack` would not say."""
        ack_ids = [lease.ack_id for lease in delivery.leases]
        is_told = self._tell(self.client.acknowledge, ack_ids)
        self._unacknowledged.difference_update(ack_ids)
        for lease in delivery.leases:
            lease.drop()
        return is_told

    def failure(self) -> str | None:
        """Why the broker cannot be reached, if so. An open pull cannot tell that from a quiet stream."""
        with _explained(self.name):
            try:
                if (pull := self._pull) and pull.done():
                    self.start()
                    pull.result()
                self._deadlines(timeout=5)
            except _REFUSALS:
                raise
            except (exceptions.GoogleAPIError, GoogleAuthError) as error:
                return _brief(error)
        return None

    def close(self) -> None:
        """Gives back the messages that were not acknowledged. If that fails, they come again at their deadline."""
        if self._pull is not None:
            self._pull.cancel()
            with suppress(Exception):
                self._pull.result(timeout=5)
        self.client.close()  # only this ends the pull for the broker, which would otherwise send it the messages again
        while self.gather(0).leases:
            pass
        if self._unacknowledged:
            with _client(SubscriberClient) as client:
                self._tell(client.modify_ack_deadline, list(self._unacknowledged), ack_deadline_seconds=0)

    def _tell(self, call: Callable[..., object], ack_ids: list[str], **more: int) -> bool:
        try:
            for start in range(0, len(ack_ids), _REQUEST_MESSAGES):
                request = {"subscription": self.name, "ack_ids": ack_ids[start : start + _REQUEST_MESSAGES], **more}
                call(request, retry=None, timeout=5)
        except (exceptions.GoogleAPIError, GoogleAuthError):
            return False
        return True

    def _deadlines(self, timeout: float) -> tuple[int, float]:
        """The length of a lease, and how long a message that was sent to a reader who has gone stays away."""
        try:
            found = self.client.get_subscription({"subscription": self.name}, retry=None, timeout=timeout)
        except exceptions.PermissionDenied:  # the subscriber role alone may not look
            return _SHORTEST_LEASE, _SHORTEST_LEASE + _LONGEST_BACKOFF
        lease, policy = max(found.ack_deadline_seconds, _SHORTEST_LEASE), pubsub_v1.Subscription.pb(found).retry_policy
        return lease, lease + policy.minimum_backoff.ToTimedelta().total_seconds()


class _InOrder(Scheduler):
    """Calls back at once. The library's pool of threads would shuffle the messages, and is slower."""

    def __init__(self) -> None:
        self._requests: queue.Queue[object] = queue.Queue()

    @property
    def queue(self) -> queue.Queue[object]:
        return self._requests

    def schedule(self, callback: Callable[..., object], *args: object, **kwargs: object) -> None:
        callback(*args, **kwargs)

    def shutdown(self, await_msg_callbacks: bool = False) -> list[Leased]:
        return []


class PubSubTopic:
    def __init__(self, name: str) -> None:
        self.name = name
        with _explained(name):
            self.client = _client(pubsub_v1.PublisherClient)

    def check(self) -> None:
        with _explained(self.name), suppress(exceptions.PermissionDenied):  # the publisher role alone may not look
            self.client.get_topic({"topic": self.name}, retry=None, timeout=20)

    def publish(self, messages: Iterable[OutgoingMessage]) -> None:
        """One request is under way at a time, so that the messages are published in their order."""
        request, size = [], 0
        with ThreadPoolExecutor(1) as sender, _explained(self.name):
            sent = sender.submit(self._send, [])

            def send() -> None:
                nonlocal sent, request, size
                sent.result()
                sent, request, size = sender.submit(self._send, request), [], 0

            for message in messages:
                if len(request) == _REQUEST_MESSAGES or size + len(message.data) > _REQUEST_BYTES:
                    send()
                request.append(message)
                size += len(message.data)
                if sent.done():
                    send()
            sent.result()
            self._send(request)

    def _send(self, messages: list[OutgoingMessage]) -> None:
        if messages:
            wrapped = [pubsub_v1.PubsubMessage(data=m.data, attributes=m.attributes) for m in messages]
            self.client.publish(topic=self.name, messages=wrapped)


def _client(kind: type[Client]) -> Client:
    """The library's own channel to an emulator refuses any answer above 4 MB."""
    if emulator := os.environ.get("PUBSUB_EMULATOR_HOST"):
        channel = grpc.insecure_channel(emulator, [("grpc.max_receive_message_length", -1)])
        return kind(transport=kind.get_transport_class("grpc")(channel=channel))  # pyright: ignore[reportArgumentType]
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
