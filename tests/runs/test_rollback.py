"""Going back and forward, and verdicts that agree with CURRENT whatever happens."""

import json
import shutil
import signal

import pytest

from novrec.errors import GateError, InputError, Stopped
from novrec.runs.folders import Output, Run
from novrec.runs.publishing import roll_back
from tests.runs.nights import config_for, night


@pytest.fixture
def config(tmp_path):
    config = config_for(tmp_path)
    night(config, 1)
    night(config, 2)
    return config


def back(config, to=None):
    return roll_back(Output(config.output.path), config.output, to).id


def hourly(config, day, run_id, **options):
    return night(config, day, run_id, command="recommend", model_run=f"n{day}", **options)


def state(config):
    output = Output(config.output.path)
    return output.current_id(), {run.id: run.outcome for run in output.runs()}


def test_rollbacks_walk_back_through_the_published_runs(config):
    with pytest.raises(GateError):
        night(config, 3, rows=10)
    night(config, 4)
    assert [back(config), back(config), state(config)[0]] == ["n2", "n1", "n1"]
    for to, words in [(None, "before n1"), ("n3", "gate refused"), ("n9", "no finished run")]:
        with pytest.raises(InputError, match=words):
            back(config, to)
    assert [back(config, "n4"), back(config)] == ["n4", "n1"]


def test_a_rollback_goes_past_the_hourly_runs_of_the_same_model(config):
    hourly(config, 2, "evening")
    night(config, 3)
    for run_id in "one", "two":
        hourly(config, 3, run_id)
    assert back(config) == "evening"
    assert {run_id for run_id, outcome in state(config)[1].items() if outcome == "withdrawn"} == {"n3", "one", "two"}


def test_with_no_earlier_model_a_rollback_goes_to_the_run_that_trained(config):
    back(config)
    for run_id in "one", "two":
        hourly(config, 1, run_id)
    assert back(config) == "n1"


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda run: (run / "recommendations/part-0.parquet").write_bytes(b"PAR1"), "damaged file"),
        (lambda run: (run / "popular/part-0.parquet").unlink(), "lost the files of .*popular"),
        (lambda run: shutil.copy(run / "popular/part-0.parquet", run / "recommendations/part-1.parquet"), "now has 2"),
    ],
)
def test_a_rollback_refuses_lists_that_are_not_whole(config, tmp_path, damage, words):
    damage(tmp_path / "runs/n1")
    with pytest.raises(InputError, match=words):
        back(config)
    assert state(config) == ("n2", {"n1": "published", "n2": "published"})


@pytest.mark.parametrize("options", [{}, {"command": "recommend", "model_run": "n2"}])
def test_a_run_that_started_from_a_withdrawn_one_does_not_publish(config, options):
    night(config, 3, during=lambda: back(config), **options)
    assert state(config) == ("n1", {"n1": "published", "n2": "withdrawn", "n3": "superseded"})


def test_rolling_forward_ends_the_withdrawal_of_the_run_and_of_its_model(config):
    hourly(config, 2, "one")
    back(config)
    back(config, "one")
    hourly(config, 2, "two")
    assert state(config) == ("two", dict.fromkeys(["n1", "n2", "one", "two"], "published"))


def test_a_current_that_names_nothing_is_refused_and_a_rollback_repairs_it(config, tmp_path):
    (tmp_path / "CURRENT").write_text("gone\n")
    with pytest.raises(InputError, match="not a finished run"):
        night(config, 3)
    assert (back(config, "n2"), state(config)[0]) == ("n2", "n2")


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda verdicts: (verdicts / "n2.json").write_text("{")])
def test_the_gate_holds_when_the_verdicts_are_lost(config, tmp_path, damage):
    damage(tmp_path / "verdicts")
    with pytest.raises(GateError):
        night(config, 3, rows=10_000)
    assert state(config) == ("n2", {"n1": "published", "n2": "published", "n3": "refused"})


def failing_once_to_record(outcome, error, monkeypatch):
    record, errors = Run.record, [error]

    def failing(run, recorded, *arguments, **options):
        if recorded == outcome and errors:
            raise errors.pop()
        record(run, recorded, *arguments, **options)

    monkeypatch.setattr(Run, "record", failing)


@pytest.mark.parametrize("error", [OSError("the store is away"), Stopped(signal.SIGTERM)])
def test_a_failure_after_current_has_moved_leaves_the_verdict_published(config, monkeypatch, error):
    failing_once_to_record("published", error, monkeypatch)
    with pytest.raises(type(error)):
        night(config, 3)
    assert state(config) == ("n3", dict.fromkeys(["n1", "n2", "n3"], "published"))


def test_the_next_run_completes_the_verdicts_of_a_rollback_that_died(config, monkeypatch):
    failing_once_to_record("withdrawn", OSError(), monkeypatch)
    with pytest.raises(OSError):
        back(config)
    night(config, 3)
    assert state(config) == ("n3", {"n1": "published", "n2": "withdrawn", "n3": "published"})


def test_a_rollback_refuses_a_run_that_has_lost_a_placement(config, tmp_path):
    manifest = json.loads((file := tmp_path / "runs/n1/manifest.json").read_text())
    manifest["counts"]["placement_rows"] = {"placements/again": 1}
    file.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match=r"lost the files of .*placements/again"):
        back(config)
