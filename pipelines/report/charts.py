"""What the charts share. A chart is a Plotly figure as plain JSON values."""

from __future__ import annotations

import html
import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...algorithms.base import NOISE
from ...common.phrases import shortened
from .wording import cluster_name

Chart = dict[str, object]

COLOURS = (
    "#3567d6", "#f08c1e", "#1fa187", "#d9455f", "#8a5cd0", "#e3c01c", "#3ab4e6", "#8c5a3c", "#ee85bd", "#7cb342",
    "#1d3a7a", "#f7bd85", "#0c5f52", "#8f1d3a", "#c4aef0", "#857214", "#a3d5ea", "#d2a58c", "#b32b9b", "#bcdf8a",
)  # fmt: skip
OTHER_COLOUR, NOISE_COLOUR, INK = "#6b7280", "#c9ced6", "#1c2430"


class Palette:
    """The largest clusters have a colour each. The rest share one, and so does the noise."""

    def __init__(self, largest_first: Sequence[int]) -> None:
        self.numbers = sorted(largest_first[: len(COLOURS)])
        self.others = len(largest_first) - len(self.numbers)
        self.colours = [*COLOURS[: len(self.numbers)], OTHER_COLOUR, NOISE_COLOUR]
        self.names = [*map(cluster_name, self.numbers), "smaller clusters", cluster_name(NOISE)]
        self._places = {number: place for place, number in enumerate(self.numbers)} | {NOISE: len(self.numbers) + 1}

    def place(self, number: int) -> int:
        return self._places.get(number, len(self.numbers))

    def places(self, numbers: np.ndarray) -> np.ndarray:
        distinct, inverse = np.unique(numbers, return_inverse=True)
        return np.array([self.place(number) for number in distinct.tolist()], np.intp)[inverse]

    def colour(self, number: int) -> str:
        return self.colours[self.place(number)]


def label(text: str, length: int = 80) -> str:
    """Plotly reads tags and entities in every label and tooltip, so a user's text must pass through here."""
    return html.escape(shortened(text, length), quote=False)


def tooltip(*lines: str) -> str:
    return "<br>".join(label(line) for line in lines if line)


def numbers(values: ArrayLike, decimals: int = 3) -> list[float | None]:
    """JSON has no NaN."""
    return [None if math.isnan(value) else value for value in np.round(np.asarray(values, float), decimals).tolist()]


def named_axis(names: Sequence[str], length: int = 28) -> dict[str, object]:
    """Places 0, 1, 2 with names. As categories, names like 7 or 2026-01-01 would be taken for numbers or dates."""
    ticks = {"tickvals": list(range(len(names))), "ticktext": [label(name, length) for name in names]}
    return ticks | {"type": "linear", "zeroline": False, "fixedrange": True}


def chart(traces: Sequence[Mapping[str, object]], height: int, **layout: object) -> Chart:
    return {"data": traces, "layout": {"height": height, **layout}}
