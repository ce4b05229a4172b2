"""novrec from Python: a few calls on DataFrames, in the caller's own session."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from novrec.config import Config
from novrec.config.loading import load_config, parse_config
from novrec.config.secrets import hiding
from novrec.data.dataset import Dataset
from novrec.data.exchange import frame_of
from novrec.data.loading import load_from
from novrec.data.splits import load_split
from novrec.errors import InputError
from novrec.inputs import Reader
from novrec.models.base import Model
from novrec.pipeline.run import run as run_job
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import ranked
from novrec.ranking.tables import lists_schema, lists_tables, similar_schema, similar_table
from novrec.runs.folders import Run
from novrec.runs.saved import SavedModel, record_of, save_model
from novrec.session import borrowed, require_classic
from novrec.storage import Folder
from novrec.studies.evaluate import Evaluation
from novrec.studies.evaluate import evaluate as evaluate_dataset
from novrec.studies.outside import given_lists
from novrec.training.protocol import Trainer

Settings = Mapping[str, Any]
"""The tables of a config, without paths: `{"interactions": {"user": "userId"}, "model": {"kind": "bpr"}}`."""

_INPUTS = {
    "interactions": "interactions",
    "items": "items",
    "users": "users",
    "allow": "lists.allow",
    "deny": "lists.deny",
    "test": "evaluation.test",
}
_ORIGIN_KEYS = ("path", "table", "query", "allow", "deny")


@dataclass(frozen=True)
class Recommender:
    """A trained model, with the histories that it recommends from."""

    metrics: dict[str, float]  # on the validation likes
    facts: dict[str, Any] = field(repr=False)  # what training chose or found
    _config: Config = field(repr=False)
    _data: Dataset = field(repr=False)
    _model: Model = field(repr=False)

    def recommend(self, size: int | None = None) -> DataFrame:
        """Every user's list: user_id, item_id, rank, score, source, because."""
        weight = self.facts.get("novelty", {}).get("weight", 0.0)
        policy = ListPolicy.of(self._data, self._sized(size).lists, self._config.novelty).weighted(weight)
        tables = lists_tables(ranked(self._model.scorers(self._data), policy), self._data, self._config.model.kind)
        return frame_of(self._data.spark, tables, lists_schema(self._data))

    def similar_items(self, size: int | None = None) -> DataFrame:
        """item_id, similar_item_id, rank, score."""
        table = similar_table(partial(self._model.similar, self._data), self._data, self._sized(size).lists)
        return frame_of(self._data.spark, self._data.context.parallelize([table], 1), similar_schema(self._data))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as Parquet and JSON, to a folder that does not exist yet."""
        folder = Folder(os.fspath(path), self._data.spark)
        if folder.exists() and folder.names():
            raise InputError(f"{folder} already holds files.\nSave the model to a new folder.")
        save_model(folder, self._model, self._data, record_of(self._config, self.metrics, self.facts))

    def _sized(self, size: int | None) -> Config:
        if size is None:
            return self._config
        tables = self._config.model_dump(exclude_unset=True)
        return parse_config(tables | {"lists": tables.get("lists", {}) | {"size": size}}, "The list size")


def fit(
    interactions: DataFrame,
    items: DataFrame | None = None,
    settings: Settings | None = None,
    *,
    users: DataFrame | None = None,
    allow: DataFrame | None = None,
    deny: DataFrame | None = None,
) -> Recommender:
    """Train as a run does: measure on the validation likes, set the novelty dial, then finish on all events."""
    reader = _reader(settings, interactions=interactions, items=items, users=users, allow=allow, deny=deny)
    with hiding(reader.config):
        config, data = reader.config, load_from(reader).data
    trainer = Trainer(data, config)
    trained = trainer.train()
    trainer.release()
    return Recommender(trained.metrics.means, trained.facts, config, data, trained.model)


def load(
    path: str | os.PathLike[str],
    interactions: DataFrame,
    items: DataFrame | None = None,
    *,
    users: DataFrame | None = None,
    allow: DataFrame | None = None,
    deny: DataFrame | None = None,
) -> Recommender:
    """A model, applied to the given histories. They may have users and items that it has not met.

    `path` is an output folder (for its published run), a run's folder, or a folder that `Recommender.save` wrote.
    """
    saved = SavedModel.at(Folder(os.fspath(path), interactions.sparkSession))
    settings = {name: table for name, table in saved.record["settings"].items() if name != "users" or users is not None}
    reader = _reader(settings, interactions=interactions, items=items, users=users, allow=allow, deny=deny)
    data = load_from(reader).data
    return Recommender(saved.record["metrics"], saved.record["facts"], reader.config, data, saved.load(data))


def evaluate(
    interactions: DataFrame,
    items: DataFrame | None = None,
    settings: Settings | None = None,
    *,
    test: DataFrame | None = None,
    rivals: Mapping[str, DataFrame] | None = None,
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
) -> Run:
    """The whole job, as `novrec run` does it. `config` is a TOML file's path, or its tables."""
    if not isinstance(config, Config):
        config = parse_config(config) if isinstance(config, Mapping) else load_config(os.fspath(config))
    with borrowed(spark, config):
        return run_job(config, spark, run_id, as_of, force)


def _reader(
    settings: Settings | None, lists: Mapping[str, DataFrame] | None = None, **frames: DataFrame | None
) -> Reader:
    tables = {"output": {"path": "unused"}} | dict(settings or {})
    given = {_INPUTS[name]: frame for name, frame in frames.items() if frame is not None}
    spark = given["interactions"].sparkSession
    require_classic(spark)
    if "items" in tables and "items" not in given and not tables["items"].keys() & set(_ORIGIN_KEYS):
        raise InputError("The settings describe items, but there is no items DataFrame.\nPass it as `items`.")
    for key in given:
        tables = _with_frame(tables, *key.split("."))
    return Reader(spark, parse_config(tables, "The settings"), frames={**given, **(lists or {})})


def _with_frame(tables: Settings, name: str, *inner: str) -> dict[str, Any]:
    """The tables, with a DataFrame as the origin of one input. Messages call it by this name."""
    table = tables.get(name, {})
    return {**tables, name: _with_frame(table, *inner) if inner else {**table, "table": f"the {name} DataFrame"}}
