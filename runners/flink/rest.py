"""A JobManager's REST interface."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener


@dataclass(frozen=True)
class Rest:
    master: str

    def __call__(self, path: str, body: object = None, method: str | None = None) -> Any:
        """Raises OSError when the cluster does not answer."""
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"http://{self.master}/{path}", data, {"Content-Type": "application/json"}, method=method)
        with build_opener(ProxyHandler({})).open(request, timeout=30) as response:  # Flink's own client uses no proxy
            return json.load(response)
