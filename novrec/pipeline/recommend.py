"""Fresh lists from the published model and today's histories, with no retraining."""

from __future__ import annotations

from dataclasses import replace
from datetime import date

from pyspark.sql import SparkSession

from novrec.config import Config
from novrec.config.lists import NoveltySettings
from novrec.data.loading import load
from novrec.errors import InputError
from novrec.manifest import Manifest, Training
from novrec.pipeline.admission import admit
from novrec.pipeline.delivery import deliver
from novrec.progress import log, step
from novrec.ranking.policy import ListPolicy
from novrec.runs.attempts import Attempt, attempt
from novrec.runs.folders import Run
from novrec.runs.publishing import publish
from novrec.runs.saved import SavedModel
from novrec.runs.warm_start import trainer_of


def recommend(
    config: Config, spark: SparkSession, run_id: str | None = None, as_of: date | None = None, force: bool = False
) -> Run:
    """A run like any other, but its model and its metrics are those of the run that last trained."""
    with attempt(spark, config, "recommend", run_id, as_of, force) as current:
        if not current.run.finished:
            _compute(current, spark, force)
        publish(current.run, config.output, force, config.export)
    return current.run


def _compute(current: Attempt, spark: SparkSession, force: bool) -> None:
    assert current.previous, "an attempt to recommend does not start without a published run"
    source = trainer_of(current.previous)
    saved = SavedModel.of(source)
    if saved.settings.model_dump() != current.config.model.settings().model_dump():
        log.warning("[model] differs from that of run %s, whose model is used as it is.", source.id)
    config = current.config.model_copy(update={"model": saved.table})
    weight = _novelty_weight(config.novelty, source)
    loaded = load(spark, config, current.as_of)
    current = replace(current, config=config)
    if not (admitted := admit(current, loaded, force)):
        return
    with step("Loading the published model"):
        model = saved.load(loaded.data)
    policy = ListPolicy.of(loaded.data, config.lists, config.novelty).weighted(weight)
    deliver(current, admitted, model, policy, _training_of(source.manifest))


def _training_of(manifest: Manifest) -> Training:
    return {
        "model_run": manifest["model_run"],
        "metrics": manifest["metrics"],
        "errors": manifest["errors"],
        "measured_users": manifest["measured_users"],
        "facts": manifest["facts"],
    }


def _novelty_weight(novelty: NoveltySettings | None, source: Run) -> float:
    if novelty is None:
        return 0.0
    if novelty.weight is not None:
        return novelty.weight
    if novelty.model_dump(mode="json") != source.manifest["config"]["novelty"]:
        raise InputError(
            f"[novelty] has another aim than in run {source.id}, and only training can find the weight for an aim.\n"
            "Use `novrec run`, or give novelty.weight."
        )
    return source.manifest["facts"]["novelty"]["weight"]
