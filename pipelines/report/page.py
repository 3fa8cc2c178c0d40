"""The page itself. Its templates escape all text, and it may load nothing and run only its own scripts."""

from __future__ import annotations

import base64
import hashlib
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from plotly.offline import get_plotlyjs

from ...common.errors import SihdError
from ...common.phrases import counted, shortened
from ...transforms.io.folder import NEXT
from ...transforms.settings.job import Settings
from ..ledger import Ledger
from . import alerts, changes, clusters, comparison, trust, wording
from .run import Run
from .snapshot import Snapshot

_COMPARISON = "comparison/comparison.parquet"


def page(root: str, last: int | None = None) -> str:
    return _template().render(contents(root, last))


@cache
def _template() -> Template:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    words = counted, wording.listed, wording.percent, wording.quantity, shortened
    templates.filters |= {word.__name__: word for word in words} | {"whole": "{:,.0f}".format}
    scripts = [get_plotlyjs(), templates.get_template("page.js").render()]
    hashes = [base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts]
    return templates.get_template("page.html", globals={"scripts": scripts, "hashes": hashes})


def unfinished(ledger: Ledger) -> str | None:
    """What a reader of the folder must be told, if its last job has not reached its end."""
    if ledger.replacement:
        whole = ledger.folder.path(ledger.replacement)
        return (
            f"This folder is unfinished: a run was putting its tables in place. They are whole in {whole}, which this "
            "page describes. Unless that run is still going, run it again."
        )
    if ledger.is_unfinished:
        return (
            f"This folder is unfinished: its {ledger.job} is still going or was stopped, so windows may be missing or "
            "out of date. If it was stopped, run it again."
        )
    if ledger.folder.list(NEXT):
        return (
            "A later run is unfinished: it is still going or was stopped. This is the whole output of the one before."
        )
    return None


def contents(root: str, last: int | None = None) -> dict[str, object]:
    """What the page says. A part that the folder has nothing for is None."""
    outer, ledger = Ledger(root), Ledger.reading(root)
    folder, snapshot = ledger.folder, Snapshot(ledger.folder, last)
    compared = folder.read_table(_COMPARISON) if folder.exists(_COMPARISON) else None
    has_run = ledger.job is not None or bool(snapshot.windows or folder.list("rejected"))
    if not has_run and compared is None:
        raise SihdError(f"{root} is not an output folder of sihd")
    run = Run(snapshot, ledger.options) if snapshot.windows else None
    run = run if run and run.tally.rows else None  # a new run may have cleared the folder meanwhile
    defaults = Settings().options()
    return {
        "name": Path(outer.folder.root).name,
        "unfinished": unfinished(outer),
        "options": {name: value for name, value in ledger.options.items() if value != defaults.get(name)},
        "notes": sorted({note for span in ledger.spans for note in span.notes}),
        "run": run,
        "clusters": run and clusters.section(run),
        "changes": run and changes.section(run),
        "alerts": run and alerts.section(snapshot, run.timeline.zone),
        "trust": run and trust.section(run),
        "rejects": trust.rejects(snapshot) if has_run else None,
        "comparison": None if compared is None else comparison.sections(compared),
    }
