# pyright: reportArgumentType=false
"""Elements into blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import apache_beam as beam
from apache_beam.pvalue import TaggedOutput
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints.decorators import no_annotations
from apache_beam.utils.timestamp import Timestamp

from .coders import tagged
from .metrics import count_in
from .rows.block import Block, Rejects

_ELEMENTS, _BYTES = 2000, 8 << 20


@dataclass(eq=False)
class DecodeFn(beam.DoFn):
    """Gives Blocks and Rejects. `decode` takes many elements and their timestamps at once, which is far cheaper."""

    decode: Callable[[list[Any], list[Timestamp]], Iterable[Block | Rejects]]
    size: Callable[[Any], int]

    def start_bundle(self) -> None:
        self.elements: list[object] = []
        self.stamps: list[Timestamp] = []
        self.held = 0

    @no_annotations
    def process(
        self, element: object, stamp: Timestamp = cast(Timestamp, beam.DoFn.TimestampParam)
    ) -> Iterator[TaggedOutput]:
        self.elements.append(element)
        self.stamps.append(stamp)
        self.held += self.size(element)
        if len(self.elements) >= _ELEMENTS or self.held >= _BYTES:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[TaggedOutput]:
        elements, stamps = self.elements, self.stamps
        self.start_bundle()
        for decoded in self.decode(elements, stamps) if elements else ():
            count_in(len(decoded))
            yield tagged(decoded, GlobalWindows.windowed_value(decoded, min(stamps)))
