"""Everything that decides a job's results."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from typing import Any

from ...algorithms.model import FEATURES, Model
from ...algorithms.monitor import Monitor
from ...algorithms.registry import make_algorithm
from ...common.errors import SihdError
from ...common.phrases import suggestion
from ..rows.grid import FROM_EPOCH, check_zone
from ..rows.windows import Windows, duration
from .flags import flag
from .layout import Layout
from .resampling import SUMMARIES, Resampling, fitting_window, interval_of

EXTRAS = ("imputed", "intervals")


@dataclass(frozen=True)
class Settings:
    layout: Layout = field(default_factory=Layout)
    window: str = flag("50000rows", "a length of time, or a number of rows: 10m, 1h, 1000rows", "LENGTH")
    slide: str | None = flag(None, "start a new window this often; it must divide --window", "LENGTH")
    window_zone: str | None = flag(
        None, f"the zone that windows follow, or {FROM_EPOCH} for equal steps from 1970 (default: --time_zone)", "ZONE"
    )
    half_life: str | None = flag(None, "halve the weight of earlier windows this often", "LENGTH")
    resample: str | None = flag(None, "make one row of each source's records in each interval of this length", "LENGTH")
    summaries: tuple[str, ...] = flag((), "what --resample makes of each column (default: mean)", choices=SUMMARIES)
    hold_columns: tuple[str, ...] = flag((), "with --resample: columns that are sent only when they change", "NAMES")
    allowed_lateness: str = flag("1m", "how far out of order a live stream may be", "LENGTH")
    expire_after: int = flag(1000, "forget a source that has been silent for this many windows", "N")
    clusters: int | None = flag(None, "the number of clusters, if you know it", "K")
    algorithm: str = flag("sihd", "the clustering algorithm", "NAME")
    param: tuple[str, ...] = flag((), "a parameter of the algorithm; may be repeated", "KEY=VALUE")
    features: str = flag(
        "raw", "`spectrum` takes each row as a waveform; `entropy` drops the dullest columns", choices=FEATURES
    )
    join_sources: bool = flag(False, "the sources are views of the same objects: join their rows on the id")
    emit: tuple[str, ...] = flag((), "further tables to write", choices=EXTRAS)
    sensitivity: float = flag(1.0, "2 raises an `unusual` alert on half the evidence, and 0.5 needs twice", "FACTOR")
    usual_after: str | None = flag(
        None, "when a lasting change becomes usual (default: 1000rows, but from 6h to 7d)", "LENGTH"
    )
    seed: int = flag(0, "the same input and seed give the same output", "N")

    @staticmethod
    def of(**options: Any) -> Settings:
        """From options named as the flags are, in the forms that Python, TOML or the command line give."""
        known = {item.name: item for kind in (Layout, Settings) for item in fields(kind) if item.metadata}
        for name, value in options.items():
            if name not in known:
                raise SihdError(f"there is no option {name!r}{suggestion(name, known)}")
            if isinstance(value, Mapping):
                options[name] = tuple(f"{key}={item}" for key, item in value.items())
            elif isinstance(known[name].default, tuple):
                options[name] = tuple(value.split(",") if isinstance(value, str) else map(str, value or ()))
        if options.get("resample") and "window" not in options:
            options["window"] = fitting_window(options["resample"])
        layout = Layout(**{item.name: options.pop(item.name) for item in fields(Layout) if item.name in options})
        return Settings(layout, **options)

    def options(self) -> dict[str, Any]:
        """JSON values that `of` takes back."""
        options = asdict(self)
        options = options.pop("layout") | options
        return {name: list(value) if isinstance(value, tuple) else value for name, value in options.items()}

    def __post_init__(self) -> None:
        choices = ("features", FEATURES, [self.features]), ("emit", EXTRAS, self.emit)
        for name, allowed, given in (*choices, ("summaries", SUMMARIES, self.summaries)):
            for value in set(given) - set(allowed):
                raise SihdError(f"--{name} takes {' or '.join(allowed)}, not {value!r}")
        for name in ("clusters", "expire_after"):
            if (value := getattr(self, name)) is not None and (not isinstance(value, int) or value < 1):
                raise SihdError(f"--{name} must be a whole number, 1 or more")
        if not isinstance(self.sensitivity, (int, float)) or not 0 < self.sensitivity < math.inf:
            raise SihdError("--sensitivity must be a number above 0, such as 0.5 or 2")
        if self.slide and self.half_life:
            raise SihdError("a window slides or is damped: give --slide or --half_life, not both")
        if self.join_sources and not (self.layout.id_column and self.layout.has_sources):
            raise SihdError("--join_sources needs --id_column and --source_column or --source_from_file")
        # Settled here, so that a job which takes its options from a folder keeps the windows under another --time_zone.
        object.__setattr__(self, "window_zone", zone := self.window_zone or self.layout.time_zone or "UTC")
        if zone != FROM_EPOCH:
            check_zone(zone, "window_zone")
        _ = self.model, self.lateness, self.resampling  # so that a wrong call fails before any work is done

    @cached_property
    def windows(self) -> Windows:
        length = self._length("window")
        step = self._length("slide") if self.slide else length
        if length % step:
            raise SihdError(f"--slide {self.slide} does not divide --window {self.window}")
        return Windows(step, length // step, _counts_rows(self.window), self.join_sources, str(self.window_zone))

    @cached_property
    def resampling(self) -> Resampling | None:
        if self.resample is None:
            for name in ("summaries", "hold_columns"):
                if getattr(self, name):
                    raise SihdError(f"--{name} needs --resample, as in --resample 10s")
            return None
        interval, name = interval_of(self.resample), "slide" if self.slide else "window"
        if self.windows.by_count or self.windows.step % interval:
            raise SihdError(
                f"--resample {self.resample} does not fit --{name} {getattr(self, name)}, which must be a time that "
                f"holds a whole number of intervals, such as {fitting_window(self.resample)}"
            )
        summaries = tuple(summary for summary in SUMMARIES if summary in (self.summaries or ["mean"]))
        if self.features == "spectrum" and summaries != ("mean",):
            raise SihdError("--features spectrum is for rows that are waveforms: with --summaries, ask for bands")
        return Resampling(self.windows, interval, summaries, self.hold_columns)

    @cached_property
    def lateness(self) -> int:
        return duration(str(self.allowed_lateness), "allowed_lateness")

    @cached_property
    def model(self) -> Model:
        for param in self.param:
            if "=" not in param:
                raise SihdError(f"--param {param!r} is not of the form key=value")
        params = dict(param.split("=", 1) for param in self.param)
        half_life = self._length("half_life") / self.windows.step if self.half_life else None
        algorithm = make_algorithm(self.algorithm, self.clusters, params)
        usual_after = (
            (_parsed(self.usual_after, "usual_after"), _counts_rows(self.usual_after)) if self.usual_after else None
        )
        step = math.inf if self.windows.by_count else self.windows.step
        monitor = Monitor(float(self.sensitivity), usual_after, step, self.expire_after)
        return Model(algorithm, self.seed, self.features, self.windows.span, half_life, monitor)

    @property
    def exact(self) -> bool:
        """Whether cells must keep all their digits, because they are written out again."""
        return "imputed" in self.emit

    def _length(self, name: str) -> int:
        text = str(getattr(self, name)).strip()
        if _counts_rows(text) != _counts_rows(self.window):
            raise SihdError(f"--{name} {text} and --window {self.window} must both be times, or both be rows")
        return _parsed(text, name)


def _parsed(text: object, name: str) -> int:
    """Rows, or microseconds."""
    length = int(re.sub(r"\D", "", str(text))) if _counts_rows(text) else duration(str(text).strip(), name)
    if not length:
        raise SihdError(f"--{name} must be more than zero")
    return length


def _counts_rows(text: object) -> bool:
    return bool(re.fullmatch(r"\s*\d+\s*rows?\s*", str(text)))
