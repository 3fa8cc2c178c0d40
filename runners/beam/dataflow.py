"""Dataflow: the streaming graph with native Pub/Sub, and this package on its way to the workers."""

from __future__ import annotations

import json
import logging
import os
import re
import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module, metadata
from pathlib import Path
from typing import TYPE_CHECKING, cast

import apache_beam as beam
from apache_beam.io.gcp.pubsub import ReadFromPubSub, WriteToPubSub
from apache_beam.options import pipeline_options as flags
from apache_beam.options.pipeline_options_validator import PipelineOptionsValidator
from apache_beam.runners.runner import PipelineState, create_runner

from ...common.errors import SihdError
from ...transforms.cluster_messages import ClusterMessages, InsertTables, to_pubsub
from ...transforms.io.folder import PRIVATE
from ...transforms.io.readers.messages import Message
from ...transforms.rows.grid import SECOND
from ...transforms.streaming.arrivals import receive, unusable
from ..live import StreamTask

if TYPE_CHECKING:  # it needs the extra
    from apache_beam.runners.dataflow.dataflow_runner import DataflowPipelineResult

_LAYERS = ("common", "algorithms", "transforms", "runners", "pipelines")
REFUSED = f"{PRIVATE}/refused.json"  # the settings that a backlog did not fit, until a job is submitted
_PEEK_SECONDS, _POLL_SECONDS = 10, 5
_STAGER_LOG = logging.getLogger("apache_beam.runners.portability.stager")


def build_stream(pipeline: beam.Pipeline, task: StreamTask) -> None:
    options = task.options
    read = ReadFromPubSub(
        subscription=task.input, with_attributes=True, timestamp_attribute=options.timestamp_attribute
    )
    states = task.checkpoint.stored(task.folder.root)
    cluster = ClusterMessages(task.settings, task.folder, states, task.until)
    windows, rejects = pipeline | "Read" >> read | "ClusterMessages" >> cluster
    for table, topic in options.topics.items():
        messages = windows | f"Messages of {table}" >> beam.FlatMap(to_pubsub, table)
        _ = messages | f"Publish {table}" >> WriteToPubSub(topic, with_attributes=True)
    if options.bigquery_dataset:
        _ = windows | "InsertWindows" >> beam.ParDo(InsertTables(options.bigquery_dataset))
        _ = rejects | "InsertRejects" >> beam.ParDo(InsertTables(options.bigquery_dataset))


def submit_stream(task: StreamTask, options: flags.PipelineOptions) -> DataflowPipelineResult:
    """Returns as soon as a new job is submitted, which a Flex Template's launcher must, or an update has been taken."""
    options.view_as(flags.StandardOptions).streaming = True
    cloud = options.view_as(flags.GoogleCloudOptions)
    if not (cloud.update or is_dry_run(options)) and (not cloud.no_auth or "PUBSUB_EMULATOR_HOST" in os.environ):
        _check_backlog(task)
    with shipped(options):
        build_stream(pipeline := beam.Pipeline(options=options), task)
        result = cast("DataflowPipelineResult", pipeline.run())
    # The service accepts any replacement, and checks only then that it can take over the running job's state.
    while cloud.update and result.has_job and (state := result.state) != PipelineState.RUNNING:
        if PipelineState.is_terminal(state):
            raise SihdError(f"the update {result.job_id()} ended as {state}: its log in Dataflow's console says why")
        time.sleep(_POLL_SECONDS)
    return result


def _check_backlog(task: StreamTask) -> None:
    """A job cannot stop itself, and would reject every message. The same settings a second time are not checked."""
    from ..local.pubsub.client import Subscription

    given = json.dumps([task.settings.options(), task.options.timestamp_attribute]).encode()
    if task.folder.read_if_any(REFUSED) == given:
        return
    with closing(Subscription(task.input)) as subscription:
        subscription.start()
        messages = subscription.gather(_PEEK_SECONDS).messages
    if why := unusable(messages, task.settings, task.input) or _would_be_late(messages, task):
        task.folder.write(REFUSED, given)
        raise SihdError(f"{why}\nNothing was submitted. Mend the flags, or repeat the command to submit it as it is.")


def _would_be_late(messages: list[Message], task: StreamTask) -> str | None:
    """Dataflow's watermark is the time of publication, or moves up to it whenever the messages pause."""
    if (times := receive(messages, task.settings).times) is None:
        return None
    behind = int((times.runs[:, 0] - times.runs[:, 1]).max())
    if behind <= task.settings.lateness:
        return None
    return (
        f"rows of {task.input} were published up to {-(-behind // SECOND):,}s after their time, and Dataflow waits "
        f"only --allowed_lateness {task.settings.allowed_lateness}: raise that, or use `sihd backfill` for old data"
    )


def is_dry_run(options: flags.PipelineOptions) -> bool:
    return bool(options.view_as(flags.TestOptions).dry_run)


def check_installed() -> None:
    try:
        import_module("apache_beam.runners.dataflow.internal.apiclient")
    except ImportError:
        raise SihdError("Dataflow needs Google's libraries: in sihd's folder, pip install '.[gcp]'") from None


def check_options(options: flags.PipelineOptions, paths: dict[str, str]) -> None:
    """Before Beam does, which asks Google for what is missing."""
    cloud = options.view_as(flags.GoogleCloudOptions)
    if missing := [f"--{name}" for name in ("project", "region", "temp_location") if not getattr(cloud, name)]:
        raise SihdError(f"Dataflow needs {' and '.join(missing)}")
    for name, path in {"temp_location": cloud.temp_location, **({} if is_dry_run(options) else paths)}.items():
        if "://" not in path:
            raise SihdError(f"Dataflow's workers cannot reach --{name} {path}: give a gs:// path")
    cloud.staging_location = cloud.staging_location or f"{cloud.temp_location.rstrip('/')}/staging"
    validator = PipelineOptionsValidator(options, create_runner("DataflowRunner"))
    temp, staging = (validator.validate_gcs_path(cloud, name) for name in ("temp_location", "staging_location"))
    # Beam lets either location stand in for the other. With neither, it would make a bucket, even in a dry run.
    errors = [*(staging and temp), *validator.validate_cloud_options(cloud)]
    for error in errors or options.view_as(flags.WorkerOptions).validate(validator):
        raise SihdError(error)


@contextmanager
def shipped(options: flags.PipelineOptions) -> Iterator[None]:
    """Workers install the sihd that is running here, unless they have an image, which must then hold it."""
    setup = options.view_as(flags.SetupOptions)
    if options.view_as(flags.WorkerOptions).sdk_container_image:
        yield
        return
    theirs = setup.extra_packages
    with tempfile.TemporaryDirectory(prefix="sihd-") as folder:
        setup.extra_packages = [*(theirs or ()), str(write_wheel(Path(folder)))]
        _STAGER_LOG.addFilter(_is_not_about_our_wheel)
        try:
            yield
        finally:
            setup.extra_packages = theirs


def _is_not_about_our_wheel(record: logging.LogRecord) -> bool:
    """Beam warns that any wheel may not suit the workers' platform. This one is pure Python."""
    return not re.search(r"sihd-[^/]*-py3-none-any.whl.* binary-compatible", record.getMessage())


def write_wheel(folder: Path) -> Path:
    """The installed package as a wheel again. It has no setup.py to build one with."""
    installed = metadata.distribution("sihd")
    name, files = f"sihd-{installed.version}", {}
    for layer in _LAYERS:
        root = Path(import_module(f"sihd.{layer}").__path__[0])
        for path in sorted(root.rglob("*")):
            if path.is_file() and "__pycache__" not in path.parts:
                files[f"sihd/{layer}/{path.relative_to(root).as_posix()}"] = path.read_bytes()
    about = ["Metadata-Version: 2.1", "Name: sihd", f"Version: {installed.version}"]
    about += [f"Requires-Dist: {needed}" for needed in installed.requires or () if "extra ==" not in needed]
    files[f"{name}.dist-info/METADATA"] = "\n".join([*about, ""])
    files[f"{name}.dist-info/WHEEL"] = "Wheel-Version: 1.0\nGenerator: sihd\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    files[f"{name}.dist-info/RECORD"] = "".join(f"{file},,\n" for file in (*files, f"{name}.dist-info/RECORD"))
    with zipfile.ZipFile(wheel := folder / f"{name}-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED) as archive:
        for file, content in files.items():
            archive.writestr(file, content)
    return wheel
