"""The deployment files call the command as it really is."""

import shlex
import subprocess
import sys

import yaml
from support import ROOT

from sihd.pipelines import cli

INFRA = ROOT / "infra/flink"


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
