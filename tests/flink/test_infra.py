"""The deployment files call the command as it really is, and Flink can start it as the operator would."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from flink.harness import RESULTS, new_topic
from support import FLEET_FLAGS, files, run, saved, sihd, small_fleet

from sihd.pipelines import cli

yaml = pytest.importorskip("yaml")
INFRA = Path(__file__).parents[2] / "infra/flink"


def operator_arguments():
    return yaml.safe_load((INFRA / "deployment.yaml").read_text())["spec"]["job"]["args"]


def test_asking_the_cluster_for_help_starts_no_server():
    said = subprocess.check_output([sys.executable, INFRA / "cluster.py", "--help"], text=True, timeout=60)
    assert said.startswith("usage:")


def test_every_command_in_the_files_parses():
    services = yaml.safe_load((INFRA / "compose.yaml").read_text())["services"]
    dockerfile = (INFRA / "Dockerfile").read_text().replace("\\\n", "")
    scripts = [services["job"]["command"], services["replay"]["command"][-1]]
    scripts += [line.removeprefix("RUN ") for line in dockerfile.splitlines() if line.startswith("RUN sihd")]
    commands = [shlex.split(step) for script in scripts for step in script.split("&&")]
    calls = [words[1:] for words in commands if words[0] == "sihd"] + [operator_arguments()[4:]]
    assert len(calls) == 6
    for name, *flags in calls:
        assert cli.parse(cli.command_parser(name), flags).rest == []


def test_flink_can_start_the_command_itself(flink, kafka, tmp_path):
    source, url = saved(small_fleet(), tmp_path / "in.parquet"), new_topic(kafka)
    run(source, tmp_path / "local", *FLEET_FLAGS)
    assert sihd("replay", source, "--topic", url, "--batch", 10).code == 0
    driver = ["-pyclientexec", sys.executable, *operator_arguments()[2:6]]
    flags = ["--input", url, "--output", tmp_path / "out", *FLEET_FLAGS, "--quiet_after=1s", "--stop_when_quiet"]
    done = subprocess.run(
        ["bash", flink.home / "bin/flink", "run", "-p", "2", *driver, *flags],
        env=flink.environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert "1,080 assigned" in done.stdout, done.stdout + done.stderr
    assert files(tmp_path / "out", RESULTS) == files(tmp_path / "local", RESULTS)
