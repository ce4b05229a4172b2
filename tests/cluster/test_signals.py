"""The command in a process of its own: how it stops, and what others on the machine can see of it."""

import json
import os
import signal
import sys

import psutil
import pytest

from tests.cluster.shop import settings
from tests.cluster.standalone import Process

ENDLESS = {"kind": "bpr", "epochs": 5000, "local_epochs": 1, "regularization": 0.01}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_gives_one_line_and_a_verdict_and_no_command_line_has_a_secret(config, tmp_path, number):
    secrets = '[spark]\n"spark.redis.auth" = "hunter2"\n"spark.driver.extraJavaOptions" = "-Dpin=hunter2"\n'
    (tmp_path / "job.toml").write_text(config.read_text() + secrets)
    command = [sys.executable, "-m", "novrec", "run", "job.toml", "--run-id=a", *settings("out", **ENDLESS)]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK")}
    # A shell starts its background jobs with Ctrl-C ignored, and a child would inherit that.
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with Process(command, tmp_path, environment) as job:
        signal.signal(signal.SIGINT, usual)
        job.wait_for("Training BPR")
        [java] = [child for child in psutil.Process(job.handle.pid).children() if child.name() == "java"]
        assert "SparkSubmit" in " ".join(java.cmdline())
        assert "hunter2" not in " ".join(java.cmdline())
        os.killpg(job.handle.pid, number)  # as a terminal and Airflow do
        said = job.ends(status=128 + number)
    assert [line for line in said.splitlines() if " INFO " not in line] == [f"novrec: Stopped by {number.name}."]
    assert not psutil.wait_procs([java], timeout=60)[1] or java.status() == psutil.STATUS_ZOMBIE
    verdict = json.loads((tmp_path / "out/verdicts/a.json").read_text())
    assert (verdict["outcome"], verdict["exit_status"]) == ("failed", 128 + number)
