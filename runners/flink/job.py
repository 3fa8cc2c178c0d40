# pyright: reportMissingImports=false
"""Following a job that Flink has accepted."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.request import ProxyHandler, Request, build_opener

from ...common.errors import SihdError
from ..terminal import say
from .failures import explain, is_lasting

if TYPE_CHECKING:
    from pyflink.common import JobClient


@dataclass(frozen=True)
class Rest:
    """A JobManager's REST interface."""

    master: str

    def __call__(self, path: str, body: object = None, method: str | None = None) -> Any:
        """Raises OSError when the cluster does not answer."""
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"http://{self.master}/{path}", data, {"Content-Type": "application/json"}, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=30) as response:  # Flink's own client uses no proxy
            return json.load(response)


@dataclass
class Job:
    client: JobClient
    rest: Rest | None
    _failures: set[int] = field(default_factory=set)

    @property
    def id(self) -> str:
        return str(self.client.get_job_id())

    def follow(self, until: Callable[[], bool] = lambda: False) -> bool:
        """Returns whether the job has finished, rather than `until` come true. Raises if it fails for good."""
        result, looked = self.client.get_job_execution_result(), time.monotonic()
        while not result.done():
            if until():
                return False
            time.sleep(0.1)
            if time.monotonic() > looked + 2:
                self._look_for_failures()
                looked = time.monotonic()
        with explained():
            result.result()
        return True

    def stop(self, savepoints: str) -> str:
        """Returns the savepoint's path."""
        from pyflink.java_gateway import get_gateway

        with explained():  # PyFlink's own method calls one that Flink 2 removed
            canonical = get_gateway().jvm.org.apache.flink.core.execution.SavepointFormatType.CANONICAL
            return self.client._j_job_client.stopWithSavepoint(False, savepoints, canonical).get()

    def cancel(self) -> None:
        with suppress(Exception):  # it has ended already, or its cluster has
            self.client.cancel()
            result, deadline = self.client.get_job_execution_result(), time.monotonic() + 30
            while not result.done() and time.monotonic() < deadline:
                time.sleep(0.1)

    def _look_for_failures(self) -> None:
        """Flink restarts a job whatever went wrong. A fault in the input or the set-up would only come back."""
        entries = []
        with suppress(OSError):
            entries = self.rest(f"jobs/{self.id}/exceptions")["exceptionHistory"]["entries"] if self.rest else []
        for entry in reversed(entries):
            if is_lasting(entry["stacktrace"]):
                self.cancel()
                raise SihdError(explain(entry["stacktrace"]))
            if entry["timestamp"] not in self._failures:
                self._failures.add(entry["timestamp"])
                say(f"Flink is restarting the job: {explain(entry['stacktrace'])}")


@contextmanager
def explained() -> Iterator[None]:
    from py4j.protocol import Py4JError
    from pyflink.util.exceptions import JavaException

    try:
        yield
    except (Py4JError, JavaException, RuntimeError) as error:
        raise SihdError(explain(str(error))) from error
