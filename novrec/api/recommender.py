"""A trained model in the caller's hands: its lists, its scores for given items, and its factors."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import Broadcast
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import ArrayType, DataType, FloatType, FractionalType, StringType, StructType

from novrec.api.frames import Frame, as_spark
from novrec.api.lookups import Request, Scorers, lists_now, with_rows
from novrec.arrays import Floats
from novrec.config import Config
from novrec.config.lists import MAX_LIST_SIZE
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import frame_of, paired
from novrec.data.loading import ids_fit
from novrec.errors import InputError
from novrec.inputs.names import column_named
from novrec.inputs.source import sent
from novrec.models.base import Model
from novrec.models.factors import Factors, as_lists
from novrec.ranking.serving import RECOMMENDATIONS, Serving, table_of
from novrec.ranking.similar import similar_schema, similar_tables
from novrec.ranking.tables import lists_schema
from novrec.runs.saved import record_of, save_model
from novrec.storage import Folder
from novrec.text import quoted
from novrec.training.figures import novelty_weights

FEW_USERS = 1_000  # up to so many are ranked at once, and their lists pass through the driver

_KEYS = {"user_id": "_novrec_user", "item_id": "_novrec_item"}  # the ids as text, beside the caller's own columns


@dataclass(frozen=True)
class Recommender:
    """A trained model, with the histories that it recommends from."""

    metrics: dict[str, float]  # on the validation likes
    facts: dict[str, Any] = field(repr=False)  # what training chose or found
    _config: Config = field(repr=False)
    _data: Dataset = field(repr=False)
    _model: Model = field(repr=False)

    def recommend(
        self, size: int | None = None, *, users: Iterable[Any] | Frame | None = None, placement: str | None = None
    ) -> DataFrame:
        """Lists: user_id, item_id, rank, score, source, because, and `arm` where there are arms.

        They are for everyone, or for `users`: some ids, or a frame with a column of them. A user that the histories
        lack gets the best sellers. `placement` names one of `[placements]`, in place of the main lists.
        """
        request, data = self._request(placement, size), self._data
        if users is None:
            tables = self._scorers.flatMap(lambda pair: request.all_lists(*pair))
            return frame_of(data.spark, tables, self._lists_schema(data.user_type))
        if isinstance(users, DataFrame | pd.DataFrame):
            users = as_spark(users, data.spark, "users")
            user_type = users.schema[self._column(users, "user_id", "users")].dataType
            asked = self._keyed(users, "user_id", "users").select(F.col(_KEYS["user_id"]).alias("user_id"))
        else:
            ids = _as_text(users)
            user_type = data.user_type if ids_fit(ids, data.user_type) else StringType()
            if len(ids) <= FEW_USERS:
                schema = to_arrow_schema(self._lists_schema(user_type))
                return sent(data.spark, lists_now(self._scorers, request, ids, schema))
            asked = sent(data.spark, pa.table({"user_id": ids}))
        tables = with_rows(self._model, data, asked).flatMap(lambda pair: request.asked_lists(*pair))
        return frame_of(data.spark, tables, self._lists_schema(user_type))

    def score(self, pairs: Frame, *, placement: str | None = None, column: str = "score") -> DataFrame:
        """The rows of `pairs`, each of a user and an item, with a score in `column`, and `because`.

        An item on the user's list has the score that it has there. Seen and denied items are scored too. An item that
        is not in the catalogue gets null, and a user that the histories lack gets the best sellers' scores.
        """
        request, data = self._request(placement), self._data
        keyed = self._keyed(self._keyed(as_spark(pairs, data.spark, "pairs"), "user_id", "pairs"), "item_id", "pairs")
        asked = keyed.select(*(F.col(key).alias(name) for name, key in _KEYS.items()))
        tables = with_rows(self._model, data, asked).flatMap(lambda pair: request.asked_scores(*pair))
        schema = StructType().add("user_id", StringType()).add("item_id", StringType())
        schema = schema.add(lists_schema(data)["score"]).add(lists_schema(data)["because"])
        scores = frame_of(data.spark, tables, schema).toDF(*_KEYS.values(), column, "because")
        return keyed.drop(column, "because").join(scores, list(_KEYS.values()), "left").drop(*_KEYS.values())

    def similar_items(self, size: int | None = None) -> DataFrame:
        """item_id, similar_item_id, rank, score."""
        data, lists = self._data, self._config.lists
        lists = lists.model_copy(update={"size": _checked(size) or lists.size})
        return frame_of(
            data.spark, similar_tables(partial(self._model.similar, data), data, lists), similar_schema(data)
        )

    def item_factors(self) -> DataFrame:
        """item_id and factors, for the whole catalogue. The hybrid gives those of its BPR."""
        data = self._data
        table = pa.table({"item_id": data.catalogue.ids, "factors": as_lists(self._factors.items)})
        return sent(data.spark, table.cast(to_arrow_schema(_factors_schema("item_id", data.item_type))))

    def user_factors(self) -> DataFrame:
        """user_id and factors, for each user who has a like."""

        def table(block: UserBlock, factors: Floats) -> pa.Table:
            return pa.table({"user_id": block.user_ids, "factors": as_lists(factors)}).filter(block.likes.lengths > 0)

        data = self._data
        tables = paired(data.blocks, self._factors.users).map(lambda pair: table(*pair))
        return frame_of(data.spark, tables, _factors_schema("user_id", data.user_type))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as Parquet and JSON, to a folder that does not exist yet."""
        folder = Folder(os.fspath(path), self._data.spark)
        if folder.exists() and folder.names():
            raise InputError(f"{folder} already holds files.\nSave the model to a new folder.")
        save_model(folder, self._model, self._data, record_of(self._config, self.metrics, self.facts))

    @cached_property
    def _scorers(self) -> Scorers:
        """Made once, since making them broadcasts the model."""
        return self._model.scorers(self._data)

    @cached_property
    def _serving(self) -> Serving:
        return Serving.of(self._data, self._config, novelty_weights(self.facts))

    @cached_property
    def _shared(self) -> Broadcast[tuple[Serving, pa.Array]]:
        return self._data.context.broadcast((self._serving, self._data.catalogue.ids))

    @cached_property
    def _factors(self) -> Factors:
        if (factors := self._model.factorisation(self._data)) is None:
            raise InputError(
                f"A model of kind {self._config.model.kind} has no factors.\n"
                "Use similar_items(), or the kind hybrid, bpr, bpr-dist or als."
            )
        return factors

    def _request(self, placement: str | None, size: int | None = None) -> Request:
        if placement is not None and placement not in self._config.placements:
            known = ", ".join(self._config.placements) or "none"
            raise InputError(f"The model has no placement {placement!r} (it has: {known}).\nAdd it to the settings.")
        table = RECOMMENDATIONS if placement is None else table_of(f"placements.{placement}")
        return Request(self._shared, self._config.model.kind, table, _checked(size))

    def _lists_schema(self, user_type: DataType) -> StructType:
        _, *others = self._serving.schema(self._data)
        return StructType([*StructType().add("user_id", user_type), *others])

    def _column(self, frame: DataFrame, role: str, name: str) -> str:
        """The frame's column of user or item ids, which is named as in the log or as in the lists."""
        key = role.removesuffix("_id")
        names = [getattr(self._config.interactions, key), role]
        return column_named(names, frame.columns, f"`{name}`", f"interactions.{key}")

    def _keyed(self, frame: DataFrame, role: str, name: str) -> DataFrame:
        """The frame, with one of its id columns also as text. pandas makes 7 into 7.0 if the column has a null."""
        column = self._column(frame, role, name)
        ids = F.col(quoted(column))
        text = ids.cast("string")
        if isinstance(frame.schema[column].dataType, FractionalType):
            text = F.when(ids % 1 == 0, ids.cast("decimal(38, 0)").cast("string")).otherwise(text)
        return frame.withColumn(_KEYS[role], text)


def _checked(size: int | None) -> int | None:
    if size is not None and not (isinstance(size, int | np.integer) and 1 <= size <= MAX_LIST_SIZE):
        raise InputError(
            f"The list size is {size!r}: it should be a whole number from 1 to {MAX_LIST_SIZE:,}.\n"
            "To name users, write recommend(users=[...])."
        )
    return size and int(size)


def _as_text(users: Any) -> pa.Array:
    """The distinct ids among one or several, spelled as the histories spell them."""
    given = [users] if isinstance(users, str) or not isinstance(users, Iterable) else users
    whole = (int(each) if isinstance(each, float | np.floating) and each % 1 == 0 else each for each in given)
    return pa.array(dict.fromkeys(str(each) for each in whole if not pd.isna(each)).keys(), pa.string())


def _factors_schema(name: str, id_type: DataType) -> StructType:
    return StructType().add(name, id_type).add("factors", ArrayType(FloatType()))
