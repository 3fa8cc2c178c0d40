"""Elements into blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import Timestamp
from apache_beam.utils.windowed_value import WindowedValue

from .metrics import count_in
from .rows.block import Block, Rejects

Decoder = Callable[[list[Any], list[Timestamp]], Iterable[Block | Rejects]]

_ELEMENTS, _BYTES = 2000, 8 << 20


class Decode(beam.DoFn):
    """Gathers a bundle's elements, since decoding many at once is far cheaper. `size` gives an element's bytes."""

    def __init__(self, decode: Decoder, size: Callable[[Any], int]) -> None:
        self.decode, self.size = decode, size

    def start_bundle(self) -> None:
        self.elements: list[Any] = []
        self.stamps: list[Timestamp] = []
        self.held = 0

    def process(self, element: Any, stamp: Any = beam.DoFn.TimestampParam) -> Iterator[WindowedValue]:
        self.elements.append(element)
        self.stamps.append(stamp)
        self.held += self.size(element)
        if len(self.elements) >= _ELEMENTS or self.held >= _BYTES:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[WindowedValue]:  # pyright: ignore[reportIncompatibleMethodOverride]
        elements, stamps = self.elements, self.stamps
        self.start_bundle()
        for decoded in self.decode(elements, stamps) if elements else ():
            count_in(len(decoded))
            yield GlobalWindows.windowed_value(decoded, min(stamps))
