"""Google's emulator, which cannot be read by streaming pull.

It goes on sending messages down the stream of a reader that has gone, for as long as it runs. After a restart, any
message could then be minutes late. So it is read by plain pulls, which it ends properly.
"""

from __future__ import annotations

import os
import queue
import threading
from concurrent.futures import Future
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from google.api_core.exceptions import DeadlineExceeded
from google.cloud.pubsub_v1 import SubscriberClient
from google.cloud.pubsub_v1.subscriber.message import Message
from google.pubsub_v1 import PullResponse

_MOST_MESSAGES = 1000  # the service's limit


def is_googles_emulator() -> bool:
    """Unlike the service, it also speaks plain HTTP."""
    if host := os.environ.get("PUBSUB_EMULATOR_HOST"):
        with suppress(OSError, HTTPException), closing(HTTPConnection(host, timeout=10)) as connection:
            connection.request("GET", "/")
            return connection.getresponse().status == 200
    return False


def poll(client: SubscriberClient, name: str, inbox: queue.SimpleQueue[Message], ahead: int) -> Future[None]:
    """Keeps about `ahead` bytes in the inbox, until the future is cancelled."""
    ended, stopped = Future[None](), threading.Event()
    ended.add_done_callback(lambda _: stopped.set())

    def pull_until_stopped() -> None:
        most = 4
        while not stopped.is_set():
            if inbox.qsize() > 2 * most:
                stopped.wait(0.01)
                continue
            try:
                response = client.pull({"subscription": name, "max_messages": most}, retry=None, timeout=120)
            except DeadlineExceeded:
                continue
            except Exception as error:
                if not stopped.is_set():
                    ended.set_exception(error)
                return
            pulled, dropped = PullResponse.pb(response), queue.Queue[object]()
            for item in pulled.received_messages:
                inbox.put(Message(item.message, item.ack_id, 0, dropped))
            if count := len(pulled.received_messages):
                most = max(1, min(_MOST_MESSAGES, 4 * most, ahead * count // (2 * pulled.ByteSize())))

    threading.Thread(target=pull_until_stopped, daemon=True).start()
    return ended
