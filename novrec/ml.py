"""novrec as a stage of a `pyspark.ml` Pipeline.

A saved stage is a folder with Spark's own `metadata/`, and its DataFrames as Parquet under `frames/`. A saved model
also has `model/`, which `novrec.load` opens.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params
from pyspark.ml.param.shared import HasPredictionCol
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsReader, DefaultParamsWriter, MLWritable
from pyspark.sql import DataFrame, SparkSession

from novrec import api
from novrec.api.calls import LOADING_TABLES
from novrec.api.frames import Frame, as_spark, session_of
from novrec.config.inputs import Interactions
from novrec.errors import InputError
from novrec.inputs.interactions import KEYS
from novrec.inputs.names import matches
from novrec.storage import Folder
from novrec.storage.hadoop import qualified
from novrec.text import quoted

# What says where data is, or holds a login. A stage's settings are saved as they are, so they may have none of it.
_ELSEWHERE = {"path", "table", "query", "export", "compare", "sources", "test", "spark"}


class _Stage(HasPredictionCol, DefaultParamsReadable, MLWritable):
    """What the estimator and its model share. A DataFrame cannot be a Param, since those are saved as JSON."""

    settings: Param[dict[str, Any]] = Param(Params._dummy(), "settings", "the tables of a config, without paths")

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(settings={}, predictionCol="score")
        self._frames: dict[str, Frame] = {}

    def getSettings(self) -> dict[str, Any]:
        return self.getOrDefault(self.settings)

    def setPredictionCol(self, value: str) -> Self:
        return self._set(predictionCol=value)

    def write(self) -> _Writer:
        return _Writer(self)

    @classmethod
    def read(cls) -> _Reader:
        return _Reader(cls)


class Recommender(Estimator["RecommenderModel"], _Stage):
    """`novrec.fit` as an Estimator. `fit` takes the interactions, and the other arguments are those of `novrec.fit`."""

    def __init__(
        self,
        *,
        settings: api.Settings | None = None,
        items: Frame | None = None,
        users: Frame | None = None,
        allow: Frame | None = None,
        deny: Frame | None = None,
        predictionCol: str = "score",
    ) -> None:
        super().__init__()
        self.setSettings(settings or {}).setPredictionCol(predictionCol)
        frames = {"items": items, "users": users, "allow": allow, "deny": deny}
        self._frames = {name: frame for name, frame in frames.items() if frame is not None}

    def setSettings(self, value: api.Settings) -> Self:
        return self._set(settings=dict(value))

    def _fit(self, dataset: Frame) -> RecommenderModel:
        settings, spark = _self_contained(self.getSettings()), session_of([dataset, *self._frames.values()])
        given = {"interactions": dataset, **self._frames}
        frames = {name: as_spark(frame, spark, name) for name, frame in given.items()}
        model = self._copyValues(RecommenderModel())
        model.recommender = api.fit(settings=settings, **frames)
        model._frames = {**frames, "interactions": _used_columns(frames["interactions"], settings)}
        return model


class RecommenderModel(Model, _Stage):
    """`transform` is `score`. Lists, similar items and factors come from `recommender`."""

    recommender: api.Recommender

    def _transform(self, dataset: Frame) -> DataFrame:
        return self.recommender.score(dataset, column=self.getPredictionCol())


class _Writer(DefaultParamsWriter):
    instance: _Stage

    def saveImpl(self, path: str) -> None:
        stage, spark = self.instance, self.sparkSession
        _self_contained(stage.getSettings())
        super().saveImpl(path)
        folder = _folder(path, spark)
        for name, frame in stage._frames.items():
            as_spark(frame, spark, name).write.parquet((folder / f"frames/{name}").uri)
        if isinstance(stage, RecommenderModel):
            stage.recommender.save((folder / "model").uri)


class _Reader(DefaultParamsReader):
    def load(self, path: str) -> _Stage:
        stage, spark = super().load(path), self.sparkSession
        folder = _folder(path, spark)
        frames = {name: spark.read.parquet((folder / f"frames/{name}").pattern) for name in (folder / "frames").names()}
        # They are read now, so that this stage, or a model that it fits, can be saved over them.
        stage._frames = {name: frame.localCheckpoint() for name, frame in frames.items()}
        if isinstance(stage, RecommenderModel):
            settings = {name: table for name, table in stage.getSettings().items() if name in LOADING_TABLES}
            stage.recommender = api.load((folder / "model").uri, settings=settings, **stage._frames)
        return stage


def _folder(path: str, spark: SparkSession) -> Folder:
    """Where Spark puts the metadata: a relative path is from the JVM's working directory, which may not be Python's."""
    return Folder(qualified(path, spark), spark)


def _self_contained(settings: dict[str, Any]) -> dict[str, Any]:
    def check(table: Mapping[str, Any], prefix: str) -> None:
        for key, value in table.items():
            names_a_file = isinstance(value, str) and key in ("interactions", "items", "users", "allow", "deny")
            if key in _ELSEWHERE or names_a_file:
                raise InputError(
                    f"A stage reads only the DataFrames that it is given, but its settings have {prefix}{key}.\n"
                    "Remove that key. To filter the rows, put a stage such as SQLTransformer before this one."
                )
            if isinstance(value, Mapping) and key not in ("features", "cap", "field_weights"):  # those have columns
                check(value, f"{prefix}{key}.")

    check(settings, "")
    return settings


def _used_columns(interactions: DataFrame, settings: api.Settings) -> DataFrame:
    """The histories are saved with the model, but no other column that the log may have, such as an address."""
    table = Interactions.model_validate({**settings.get("interactions", {}), "table": "interactions"})
    names = filter(None, (getattr(table, key) for key in KEYS.values()))
    return interactions.select(*map(quoted, dict.fromkeys(matches(name, interactions.columns)[0] for name in names)))
