"""The flags of `--runner PyFlink`."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from ...common.errors import SihdError
from ...transforms.settings.flags import flag

MAX_PARALLELISM = 720  # fixed, because a savepoint can be restored only with the same; it divides evenly by most counts


@dataclass(frozen=True)
class FlinkOptions:
    flink_master: str | None = flag(None, "the JobManager's REST address; without it, Flink is embedded", "HOST:PORT")
    parallelism: int | None = flag(None, "the task slots to use (default: the cluster's own, or 1)", "N")
    flink_conf: tuple[str, ...] = flag((), "one of Flink's own settings; may be repeated", "KEY=VALUE")
    kafka_config: str | None = flag(None, "Kafka client settings, at the same path on the TaskManagers", "FILE")
    savepoint: str | None = flag(None, "resume a stream from here, not from the latest in --output", "PATH")
    detach: bool = flag(False, "leave a stream running on the cluster, and exit")

    def __post_init__(self) -> None:
        if self.parallelism is not None and not 1 <= self.parallelism <= MAX_PARALLELISM:
            raise SihdError(f"--parallelism must be from 1 to {MAX_PARALLELISM}")
        if not all("=" in setting for setting in self.flink_conf):
            raise SihdError("--flink_conf takes key=value")
        _ = self.master

    @property
    def master(self) -> tuple[str, int] | None:
        if self.flink_master is None:
            return None
        with suppress(ValueError):
            url = urlsplit("//" + self.flink_master.removeprefix("http://").rstrip("/"))
            if url.hostname and not (url.path or url.username):
                return url.hostname, url.port or 8081
        raise SihdError("--flink_master takes host:port, such as localhost:8081")

    @property
    def settings(self) -> dict[str, str]:
        given = dict(setting.split("=", 1) for setting in self.flink_conf)
        return given | ({"parallelism.default": str(self.parallelism)} if self.parallelism else {})
