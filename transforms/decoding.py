# pyright: reportArgumentType=false
"""Elements into blocks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar, cast

import apache_beam as beam
from apache_beam.pvalue import PCollection, TaggedOutput
from apache_beam.transforms.window import GlobalWindows
from apache_beam.typehints.decorators import no_annotations
from apache_beam.utils.timestamp import Timestamp

from .coders import output, tagged, with_tags
from .metrics import count_in
from .rows.block import Block, Rejects

Element = TypeVar("Element")

_ELEMENTS, _BYTES = 2000, 8 << 20


class Decode(beam.PTransform):
    """`decode` takes many elements and their timestamps, which is far cheaper than one at a time."""

    def __init__(
        self,
        decode: Callable[[list[Element], list[Timestamp]], Iterable[Block | Rejects]],
        size: Callable[[Element], int],
    ) -> None:
        self.decode, self.size = decode, size

    @no_annotations
    def expand(self, elements: PCollection) -> tuple[PCollection[Block], PCollection[Rejects]]:
        decoded = elements | "Decode" >> with_tags(beam.ParDo(_DecodeFn(self.decode, self.size)), Block, Rejects)
        return output(decoded, Block), output(decoded, Rejects)


class _DecodeFn(beam.DoFn):
    def __init__(self, decode: Callable[..., Iterable[Block | Rejects]], size: Callable[..., int]) -> None:
        self.decode, self.size = decode, size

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
