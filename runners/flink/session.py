# pyright: reportMissingImports=false
"""Finding Flink, and submitting a job to it."""

from __future__ import annotations

import os
import re
import shutil
import signal
import socket
import sys
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from sysconfig import get_path
from typing import TYPE_CHECKING

from ...common.errors import FolderBusy, SihdError
from ...transforms.io.folder import Folder
from .job import Job, Rest, explained
from .options import MAX_PARALLELISM, FlinkOptions

if TYPE_CHECKING:
    from pyflink.datastream import StreamExecutionEnvironment

_LOOPBACK = "127.0.0.1"
_ENDED = ("FINISHED", "FAILED", "CANCELED")

# The job is wrong without these.
_REQUIRED = {
    "python.execution-mode": "thread",  # three times as fast as the other, and it opens no port
    "python.operator-chaining.enabled": "false",  # which would merge operators and lose their ids
    "pipeline.auto-generate-uids": "false",
    "pipeline.max-parallelism": str(MAX_PARALLELISM),
    "pipeline.object-reuse": "true",
}

# For TaskManagers. What passes through Flink is small, and each task of a batch job clears its managed memory first.
SMALL_RECORDS = {"taskmanager.memory.managed.size": "256m", "taskmanager.network.sort-shuffle.min-buffers": "32"}


def in_application() -> bool:
    """Whether Flink started this program, as `flink run` and the Kubernetes operator do."""
    return "PYFLINK_GATEWAY_PORT" in os.environ


class Session:
    """Checks at once that Flink is there."""

    def __init__(self, options: FlinkOptions) -> None:
        self.options = options
        if not find_spec("pyflink"):
            raise SihdError("--runner PyFlink needs apache-flink: pip install '.[flink]', on Python 3.11 or 3.12")
        java = os.path.join(os.environ["JAVA_HOME"], "bin", "java") if "JAVA_HOME" in os.environ else "java"
        if not in_application() and not shutil.which(java):
            raise SihdError(f"Flink needs Java 17, and there is no {java}: install it, or point JAVA_HOME at it")
        self.is_embedded = not options.master and not in_application()
        self.address = options.master or (_LOOPBACK, _free_port())
        self.rest = Rest("{}:{}".format(*self.address))
        self.cluster = self._cluster_settings() if options.master else {}

    def check_free(self, folder: Folder) -> None:
        """A job outlives the command that submitted it, and so does not hold the folder's lock."""
        for job in self.rest("jobs/overview")["jobs"] if self.options.master else ():
            if job["name"] == _job_name(folder) and job["state"] not in _ENDED:
                raise FolderBusy(f"the Flink job {job['jid']} is writing to {folder.root}: stop that first")

    def environment(self, required: dict[str, str], defaults: dict[str, str]) -> StreamExecutionEnvironment:
        """The cluster's own settings override `defaults`, and --flink_conf overrides those."""
        required = _REQUIRED | required
        for key in required.keys() & self.options.settings.keys():
            raise SihdError(f"--flink_conf cannot change {key}, which the job depends on")
        # Otherwise an embedded job starts a server for process-mode workers.
        os.environ["_python_worker_execution_mode"] = "process"  # noqa: SIM112
        from pyflink.common import Configuration
        from pyflink.datastream import StreamExecutionEnvironment
        from pyflink.java_gateway import get_gateway

        with explained():
            if not in_application():
                _start_jvm()
            jvm = get_gateway().jvm
            if in_application():
                given = StreamExecutionEnvironment.get_execution_environment()._j_stream_execution_environment
                self.cluster = dict(given.getConfiguration().toMap())
            if self.is_embedded or self.address[0] in ("localhost", _LOOPBACK):
                defaults = defaults | {"python.executable": sys.executable, "python.pythonpath": get_path("purelib")}
            defaults = defaults | {"parallelism.default": "1"}
            settings = {key: self.cluster.get(key, value) for key, value in defaults.items()}
            configuration = Configuration()
            for key, value in (settings | self._target() | self.options.settings | required).items():
                configuration.set_string(key, value)
            if not self.options.master:
                return StreamExecutionEnvironment.get_execution_environment(configuration)
            # The usual way to an environment always gives an embedded cluster, unless Flink started this program.
            java = jvm.org.apache.flink.streaming.api.environment.StreamExecutionEnvironment
            return StreamExecutionEnvironment(java(configuration._j_configuration))

    def submit(self, environment: StreamExecutionEnvironment, folder: Folder, needs_slots: int) -> Job:
        # On Kubernetes and YARN, a cluster may start TaskManagers as it needs them.
        is_fixed = self.options.master and not self.cluster.keys() & {"kubernetes.cluster-id", "yarn.application.id"}
        if is_fixed and needs_slots > (slots := self.rest("overview")["slots-total"]):
            raise SihdError(
                f"the job needs {needs_slots} task slots, and {self.rest.master} has {slots}: "
                "add TaskManagers, or lower --parallelism"
            )
        with explained():
            return Job(environment.execute_async(_job_name(folder)), None if in_application() else self.rest)

    def _cluster_settings(self) -> dict[str, str]:
        try:
            theirs, settings = self.rest("config")["flink-version"], self.rest("jobmanager/config")
        except (OSError, ValueError, KeyError) as error:
            raise SihdError(
                f"no Flink answers at {self.rest.master} ({getattr(error, 'reason', error)}): "
                "start the cluster, or leave out --flink_master for an embedded one"
            ) from None
        if theirs.split(".")[:2] != (ours := version("apache-flink")).split(".")[:2]:
            raise SihdError(f"{self.rest.master} runs Flink {theirs}, and apache-flink here is {ours}: make them match")
        return {setting["key"]: setting["value"] for setting in settings}

    def _target(self) -> dict[str, str]:
        host, port = self.address[0], str(self.address[1])
        if self.options.master:
            from pyflink.find_flink_home import _find_flink_home

            (jar,) = Path(_find_flink_home()).glob("opt/flink-python*.jar")
            has_jar = any("flink-python" in path for path in self.rest("jobmanager/environment")["classpath"])
            target = {"execution.target": "remote", "rest.address": host, "rest.port": port}
            return target | ({} if has_jar else {"pipeline.jars": jar.as_uri()})
        if in_application():
            return {}
        hosts = ("rest.address", "rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host")
        return dict.fromkeys(hosts, host) | {"rest.bind-port": port} | SMALL_RECORDS


def _job_name(folder: Folder) -> str:
    return "sihd " + re.sub(r"//[^/]*@", "//", folder.root)


@cache
def _start_jvm() -> None:
    """The one that PyFlink keeps beside this program, and that ends with it."""
    from pyflink.java_gateway import get_gateway

    # A Python inside a JVM finds its virtual environment by the PATH alone.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()])
    # It mostly waits for Python, so compiling it thoroughly costs more than it saves.
    os.environ.setdefault("JVM_ARGS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
    # It inherits this, and so is still there to take the savepoint when a whole process group is told to stop.
    before = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    try:
        get_gateway()
    finally:
        signal.signal(signal.SIGTERM, before)


def _free_port() -> int:
    with socket.create_server((_LOOPBACK, 0)) as server:
        return server.getsockname()[1]
