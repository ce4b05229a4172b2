import json
import time
from datetime import date, timedelta

import pytest

from novrec.config import Config
from novrec.errors import GateError, InputError, NovrecError
from novrec.runs.attempts import attempt
from novrec.runs.folders import FORMAT_VERSION, Output
from novrec.runs.locks import BusyError
from novrec.runs.placement import check_output
from novrec.runs.publishing import roll_back
from tests.runs.nights import config_for, night


@pytest.fixture
def config(tmp_path):
    return config_for(tmp_path)


def current(out):
    return (out / "CURRENT").read_text()


def verdict(out, run_id):
    return json.loads((out / "verdicts" / f"{run_id}.json").read_text())


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def back(config, to=None):
    return roll_back(Output(config.output.path), config.output, to).id


def test_a_refused_run_keeps_its_report_and_leaves_current(config, tmp_path):
    night(config, 1)
    for _ in range(2):  # YARN's retry of the driver must not turn the refusal into a success
        with pytest.raises(GateError, match=r"Readers still get run n1(.|\n)*--run-id n2 --force"):
            night(config, 2, rows=10_000)
    assert current(tmp_path) == "n1\n"
    assert (tmp_path / "runs/n2/report.html").exists()
    assert verdict(tmp_path, "n2").items() >= {"outcome": "refused", "exit_status": 3}.items()


def test_force_publishes_a_refused_run_as_it_stands_and_makes_it_the_new_normal(config, tmp_path):
    for day in 1, 2, 3:
        night(config, day)
    with pytest.raises(GateError):
        night(config, 4, rows=10_000)
    before = files(tmp_path / "runs/n4")
    night(config, 4, force=True)
    assert (current(tmp_path), files(tmp_path / "runs/n4")) == ("n4\n", before)
    night(config, 5, rows=10_000)
    assert current(tmp_path) == "n5\n"


def test_refused_runs_never_become_the_norm(config):
    night(config, 1)
    for day in range(2, 12):
        with pytest.raises(GateError):
            night(config, day, rows=10_000)


def test_repeating_a_finished_run_changes_nothing_even_after_a_rollback(config, tmp_path):
    night(config, 1)
    night(config, 2)
    back(config)
    before = files(tmp_path / "runs") | files(tmp_path / "verdicts")
    night(config, 2)
    assert (current(tmp_path), files(tmp_path / "runs") | files(tmp_path / "verdicts")) == ("n1\n", before)


def test_a_failed_run_leaves_its_verdict_without_secrets_and_starts_over(config, tmp_path):
    with pytest.raises(NovrecError, match=r"password=\*\*\*$"), attempt(None, config, "run", "n1") as this:
        this.run.folder.write_bytes("recommendations/half.parquet", b"PAR")
        raise RuntimeError("password=hunter2")
    expected = {"outcome": "failed", "exit_status": 1, "message": "RuntimeError: password=***"}
    assert verdict(tmp_path, "n1").items() >= expected.items()
    assert [path.name for path in (tmp_path / "runs/n1").iterdir()] == ["started.json"]
    night(config, 1)
    assert [path.name for path in (tmp_path / "runs/n1/recommendations").iterdir()] == ["part-0.parquet"]


def test_a_late_backfill_never_replaces_a_newer_night(config, tmp_path):
    night(config, 5)
    night(config, 3, force=True)
    assert (current(tmp_path), verdict(tmp_path, "n3")["outcome"]) == ("n5\n", "superseded")
    night(config, 5, "again")
    assert current(tmp_path) == "again\n"


def test_a_second_attempt_at_a_live_run_is_turned_away(config, tmp_path):
    with attempt(None, config, "run", "n1"):
        with pytest.raises(BusyError):
            night(config, 1)
        assert verdict(tmp_path, "n1")["outcome"] == "running"


def test_a_folder_that_is_not_novrecs_is_not_started_over(config, tmp_path):
    (tmp_path / "runs/n1/model").mkdir(parents=True)
    with pytest.raises(InputError, match="did not write"):
        night(config, 1)
    assert (tmp_path / "runs/n1/model").exists()


@pytest.mark.parametrize("run_id", ["", "..", "../x", "a/b", "_hidden", "a'b", "a*", "a\n"])
def test_a_run_id_is_one_plain_name(config, run_id):
    with pytest.raises(InputError, match="cannot be a run id"), attempt(None, config, "run", run_id):
        pass


def test_a_newer_format_is_refused(config, tmp_path):
    run = night(config, 1)
    run.folder.write_json("manifest.json", run.manifest | {"format_version": FORMAT_VERSION + 1})
    with pytest.raises(InputError, match=r"has format version(.|\n)*Upgrade novrec"):
        night(config, 2)


def test_an_evaluation_publishes_nothing(config, tmp_path):
    with attempt(None, config, "evaluate", "e") as this:
        this.finish(this.manifest(), "report")
    assert (tmp_path / "evaluations/e/manifest.json").exists()
    assert verdict(tmp_path, "evaluations/e")["outcome"] == "done"
    assert not (tmp_path / "CURRENT").exists()


@pytest.mark.parametrize(
    ("log", "inside"), [("data", True), ("data/", True), ("d*", True), ("data/*.csv", False), ("dat", False)]
)
def test_the_output_may_not_be_inside_an_input(tmp_path, log, inside):
    sections = {"interactions": {"query": "q"}, "sources": {"views": f"{tmp_path}/{log}"}}
    config = Config.model_validate(sections | {"output": {"path": f"file://{tmp_path}/data/out"}})
    if inside:
        with pytest.raises(InputError, match=r"inside sources\.views\.path"):
            check_output(config, None)
    else:
        check_output(config, None)
    assert (tmp_path / "data").exists() != inside


def test_an_output_that_cannot_be_written_is_bad_config(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"output\.path .* cannot be used"):
        check_output(config_for(tmp_path / "file/out"), None)


def test_lists_made_today_from_an_old_model_do_not_hold_back_last_nights_training(config, tmp_path):
    night(config, 1)
    with attempt(None, config, "run", "training", date(2026, 3, 1)) as training:
        with attempt(None, config, "recommend", "hourly") as hourly:
            pass
        assert hourly.header["night"] == "2026-03-01"
        assert training.run.order > hourly.run.order > hourly.previous.order


def test_another_commands_run_id_is_not_taken_for_done(config):
    night(config, 1)
    with pytest.raises(InputError, match="taken by `novrec run`"):
        night(config, 1, command="recommend")


def test_a_night_that_has_not_come_is_bad_input(config):
    with attempt(None, config, "run", "east", date.today() + timedelta(1)) as tomorrow:
        assert tomorrow.as_of > date.today()
    with pytest.raises(InputError, match="--as-of is 2081-03-01"), attempt(None, config, "run", "x", date(2081, 3, 1)):
        pass


def test_a_published_run_from_the_future_holds_back_no_night(config):
    run, started = night(config, 1), "2026-03-02T02:00:00+00:00"
    future = {"as_of": "2081-03-01", "night": "2081-03-01", "started": started, "model_started": started}
    run.folder.write_json("manifest.json", run.manifest | future)
    assert night(config, 2).outcome == "published"


@pytest.mark.parametrize("zone", ["EAST-14", "WEST+12"])  # at any hour, one of them is on another day than UTC
def test_the_default_night_is_the_day_that_fills_the_date_in_a_path(config, monkeypatch, request, zone):
    request.addfinalizer(time.tzset)
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        with attempt(None, config, "run", "tonight", None) as tonight:
            assert tonight.header["night"] == tonight.header["started"][:10]
