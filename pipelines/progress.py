"""A progress bar, on a terminal only."""

from __future__ import annotations

import sys
from typing import Any


class Progress:
    def __init__(self) -> None:
        self.bar: Any = None

    def __enter__(self) -> Progress:
        if sys.stderr.isatty():
            from tqdm import tqdm

            self.bar = tqdm(desc="reading", unit=" rows", unit_scale=True, leave=False)
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()

    def clustering(self, rows: int | None) -> None:
        if self.bar is not None:
            self.bar.set_description("clustering", refresh=False)
            self.bar.reset(rows)

    def advance(self, rows: int) -> None:
        if self.bar is not None:
            self.bar.update(rows)
