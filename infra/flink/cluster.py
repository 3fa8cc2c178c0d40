"""A real Flink cluster and a Kafka broker on loopback, for the demo, the tests and the benchmark.

python infra/flink/cluster.py    starts both, prints their addresses, and stops them on Ctrl-C
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from sihd.runners.flink.job import Rest
from sihd.runners.flink.session import SMALL_RECORDS

HERE = Path(__file__).resolve().parent
KAFKA_JARS = HERE.parents[1] / ".cache" / "kafka"
HOST = "127.0.0.1"
# Compiling less costs the JVMs little here, where Python does the work, and halves their start-up.
LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return server.getsockname()[1]


def wait_for(condition: Callable[[], Any], what: str, seconds: float = 180) -> Any:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.1)
    raise TimeoutError(f"gave up waiting for {what}")


class Servers:
    """Processes that log to `folder`, and that end with the `with` block."""

    def __init__(self, folder: Path) -> None:
        if not shutil.which("java"):
            sys.exit("Flink and Kafka need Java 17: install it, as with `apt install openjdk-17-jre-headless`")
        self.folder = folder
        self.processes: dict[str, subprocess.Popen] = {}
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for name in list(self.processes):
            self.kill(name)

    def start(self) -> None:
        raise NotImplementedError

    def spawn(self, name: str, command: list[Any], environment: dict[str, str] | None = None) -> None:
        with open(self.folder / f"{name}.out", "a") as log:
            self.processes[name] = subprocess.Popen(
                command, stdout=log, stderr=log, env=environment, start_new_session=True
            )

    def kill(self, name: str) -> None:
        process = self.processes.pop(name)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Flink(Servers):
    """A standalone session cluster, from the Flink inside the apache-flink package."""

    def __init__(self, folder: Path, slots: int = 2) -> None:
        super().__init__(folder)
        self.slots, self.master = slots, f"{HOST}:{free_port()}"
        self.rest = Rest(self.master)
        self.home = Path(find_spec("pyflink").origin).parent  # type: ignore[union-attr,arg-type]

    def start(self) -> None:
        from ruamel.yaml import YAML

        conf, lib = shutil.copytree(self.home / "conf", self.folder / "conf"), self.folder / "lib"
        lib.mkdir()
        for jar in (*self.home.glob("lib/*.jar"), *self.home.glob("opt/flink-python*.jar")):
            (lib / jar.name).symlink_to(jar)
        opens = YAML(typ="safe").load(conf / "config.yaml")["env"]["java"]["opts"]["all"]
        hosts = ("jobmanager.bind-host", "jobmanager.rpc.address", "taskmanager.bind-host", "taskmanager.host")
        config = dict.fromkeys((*hosts, "rest.address", "rest.bind-address"), HOST) | {
            "env.java.opts.all": f"{opens} {LIGHT_JVM}",
            "jobmanager.rpc.port": free_port(),
            "rest.port": int(self.master.rpartition(":")[2]),
            "io.tmp.dirs": str(self.folder),
            "jobmanager.memory.process.size": "1g",
            "taskmanager.memory.process.size": "1728m",
            **SMALL_RECORDS,
            "taskmanager.numberOfTaskSlots": self.slots,
            "classloader.parent-first-patterns.additional": "pemja.",
            "heartbeat.interval": "1s",  # a killed TaskManager is missed after two of these
            "metrics.fetcher.update-interval": "1s",
        }
        (conf / "config.yaml").write_text("".join(f"{key}: {json.dumps(value)}\n" for key, value in config.items()))
        self._spawn("jobmanager")
        self.start_taskmanager()

    def start_taskmanager(self) -> None:
        known = self._taskmanagers() if (self.folder / "taskmanager.out").exists() else set()
        self._spawn("taskmanager")
        wait_for(lambda: self._taskmanagers() - known, f"Flink to start; see {self.folder}")

    def _taskmanagers(self) -> set[str]:
        return {manager["id"] for manager in self.rest("taskmanagers")["taskmanagers"]}

    def _spawn(self, name: str) -> None:
        self.spawn(name, ["bash", self.home / "bin" / f"{name}.sh", "start-foreground"], self.environment)

    @property
    def environment(self) -> dict[str, str]:
        """For Flink's scripts. A TaskManager's Python finds its virtual environment by the PATH."""
        return os.environ | {
            "FLINK_CONF_DIR": str(self.folder / "conf"),
            "FLINK_LIB_DIR": str(self.folder / "lib"),
            "FLINK_LOG_DIR": str(self.folder),
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
        }


class Kafka(Servers):
    """One KRaft node. Beside its plain listener, `secure_address` takes SASL over TLS if given a key store."""

    def __init__(self, folder: Path, secure: dict[str, str] | None = None) -> None:
        super().__init__(folder)
        self.secure = secure
        self.address, self.secure_address, self._controller = (f"{HOST}:{free_port()}" for _ in range(3))

    def start(self) -> None:
        fetch_kafka()
        listeners = f"PLAINTEXT://{self.address}" + (f",SASL_SSL://{self.secure_address}" if self.secure else "")
        properties = {
            "node.id": 1,
            "process.roles": "broker,controller",
            "listeners": f"{listeners},CONTROLLER://{self._controller}",
            "advertised.listeners": listeners,
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self._controller}",
            "log.dirs": self.folder / "data",
            "auto.create.topics.enable": "false",
            "message.max.bytes": 16 << 20,
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
        } | (self.secure or {})
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        format_ = ["format", f"--cluster-id={uuid.uuid4().hex[:22]}", "--config", self._properties]
        subprocess.run(self._java("kafka.tools.StorageTool", *format_), check=True, capture_output=True)
        self.start_broker()

    def start_broker(self) -> None:
        self.spawn("broker", self._java("kafka.Kafka", self._properties))
        host, _, port = self.address.partition(":")
        wait_for(lambda: socket.create_connection((host, int(port))).close() is None, f"Kafka; see {self.folder}")

    def create_topic(self, name: str, partitions: int) -> str:
        """Returns its URL."""
        from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

        admin = AdminClient({"bootstrap.servers": self.address})
        admin.create_topics([NewTopic(name, partitions)])[name].result()
        wait_for(lambda: admin.list_topics(name).topics[name].partitions, f"the topic {name}")
        return f"kafka://{self.address}/{name}"

    @property
    def _properties(self) -> Path:
        return self.folder / "server.properties"

    def _java(self, *arguments: Any) -> list[Any]:
        return ["java", "-Xmx512m", *LIGHT_JVM.split(), "-cp", f"{KAFKA_JARS}/*", *arguments]


def fetch_kafka() -> None:
    pom, fetched = HERE / "pom.xml", KAFKA_JARS / "pom.xml"
    if fetched.exists() and fetched.read_bytes() == pom.read_bytes():
        return
    if not shutil.which("mvn"):
        sys.exit("the Kafka broker is fetched with Maven: install it, as with `apt install maven`")
    shutil.rmtree(KAFKA_JARS, ignore_errors=True)
    subprocess.run(
        ["mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={KAFKA_JARS}"], check=True
    )
    shutil.copy(pom, fetched)


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        tempfile.TemporaryDirectory(prefix="sihd-cluster-") as folder,
        Kafka(Path(folder, "kafka")) as kafka,
        Flink(Path(folder, "flink")) as flink,
        suppress(KeyboardInterrupt),
    ):
        topic, events = kafka.create_topic("readings", 4), kafka.create_topic("events", 1)
        print(f"--flink_master {flink.master} --input {topic}")
        print(f"A second topic: {events}")
        print(f"Flink's own command: {flink.home / 'bin' / 'flink'}")
        print(f"The logs are in {folder}. Ctrl-C stops the servers.", flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
