import os
import pty
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from novrec.config.loading import load_config

ROOT, BIN = Path(__file__).parents[1], Path(sys.executable).parent


def called(program, *arguments, folder, **variables):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | variables
    # A JVM that the tests' own session started must not be mistaken for spark-submit's.
    environment.pop("PYSPARK_GATEWAY_PORT", None)
    command = [BIN / program, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, called("novrec", "demo", folder=folder)


def test_the_demo_shows_a_list_and_metrics_with_none_of_sparks_noise(demo):
    folder, result = demo
    assert result.returncode == 0, result.stderr
    titles = pd.read_csv(folder / "sample/books.csv")["title"]
    assert sum(title in result.stdout for title in titles) >= 10
    assert "ndcg 0." in result.stdout
    assert all(line.split()[2] == "INFO" for line in result.stderr.splitlines())


def test_spark_submit_gives_the_same_lists_and_its_settings_win(demo):
    folder, _ = demo
    settings = ["--set", "output.path=submitted", "--set", "spark.master=nowhere", "--run-id", "again"]
    result = called(
        "spark-submit", "--master", "local[2]", ROOT / "jobs/run.py", "sample/novrec.toml", *settings, folder=folder
    )
    assert result.returncode == 0, result.stdout
    first = folder / "sample/out/runs" / (folder / "sample/out/CURRENT").read_text().strip()
    pd.testing.assert_frame_equal(
        pd.read_parquet(folder / "submitted/runs/again/recommendations"), pd.read_parquet(first / "recommendations")
    )


def test_a_missing_java_gets_one_sentence(demo):
    result = called("novrec", "run", "sample/novrec.toml", folder=demo[0], PATH=str(BIN), JAVA_HOME="")
    assert result.returncode == 2
    assert result.stderr.splitlines()[-1].startswith("novrec: Spark needs Java 17 or later: install it with")


def test_a_bad_config_exits_2_before_spark_is_imported(demo):
    arguments = ["-X", "importtime", "-m", "novrec", "run", "sample/novrec.toml", "--set", "model.factor=3"]
    result = called("python", *arguments, folder=demo[0])
    assert result.returncode == 2
    assert "The nearest is model.factors" in result.stderr.splitlines()[-1]
    assert not any(name in result.stderr for name in ("pyspark", "numba", "pandas", "Traceback"))


def test_the_demo_leaves_a_folder_of_other_files_alone(tmp_path):
    (tmp_path / "ratings.csv").write_text("mine")
    assert called("novrec", "demo", ".", folder=tmp_path).returncode == 2
    assert (tmp_path / "ratings.csv").read_text() == "mine"


def test_a_terminal_gets_a_bar_with_the_time_left():
    script = """
import time
from novrec.progress import shown_on_stderr, step
with shown_on_stderr(), step("Training", total=40) as advance:
    for _ in range(5):
        time.sleep(0.1)
        advance(1)
"""
    reader, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(reader, 100_000).decode()
    assert "━" in shown
    assert "left" in shown


@pytest.mark.parametrize("path", sorted(ROOT.glob("conf/*.toml")), ids=lambda path: path.name)
def test_the_shipped_configs_are_valid(path):
    assert load_config(str(path)).interactions.path.startswith("data/")
