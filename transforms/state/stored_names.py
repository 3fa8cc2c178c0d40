"""The name under which each record is stored. A class may move or be renamed, but its stored name never changes."""

from __future__ import annotations

from functools import cache
from pkgutil import resolve_name

from ...algorithms.base import Record

# A module is imported when one of its records is first read, as by a worker that has not yet run its code.
CLASSES = {
    "Offsets": "algorithms.base:Offsets",
    "Rows": "algorithms.base:Rows",
    "Summary": "algorithms.base:Summary",
    "Clustering": "algorithms.base:Clustering",
    "Event": "algorithms.base:Event",
    "Catalogue": "algorithms.default.catalogue:Catalogue",
    "Subspaces": "algorithms.default.dense_regions:Subspaces",
    "DriftWatch": "algorithms.default.drift:DriftWatch",
    "View": "algorithms.default.embedding:View",
    "Examples": "algorithms.default.examples:Examples",
    "FilledRows": "algorithms.default.history:FilledRows",
    "SourceFrame": "algorithms.default.source_frame:SourceFrame",
    "SourceHistory": "algorithms.default.history:SourceHistory",
    "Retired": "algorithms.default.numbering:Retired",
    "Prototypes": "algorithms.default.prototypes:Prototypes",
    "Reservoir": "algorithms.default.reservoir:Reservoir",
    "Classifier": "algorithms.default.classifier:Classifier",
    "Shape": "algorithms.default.separation:Shape",
    "Voids": "algorithms.default.voids:Voids",
    "Scale": "algorithms.default.scaling:Scale",
    "Donors": "algorithms.impute.donors:Donors",
    "Imputed": "algorithms.impute:Imputed",
    "Panel": "algorithms.impute.panel:Panel",
    "Series": "algorithms.impute.series:Series",
    "Verdict": "algorithms.model:WindowClusters",
    "StreamState": "algorithms.model:StreamState",
    "SubspaceMoments": "algorithms.moments:SubspaceMoments",
    "Gaps": "algorithms.monitor.absences:Gaps",
    "Alarm": "algorithms.monitor.alarm:Alarm",
    "Alert": "algorithms.monitor.alerts:Alert",
    "Roster": "algorithms.monitor.alerts:Roster",
    "FleetWatch": "algorithms.monitor.alerts:FleetWatch",
    "Baseline": "algorithms.monitor.baseline:Baseline",
    "FleetRows": "algorithms.monitor.fleet_rows:FleetRows",
    "SourceUnits": "algorithms.monitor.history:SourceUnits",
    "UsualHistory": "algorithms.monitor.history:UsualHistory",
    "Attendance": "algorithms.monitor.lost_columns:Attendance",
    "Measured": "algorithms.monitor.moments:Measured",
    "Moments": "algorithms.monitor.moments:Moments",
    "Witnesses": "algorithms.monitor.reports:Witnesses",
    "Incident": "algorithms.monitor.reports:Incident",
    "Report": "algorithms.monitor.reports:Report",
    "RowScores": "algorithms.monitor.scores:RowScores",
    "SourceWatch": "algorithms.monitor.source:SourceWatch",
    "Centred": "algorithms.offsets:Centred",
    "AdaptiveCentres": "algorithms.papers.adaptive_kmeans:AdaptiveCentres",
    "PaperState": "algorithms.papers.base:PaperState",
    "PaperLocal": "algorithms.papers.base:PaperLocal",
    "EntropyState": "algorithms.papers.entropy:EntropyState",
    "FeacClusters": "algorithms.papers.feac_stream:FeacClusters",
    "PieceDetail": "algorithms.papers.merging:PieceDetail",
    "Anchors": "algorithms.papers.merging:Anchors",
    "MicroClusters": "algorithms.papers.micro:MicroClusters",
    "ViewsSeen": "algorithms.papers.mutual_kmedoids:ViewsSeen",
    "UnitScale": "algorithms.papers.scaling:UnitScale",
    "Sample": "algorithms.sample:Sample",
    "Probe": "algorithms.scores:Probe",
    "Tracks": "algorithms.tracking.history:Tracks",
    "History": "algorithms.tracking.history:History",
    "Gathering": "transforms.combine:SampleAccumulator",
    "Wording": "transforms.features.categories:TextColumnState",
    "RawColumns": "transforms.features.raw_columns:RawColumns",
    "Kinds": "transforms.features.encoding:ColumnTypes",
    "Suspect": "transforms.features.id_columns:IdColumnEvidence",
    "Usage": "transforms.features.rare_columns:Usage",
    "Offer": "transforms.io.diagnostics:DiagnosticSample",
    "DeltaFile": "transforms.io.delta_log:DeltaFile",
    "InputFile": "transforms.io.readers.files:InputFile",
    "Place": "transforms.io.receipt:StateLocation",
    "Receipt": "transforms.io.receipt:Receipt",
    "WindowOutput": "transforms.io.tables:WindowOutput",
    "Piece": "transforms.pieces:Piece",
    "Block": "transforms.rows.block:Block",
    "Rejects": "transforms.rows.block:Rejects",
    "Grid": "transforms.rows.grid:Grid",
    "Part": "transforms.rows.windows:Part",
    "Filling": "transforms.stages.filled_tables:Filling",
    "SourceState": "transforms.stages.source:SourceState",
    "Closed": "transforms.stages.source:SourceWindow",
    "Saved": "transforms.state.checkpoint:StateToSave",
    "Stored": "transforms.state.checkpoint:StateRef",
    "Checkpoint": "transforms.state.checkpoint:Checkpoint",
    "TimeSummary": "transforms.streaming.time_summary:TimeSummary",
    "Watermark": "transforms.streaming.watermark:Watermark",
    "Edges": "runners.flink.batch:Edges",
    "Recall": "runners.flink.rounds:RejectRequest",
    "Round": "runners.flink.rounds:Round",
    "Reading": "runners.flink.rounds:RangeResult",
    "TopicPosition": "runners.flink.rounds:TopicPosition",
    "Parcel": "runners.flink.spill:SpillRef",
    "Errand": "runners.flink.stream:RoundMessage",
    "Segment": "runners.local.pubsub.journal:Segment",
    "Waiting": "runners.local.pubsub.journal:PendingRows",
    "JournalPosition": "runners.local.pubsub.journal:JournalPosition",
}
_NAMES = {f"sihd.{path}": name for name, path in CLASSES.items()}


@cache
def record_class(name: str) -> type[Record]:
    return resolve_name(f"sihd.{CLASSES[name]}")


@cache
def stored_name(kind: type[Record]) -> str:
    return _NAMES[f"{kind.__module__}:{kind.__name__}"]
