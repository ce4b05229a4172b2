"""The main job: read, train, measure, write lists, pass the gate, publish."""

from __future__ import annotations

from datetime import date

from pyspark.sql import SparkSession

from novrec.config import Config
from novrec.data.loading import load
from novrec.manifest import Training
from novrec.pipeline.admission import admit
from novrec.pipeline.delivery import conclude, deliver
from novrec.pipeline.memory import check_memory
from novrec.progress import step
from novrec.runs.attempts import Attempt, attempt
from novrec.runs.folders import Run
from novrec.runs.saved import save_trained
from novrec.runs.warm_start import warm_start


def run(
    config: Config,
    spark: SparkSession,
    run_id: str | None = None,
    as_of: date | None = None,
    force: bool = False,
    publishing: bool = True,
) -> Run:
    """Make a run and publish it. Raises `GateError` if the gate refuses, unless `force` is set."""
    with attempt(spark, config, "run", run_id, as_of, force) as current:
        if not current.run.finished:
            _compute(current, spark, force)
        conclude(current, config, force, publishing)
    return current.run


def _compute(current: Attempt, spark: SparkSession, force: bool) -> None:
    config = current.config
    loaded = load(spark, config, current.as_of)
    check_memory(config, loaded)
    if not (admitted := admit(current, loaded, force)):
        return
    trainer, start, how_started = warm_start(current, loaded.data)
    trained = trainer.train(start)
    with step("Writing the model"):
        save_trained(current.run.folder / "model", trained, loaded.data, config)
    trainer.release()
    training: Training = {
        "model_run": current.run.id,
        "metrics": trained.metrics.means,
        "errors": trained.metrics.errors,
        "measured_users": trained.metrics.users,
        "facts": trained.facts,
        "warm_start": how_started,
    }
    deliver(current, admitted, trained.model, trained.serving, training)
