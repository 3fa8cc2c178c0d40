"""A missing part is a short error that names the remedy, and Flink can start the command as its operator would."""

import subprocess
import sys

import yaml
from cluster import free_port
from flink.conftest import needs
from flink.harness import RESULTS, new_topic, on, refused
from support import FLEET_FLAGS, ROOT, files, run, saved, sihd, small_fleet


def test_no_java(tmp_path, monkeypatch):
    needs("pyflink")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert "needs Java 17" in refused(tmp_path, "--runner=PyFlink")


def test_no_cluster_and_no_broker(tmp_path):
    needs("pyflink")
    address = f"127.0.0.1:{free_port()}"
    assert "start the cluster" in refused(tmp_path, "--runner=PyFlink", "--flink_master", address)
    assert "Connection refused" in refused(tmp_path, "--runner=PyFlink", source=f"kafka://{address}/readings")


def test_a_setting_that_the_job_depends_on(tmp_path, flink):
    assert "cannot change python.execution-mode" in refused(
        tmp_path, *on(flink), "--flink_conf=python.execution-mode=process"
    )


def test_too_few_slots(tmp_path, flink, kafka):
    url = kafka.create_topic("too-few-slots", 1)
    assert "lower --parallelism" in refused(tmp_path, *on(flink, 3), source=url)


def test_flink_can_start_the_command_itself(flink, kafka, tmp_path):
    source, url = saved(small_fleet(), tmp_path / "in.parquet"), new_topic(kafka)
    run(source, tmp_path / "local", *FLEET_FLAGS)
    assert sihd("replay", source, "--topic", url, "--batch", 10).code == 0
    job = yaml.safe_load((ROOT / "infra/flink/deployment.yaml").read_text())["spec"]["job"]
    driver = ["-pyclientexec", sys.executable, *job["args"][2:6]]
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
