"""The calls that make a model, compare it with others, or run the whole job."""

from __future__ import annotations

import os
from collections.abc import Mapping
from datetime import date
from typing import Any

from pyspark.sql import SparkSession

from novrec.api.frames import Frame, as_spark, session_of
from novrec.api.recommender import Recommender
from novrec.config import Config
from novrec.config.loading import load_config, parse_config
from novrec.config.secrets import hiding
from novrec.data.loading import load_from
from novrec.data.splits import load_split
from novrec.errors import InputError
from novrec.inputs import Reader
from novrec.pipeline.run import run as run_job
from novrec.runs.folders import Run
from novrec.runs.saved import SavedModel
from novrec.session import borrowed
from novrec.storage import Folder
from novrec.studies.evaluate import Evaluation
from novrec.studies.evaluate import evaluate as evaluate_dataset
from novrec.studies.outside import given_lists
from novrec.training.protocol import Trainer

Settings = Mapping[str, Any]
"""The tables of a config, without paths: `{"interactions": {"user": "userId"}, "model": {"kind": "bpr"}}`."""

LOADING_TABLES = ("interactions", "items", "users", "lists")

_INPUTS = {
    "interactions": "interactions",
    "items": "items",
    "users": "users",
    "allow": "lists.allow",
    "deny": "lists.deny",
    "test": "evaluation.test",
}
_ORIGIN_KEYS = {"path", "table", "query"}


def fit(
    interactions: Frame,
    items: Frame | None = None,
    settings: Settings | None = None,
    *,
    users: Frame | None = None,
    allow: Frame | None = None,
    deny: Frame | None = None,
) -> Recommender:
    """Train as a run does: measure on the validation likes, set the novelty dial, then finish on all events."""
    reader = _reader(settings, interactions=interactions, items=items, users=users, allow=allow, deny=deny)
    with hiding(reader.config):
        config, data = reader.config, load_from(reader, absent=True).data
    trainer = Trainer(data, config)
    trained = trainer.train()
    trainer.release()
    return Recommender(trained.metrics.means, trained.facts, config, data, trained.model)


def load(
    path: str | os.PathLike[str],
    interactions: Frame,
    items: Frame | None = None,
    settings: Settings | None = None,
    *,
    users: Frame | None = None,
    allow: Frame | None = None,
    deny: Frame | None = None,
) -> Recommender:
    """A model, applied to the given histories. They may have users and items that it has not met.

    `path` is an output folder (for its published run), a run's folder, or a folder that `Recommender.save` wrote.
    `settings` changes keys of the saved `LOADING_TABLES`, such as a column's name or the `by` of a deny list. Arms and
    placements keep the keys that they took from `[lists]` in training.
    """
    if fixed := [name for name in settings or {} if name not in LOADING_TABLES]:
        raise InputError(f"Training has settled [{fixed[0]}].\nIn `load`, set only {', '.join(LOADING_TABLES)}.")
    frames = {"interactions": interactions, "items": items, "users": users, "allow": allow, "deny": deny}
    saved = SavedModel.at(Folder(os.fspath(path), session_of(frames.values())))
    tables = {name: table for name, table in saved.record["settings"].items() if name != "users" or users is not None}
    reader = _reader(_merged(tables, settings or {}), None, **frames)
    with hiding(reader.config):
        data = load_from(reader, absent=True).data
    return Recommender(saved.record["metrics"], saved.record["facts"], reader.config, data, saved.load(data))


def evaluate(
    interactions: Frame,
    items: Frame | None = None,
    settings: Settings | None = None,
    *,
    test: Frame | None = None,
    rivals: Mapping[str, Frame] | None = None,
) -> Evaluation:
    """Split, train the model and its rivals, and compare. `rivals` are lists with user_id, item_id and rank."""
    rivals, tables = rivals or {}, dict(settings or {})
    given = [{"name": name, "lists": {"table": f"the lists of {name}"}} for name in rivals]
    tables["compare"] = [*given, *tables.get("compare", ())]
    lists = {f"compare.{number}.lists": frame for number, frame in enumerate(rivals.values())}
    reader = _reader(tables, lists, interactions=interactions, items=items, test=test)
    with hiding(reader.config):
        return evaluate_dataset(load_split(reader).data, reader.config, given_lists(reader))


def run(
    config: Config | Settings | str | os.PathLike[str],
    spark: SparkSession,
    run_id: str | None = None,
    as_of: date | None = None,
    force: bool = False,
    publish: bool = True,
) -> Run:
    """The whole job, as `novrec run` does it. `config` is a TOML file's path, or its tables."""
    if not isinstance(config, Config):
        config = parse_config(config) if isinstance(config, Mapping) else load_config(os.fspath(config))
    with borrowed(spark, config):
        return run_job(config, spark, run_id, as_of, force, publish)


def _reader(settings: Settings | None, lists: Mapping[str, Frame] | None = None, **frames: Frame | None) -> Reader:
    tables = {"output": {"path": "unused"}} | dict(settings or {})
    given = {_INPUTS[name]: frame for name, frame in frames.items() if frame is not None}
    everything = {**given, **(lists or {})}
    spark = session_of(everything.values())
    if isinstance(items := tables.get("items"), Mapping) and "items" not in given and _ORIGIN_KEYS.isdisjoint(items):
        raise InputError("The settings describe items, but there is no items DataFrame.\nPass it as `items`.")
    for key in given:
        tables = _with_frame(tables, *key.split("."))
    config = parse_config(tables, "The settings")
    return Reader(spark, config, frames={key: as_spark(frame, spark, key) for key, frame in everything.items()})


def _merged(tables: Any, changes: Any) -> Any:
    if not (isinstance(tables, Mapping) and isinstance(changes, Mapping)):
        return changes
    return {**tables, **{key: _merged(tables.get(key), change) for key, change in changes.items()}}


def _with_frame(tables: Settings, name: str, *inner: str) -> dict[str, Any]:
    """The tables, with a DataFrame as the origin of one input. Messages call it by this name."""
    table = tables.get(name, {})
    return {**tables, name: _with_frame(table, *inner) if inner else {**table, "table": f"the {name} DataFrame"}}
