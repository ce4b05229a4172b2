"""Whether tonight's training can continue from the published run's, and the state to continue from."""

from __future__ import annotations

from novrec.config import Config
from novrec.config.evaluation import ValidationSettings
from novrec.config.secrets import redacted
from novrec.data.dataset import Dataset, Holdout
from novrec.data.validation import following, plan_after, plan_validation
from novrec.manifest import Manifest, WarmStart
from novrec.models.base import State, model_class
from novrec.progress import log, step
from novrec.runs.attempts import Attempt
from novrec.runs.folders import Run, changed_settings
from novrec.runs.saved import SavedModel, record_of
from novrec.text import first_line
from novrec.training.protocol import Trainer

FEWEST_KNOWN_LIKES = 0.5  # a model that knows the items of a smaller share of the likes is no head start

# What a like is, and which ones are hidden. Each model adds the keys of its own.
_BINDING_KEYS = (
    *(
        f"interactions.{key}"
        for key in ("user", "item", "rating", "min_rating", "time", "event", "goal", "count", "basket")
    ),
    *("items.genres", "items.features", "lists.exclude_seen", "seed"),
)


def trainer_of(run: Run) -> Run:
    """The run that holds this run's model: itself, unless `novrec recommend` made it."""
    return run.output.run(run.manifest["model_run"]).read()


def warm_start(current: Attempt, data: Dataset) -> tuple[Trainer, State | None, WarmStart]:
    """Tonight's trainer, the state that it continues from, if any, and a note for the manifest.

    It is the state before the final pass: the finished model has learned likes that tonight's run will measure by.
    """
    config = current.config
    holdout = plan_validation(data, config.validation)
    if reason := _why_not_to_try(current):
        return Trainer(data, config, holdout), None, {"used": False, "reason": reason}
    assert current.previous
    trainer = None
    try:
        source = trainer_of(current.previous)
        if (reason := _why_not_that_run(source, current)) is None:
            saved = SavedModel.of(source)
            reason = _why_not_that_model(source, saved, config, data)
            if not reason and (unlearned := _unlearned(saved, data, config.validation, holdout)) is None:
                reason = f"run {source.id} has learned likes that tonight's run validates on"
        if reason is None:
            trainer = Trainer(data, config, unlearned)
            with step("Loading the earlier model"):
                start = saved.load_validated(trainer.validation, config.model.settings())
            if (reason := start.reason_to_start_cold(trainer.validation)) is None:
                log.info("Warm start from run %s.", source.id)
                return trainer, start, {"used": True, "from_run": source.id}
    except Exception as error:  # whatever is wrong with an earlier model, tonight can do without it
        cause = first_line(redacted(error)).rstrip(".")
        reason = f"the model of run {current.previous.manifest['model_run']} cannot be read: {cause}"
    if trainer:
        trainer.release()
    log.warning("Cold start: %s.", reason)
    return Trainer(data, config, holdout), None, {"used": False, "reason": reason}


def _why_not_to_try(current: Attempt) -> str | None:
    model = current.config.model
    if model_class(model.kind).warm_start_keys is None:
        return f"{model.kind} is always computed afresh"
    if not model.warm_start:
        return "model.warm_start is off"
    return None if current.previous else "nothing is published yet"


def _why_not_that_run(source: Run, current: Attempt) -> str | None:
    tonight: Manifest = current.manifest()
    if source.manifest["versions"].get("novrec") != tonight["versions"].get("novrec"):
        return f"run {source.id} is from another version of novrec, whose defaults may differ"
    if source.manifest["night"] > tonight["night"]:
        return f"run {source.id} has learned from later nights"
    return None if source.folder.exists("model/final") else f"run {source.id} has lost its model"


def _why_not_that_model(source: Run, saved: SavedModel, config: Config, data: Dataset) -> str | None:
    settings = config.model.settings()
    keys = [*(f"model.{key}" for key in ("kind", *(model_class(settings.kind).warm_start_keys or ()))), *_BINDING_KEYS]
    then = saved.record["settings"] | {"model": saved.settings.model_dump()}
    now = record_of(config, {}, {})["settings"] | {"model": settings.model_dump()}
    if changed := changed_settings(then, now, keys):
        return f"{', '.join(changed)} changed since run {source.id}"
    saved.check_files()
    known = data.catalogue.positions(saved.item_ids)
    if data.counts.item_likes[known[known >= 0]].sum() < FEWEST_KNOWN_LIKES * data.counts.likes:
        return f"most likes are of items that run {source.id} did not know"
    return None


def _unlearned(saved: SavedModel, data: Dataset, settings: ValidationSettings, tonight: Holdout) -> Holdout | None:
    """A plan like tonight's that hides nothing which the saved state has learned, if there is one."""
    if saved.record["holdout"] is None:
        return None
    earlier = Holdout(**saved.record["holdout"])
    return following(earlier, plan_after(earlier, data, settings, tonight))
