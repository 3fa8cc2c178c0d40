"""All that the page of a run is made from."""

from __future__ import annotations

from ...transforms.settings.job import Settings
from .charts import Palette
from .evidence import Evidence
from .profiles import Profiles
from .snapshot import Snapshot
from .tally import Tally
from .timeline import Timeline

DESCRIBED = 200  # clusters, the largest


class Run:
    def __init__(self, snapshot: Snapshot, options: dict[str, object]) -> None:
        self.snapshot = snapshot
        self.spectrum = options.get("features") == "spectrum"
        windows = Settings.of(**options).windows if options else None
        self.timeline = Timeline(snapshot.windows, snapshot.last_number(), windows)
        self.tally = Tally(snapshot, self.timeline)
        self.has_sources = list(self.tally.sources) != [""]
        self.evidence = Evidence(snapshot, self.timeline, self.tally.rows, self.spectrum)
        largest_first = [number for number, _ in self.tally.sizes.most_common()]
        self.palette = Palette(largest_first)
        self.profiles = Profiles(snapshot, largest_first[:DESCRIBED], self.evidence.points)
