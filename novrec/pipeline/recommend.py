"""Fresh lists from the published model and today's histories, with no retraining."""

from __future__ import annotations

from dataclasses import replace
from datetime import date

import numpy as np
from pyspark.sql import SparkSession

from novrec.config import Config
from novrec.config.lists import MAIN
from novrec.config.secrets import storable
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.hashing import uniform
from novrec.data.loading import load_from
from novrec.errors import InputError
from novrec.inputs import Reader
from novrec.manifest import LIST_FACTS, ListFigures, Manifest, Training, figures_by_list
from novrec.metrics.measure import measure_novelty
from novrec.models.base import Model
from novrec.pipeline.admission import admit
from novrec.pipeline.delivery import conclude, deliver
from novrec.progress import log, step
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import ranked
from novrec.ranking.serving import Serving
from novrec.runs.attempts import Attempt, attempt
from novrec.runs.folders import Run, list_settings
from novrec.runs.saved import SavedModel
from novrec.runs.warm_start import trainer_of
from novrec.training.figures import main_and_facts, novelty_weights

SAMPLED_USERS = 5000  # whose lists give the novelty of a kind of list that training did not measure
_SALT = 501


def recommend(
    config: Config,
    spark: SparkSession,
    run_id: str | None = None,
    as_of: date | None = None,
    force: bool = False,
    publishing: bool = True,
) -> Run:
    """A run like any other, but its model is that of the run that last trained."""
    with attempt(spark, config, "recommend", run_id, as_of, force) as current:
        if not current.run.finished:
            _compute(current, spark, force)
        conclude(current, config, force, publishing)
    return current.run


def _compute(current: Attempt, spark: SparkSession, force: bool) -> None:
    assert current.previous, "an attempt to recommend does not start without a published run"
    source = trainer_of(current.previous)
    saved = SavedModel.of(source)
    if saved.settings.model_dump() != current.config.model.settings().model_dump():
        log.warning("[model] differs from that of run %s, whose model is used as it is.", source.id)
    config = current.config.model_copy(update={"model": saved.table})
    weights = _novelty_weights(config, source)
    loaded = load_from(Reader(spark, config, current.as_of, night=date.fromisoformat(current.header["night"])))
    current = replace(current, config=config)
    if not (admitted := admit(current, loaded, force)):
        return
    with step("Loading the published model"):
        model = saved.load(loaded.data)
    serving = Serving.of(loaded.data, config, weights)
    deliver(current, admitted, model, serving, _training_of(source.manifest, config, model, loaded.data, serving))


def _novelty_weights(config: Config, source: Run) -> dict[str, float]:
    """For each list that has an aim, the weight that training found for it."""
    found, trained = novelty_weights(source.manifest["facts"]), list_settings(source.manifest["config"])
    weights = {}
    for key, settings in list_settings(storable(config)).items():
        if (novelty := settings.get("novelty")) and novelty["weight"] is None:
            if trained.get(key, {}).get("novelty") != novelty:
                name = "novelty" if key == MAIN else f"{key}.novelty"
                raise InputError(
                    f"[{name}] has another aim than in run {source.id}, and only training can find the weight for an "
                    f"aim.\nUse `novrec run`, or give {name}.weight."
                )
            weights[key] = found[key]
    return weights


def _training_of(source: Manifest, config: Config, model: Model, data: Dataset, serving: Serving) -> Training:
    """A list keeps the figures that training measured only if its settings are the same."""
    then, measured, lists = list_settings(source["config"]), figures_by_list(source), {}
    for key, settings in list_settings(storable(config)).items():
        if settings == then.get(key):
            lists[key] = measured[key]
        else:
            log.warning("Run %s did not measure [%s] as it is set now, so it has no accuracy.", source["run_id"], key)
            lists[key] = _unvalidated(model, data, serving.policies[key])
    main, facts = main_and_facts(lists, serving.shares)
    return {
        "model_run": source["model_run"],
        "metrics": main.means,
        "errors": main.errors,
        "measured_users": main.users,
        "facts": {name: value for name, value in source["facts"].items() if name not in LIST_FACTS} | facts,
    }


def _unvalidated(model: Model, data: Dataset, policy: ListPolicy) -> ListFigures:
    """The model has learned every like, so only the novelty of its lists can be measured."""
    share = SAMPLED_USERS / data.counts.users_with_likes

    def sample(block: UserBlock) -> np.ndarray:
        return np.flatnonzero((block.likes.lengths > 0) & (uniform(block.keys, _SALT) < share))

    found = measure_novelty(ranked(model.scorers(data), policy, sample), data)
    figures: ListFigures = {"metrics": found.means, "errors": found.errors, "measured_users": 0, "rivals": {}}
    if policy.weight:
        figures["novelty"] = {"method": policy.method, "measure": policy.measure, "weight": policy.weight}
    return figures
