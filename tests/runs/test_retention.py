import shutil
from contextlib import suppress

import pytest

from novrec.errors import GateError
from novrec.runs.attempts import attempt
from tests.runs.nights import config_for, night


@pytest.fixture
def config(tmp_path):
    return config_for(tmp_path, keep_runs=2)


def kept(out):
    return {path.name for path in (out / "runs").iterdir()}


def test_the_newest_runs_are_kept_and_bad_nights_do_not_push_out_good_ones(config, tmp_path):
    for day in range(1, 9):
        with suppress(GateError):
            night(config, day, rows=100_000 if day < 4 else 10)
    assert kept(tmp_path) == {"n2", "n3", "n7", "n8"}
    assert {path.stem for path in (tmp_path / "verdicts").iterdir()} == kept(tmp_path)


def test_what_novrec_did_not_write_stays(config, tmp_path):
    night(config, 1)
    shutil.copytree(tmp_path / "runs/n1", tmp_path / "runs/backup")
    (tmp_path / "runs/n1/notes.txt").touch()
    (tmp_path / "runs/README").touch()
    for day in 2, 3, 4:
        night(config, day)
    assert kept(tmp_path) == {"n1", "backup", "README", "n3", "n4"}
    assert [path.name for path in (tmp_path / "runs/n1").iterdir()] == ["notes.txt"]
    assert (tmp_path / "runs/backup/manifest.json").exists()


def test_a_live_run_and_the_run_it_started_from_stay(config, tmp_path):
    night(config, 1)
    with attempt(None, config, "run", "slow"):
        for day in 2, 3, 4, 5:
            night(config, day)
        assert kept(tmp_path) == {"n1", "slow", "n4", "n5"}
    night(config, 6)
    assert "n1" not in kept(tmp_path)


def test_a_model_stays_while_a_kept_run_serves_from_it(config, tmp_path):
    night(config, 1)
    night(config, 2, command="recommend", model_run="n1")
    for day in 3, 4, 5:
        night(config, day)
    assert kept(tmp_path) == {"n1", "n2", "n4", "n5"}
