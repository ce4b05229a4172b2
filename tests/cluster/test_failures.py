import json
import shutil

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from novrec.runs.folders import Output
from tests.cluster.shop import manifest, published, settings, written
from tests.cluster.standalone import Events

BPR = {"kind": "bpr-dist", "factors": 8, "candidates": 2, "regularization": 0.01, "warm_start": "false"}
THIRTY_ROUNDS = BPR | {"epochs": 30, "local_epochs": 1}


@pytest.fixture(scope="module")
def undisturbed(cluster, config, tmp_path_factory):
    out = tmp_path_factory.mktemp("undisturbed")
    cluster.submit("run", config, "--run-id=good", *settings(out, **THIRTY_ROUNDS), master="local[2]").ends()
    return out


def verdict(out, run_id):
    return json.loads((out / "verdicts" / f"{run_id}.json").read_text())


def test_an_executor_killed_in_training_changes_nothing(cluster, config, undisturbed, tmp_path):
    events = Events(tmp_path / "events")
    with cluster.submit("run", config, *settings(tmp_path / "out", **THIRTY_ROUNDS), *events.options) as job:
        job.wait_for("Training BPR")
        before = events.count("JobEnd")
        job.wait_until(lambda: events.count("JobEnd") >= before + 22)  # past the first cut of the lineage
        busy = max(cluster.executors(), key=lambda executor: executor.cpu_times().user)
        busy.kill()
        assert "Training BPR: done" not in job.output
        job.ends()
    assert events.count("ExecutorRemoved") == 1
    assert_frame_equal(published(tmp_path / "out"), published(undisturbed), check_exact=True)


def test_a_driver_killed_at_any_stage_leaves_the_earlier_run_and_a_rerun_finishes(
    cluster, config, undisturbed, tmp_path
):
    out = shutil.copytree(undisturbed, tmp_path / "out")
    folder, earlier = out / "runs/next", published(out)

    def submit():
        return cluster.submit("run", config, "--run-id=next", *settings(out, **BPR, epochs=30))

    def readers_are_undisturbed():
        assert ((out / "CURRENT").read_text(), verdict(out, "next")["outcome"]) == ("good\n", "running")
        assert_frame_equal(published(out), earlier)

    for has_reached_its_stage in [
        lambda: "Reading" in job.output,
        lambda: "Training BPR" in job.output,
        lambda: any(folder.glob("recommendations/_temporary")),
    ]:
        with submit() as job:
            job.wait_until(has_reached_its_stage)
        assert not (folder / "manifest.json").exists()
        readers_are_undisturbed()

    # Holding the publishing lock stops the driver between its manifest and CURRENT.
    with submit() as job:
        job.wait_for("Reading")
        with Output(str(out)).lock.holding(wait=True):
            job.wait_until((folder / "manifest.json").exists)
            job.kill()
    readers_are_undisturbed()

    assert "Training" not in submit().ends()
    assert ((out / "CURRENT").read_text(), verdict(out, "next")["outcome"]) == ("next\n", "published")
    assert len(published(out)) == 600 * 20
    assert not any(folder.rglob("_temporary"))


def test_a_log_cut_to_a_tenth_is_refused_and_current_stays(cluster, config, undisturbed, tmp_path):
    out = shutil.copytree(undisturbed, tmp_path / "out")
    log = pd.read_parquet(config.with_name("log.parquet"))
    log.head(len(log) // 10).to_parquet(tmp_path / "cut.parquet", coerce_timestamps="us")
    options = [f"--set=interactions.path={tmp_path / 'cut.parquet'}", *settings(out, **BPR, epochs=30)]
    said = cluster.submit("run", config, "--run-id=cut", *options).ends(status=3)
    assert "Input rows fell by 90%" in said
    assert "Training" not in said
    assert "Traceback" not in said
    assert ((out / "CURRENT").read_text(), verdict(out, "cut")["exit_status"]) == ("good\n", 3)
    assert "The gate refused" in (out / "runs/cut/report.html").read_text()


def test_300_rounds_do_not_overflow_the_lineage(cluster, tmp_path):
    # On a smaller log the finish would train again from the start, which takes twice as long.
    config, out = written(tmp_path, users=9000), tmp_path / "out"
    options = settings(out, **BPR, epochs=300, local_epochs=1)
    cluster.submit("run", config, "--run-id=long", *options, master="local[2]").ends()
    facts = manifest(out, "long")["facts"]
    assert (facts["epochs"], len(facts["curve"])) == (300, 270)  # the rest are the finish's
    assert len(published(out)) == 9000 * 20
