"""The one way in: from an input's path, table or query to its rows."""

from collections.abc import Mapping
from datetime import date
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from novrec.config import Config
from novrec.config.inputs import Input
from novrec.config.secrets import redacted
from novrec.inputs.columnar import columnar_source
from novrec.inputs.files import files_at
from novrec.inputs.interactions import OPTIONAL
from novrec.inputs.names import folded
from novrec.inputs.problems import reading
from novrec.inputs.query import queried, words_of
from novrec.inputs.source import Source
from novrec.inputs.text_files import text_source

SQL_WORDS = ("", "all", "and", "as", "from", "in", "not", "null", "on", "or", "select", "source", "true", "false")


class Opener:
    """Opens each input once, so that its list of files is fixed from then on. `frames` stand in for inputs, by name."""

    def __init__(self, spark: SparkSession, config: Config, day: date, frames: Mapping[str, DataFrame]) -> None:
        self.spark, self.config, self.day, self.frames = spark, config, day, frames
        self.files: list[dict[str, Any]] = []
        self._opened: dict[str, Source] = {}
        log, users, items = config.interactions, config.users, config.items
        # An input that has no key for its id columns may spell them as any of these does.
        self.user_names = [name for name in (log.user, users and users.id, "user_id") if name]
        self.item_names = [name for name in (log.item, items and items.id, "item_id") if name]

    def open(self, name: str, settings: Input) -> Source:
        if name not in self._opened:
            texts = {key: getattr(settings, key) for key in ("path", "table", "query")}
            dated = {key: text.replace("{date}", self.day.isoformat()) for key, text in texts.items() if text}
            settings = settings.model_copy(update=dated)
            stored = redacted(settings.path or settings.table or "")
            label = f"{name}.query" + f" over {stored}" * bool(stored) if settings.query else stored
            with reading(label, planning=True):
                own = self._stored(name, stored, settings)
                self._opened[name] = own if own and not settings.query else self._queried(name, label, settings, own)
        return self._opened[name]

    def _stored(self, name: str, label: str, settings: Input) -> Source | None:
        if settings.table:
            return Source.of(label, self.frames[name] if name in self.frames else self.spark.table(settings.table))
        if not settings.path:
            return None
        files, form = files_at(name, settings, self.spark)
        self.files += [{"input": name, **file.record()} for file in files]
        if form in ("csv", "json"):
            return text_source(name, label, settings, files, form, self._expected)
        if form in ("parquet", "orc", "avro"):
            return columnar_source(label, files, form, self.spark, for_driver=name == "items" and not settings.query)
        return Source.of(label, self.spark.read.format(form).load(settings.path))  # a table format knows its own files

    def _queried(self, name: str, label: str, settings: Input, own: Source | None) -> Source:
        views, words = {"source": (own, settings.decimal)} if own else {}, words_of(settings.query)
        for other, its in self.config.sources.items():
            if name == f"sources.{other}":
                break  # a source sees those above it, so there can be no cycle
            if other.lower() in words:
                views[other] = self.open(f"sources.{other}", its), its.decimal
        texts = [*self.user_names, *self.item_names, self.config.interactions.basket or ""]
        if items := self.config.items:
            texts += [items.title or "", items.genres or "", *items.features]
        return queried(label, settings.query or "", views, set(map(folded, texts)), self.spark)

    @cached_property
    def _expected(self) -> set[str]:
        """Every name that the config may be giving a column. The line of a file that has most of them is its header."""
        config = self.config
        names = [*self.user_names, *self.item_names, *(config.items.features if config.items else ())]
        for settings in config.inputs.values():
            names += [getattr(settings, key, None) or "" for key in ("item", "title", "genres", *OPTIONAL)]
            names += [word for word in words_of(settings.query) if not word.isdecimal()]
        return {folded(name) for name in names} - {*map(folded, config.sources), *SQL_WORDS}
