"""The one saved form of a model: a run's `model/` folder, and what `Recommender.save` writes.

| model.json    | the settings, metrics and facts, and which validation likes `validated/` has not learned |
| files.json    | the size and checksum of each file below, as it was written                             |
| items.parquet | the catalogue's ids, in the order of the model's arrays                                 |
| final/        | the model's own files                                                                   |
| validated/    | what a warm start continues from, as it was before the final pass                       |
"""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, TypedDict

import pyarrow as pa

from novrec.config import Config
from novrec.config.model import ModelSettings, ModelTable
from novrec.data.dataset import Dataset
from novrec.errors import InputError
from novrec.inputs import check_ids_match
from novrec.manifest import Means
from novrec.models.base import Model, State, model_class
from novrec.runs.folders import CURRENT, FORMAT_VERSION, MANIFEST, Output, Run, read_record
from novrec.runs.inventory import check_inventory, inventory
from novrec.storage import Folder
from novrec.training.protocol import Trained

RECORD, FILES = "model.json", "files.json"
PARTS = ["items.parquet", "final", "validated"]
_VERSION_1_RECORD = "recommender.json"

# What says how to understand the data, and nothing of where it came from, which may hold secrets.
_KEPT_KEYS: dict[str, Any] = {
    "seed": True,
    "model": True,
    "novelty": True,
    "validation": True,
    "lists": {"size", "exclude_seen", "only_seen", "cap", "boost", "new_items"},
    "items": {"id", "genres", "title", "separator", "features", "max_unusable"},
    "users": {"id", "segments"},
    "interactions": {
        *("user", "item", "rating", "min_rating", "time", "time_format", "window_days"),
        *("event", "goal", "count", "basket", "decimal", "max_unusable"),
    },
}


class Record(TypedDict):
    format_version: int
    settings: dict[str, Any]  # the tables of a config, without paths
    metrics: Means
    facts: dict[str, Any]
    holdout: dict[str, Any] | None  # of `validated/`


@dataclass(frozen=True)
class SavedModel:
    folder: Folder
    record: Record
    final: Folder

    @classmethod
    def at(cls, folder: Folder) -> SavedModel:
        """From an output folder (its published run), a run's folder, or a saved model's."""
        if folder.exists(CURRENT):
            return cls.of(Output(folder.uri, folder.spark).require_published())
        if folder.exists(MANIFEST):
            manifest: Any = read_record(folder, MANIFEST)
            if manifest["command"] == "recommend":
                return cls.at(Folder(f"{folder.uri.rpartition('/')[0]}/{manifest['model_run']}", folder.spark))
            if folder.exists("model"):
                return cls._in_run(folder, manifest)
        elif folder.exists(RECORD):
            return cls(folder, read_record(folder, RECORD), folder / "final")
        elif folder.exists(_VERSION_1_RECORD):
            return cls(folder, _upgraded(read_record(folder, _VERSION_1_RECORD), "settings"), folder)
        raise InputError(
            f"{folder} holds no model.\nGive an output folder with a published run, a run's folder, or a folder that "
            "`Recommender.save` wrote."
        )

    @classmethod
    def of(cls, run: Run) -> SavedModel:
        """The model that a run's lists came from, which for `recommend` is in another run's folder."""
        return cls.at(run.folder)

    @classmethod
    def _in_run(cls, folder: Folder, manifest: dict[str, Any]) -> SavedModel:
        model = folder / "model"
        if manifest["format_version"] == 1:  # the manifest was the only record
            return cls(model, _upgraded(manifest, "config"), model / "final")
        return cls.at(model)

    @property
    def settings(self) -> ModelSettings:
        return self.table.settings()

    @property
    def table(self) -> ModelTable:
        return ModelTable.model_validate(self.record["settings"]["model"])

    @property
    def item_ids(self) -> pa.Array:
        return self.folder.read_table("items.parquet", ["item_id"])["item_id"].combine_chunks()

    def check_files(self, parts: list[str] = PARTS) -> None:
        """Raise `InputError` if a file is not as it was written. Version 1 kept no list of them."""
        if self.folder.exists(FILES):
            check_inventory(self.folder, parts, read_record(self.folder, FILES)["files"])

    def load(self, data: Dataset) -> Model:
        """The finished model on today's users and items. Their ids must be spelled as its own were."""
        self.check_files(["items.parquet", "final"])
        check_ids_match("today's catalogue", data.catalogue.ids, f"the model in {self.folder}", self.item_ids)
        renumbering = data.catalogue.renumbering(self.item_ids)
        return model_class(self.settings.kind).load(self.final, data, self.settings, renumbering)

    def load_validated(self, validation: Dataset, settings: ModelSettings) -> State:
        kind, renumbering = model_class(settings.kind), validation.catalogue.renumbering(self.item_ids)
        return kind.warm_state_class().load_to_continue(self.folder / "validated", validation, settings, renumbering)


def save_model(folder: Folder, model: Model, data: Dataset, record: Record) -> None:
    """The record goes last, so a folder that has one is whole."""
    model.save(folder / "final", data)
    folder.write_table("items.parquet", data.catalogue.table)
    folder.write_json(FILES, {"format_version": FORMAT_VERSION, "files": inventory(folder, PARTS)})
    folder.write_json(RECORD, record)


def save_trained(folder: Folder, trained: Trained, data: Dataset, config: Config) -> None:
    """The model, and the state that tomorrow can start warm from."""
    record = record_of(config, trained.metrics.means, trained.facts)
    if trained.model.warm_start_keys is not None:
        trained.validated.warm_state.save(folder / "validated", trained.validation)
        record["holdout"] = asdict(trained.validation.holdout) if trained.validation.holdout else None
    save_model(folder, trained.model, data, record)


def record_of(config: Config, metrics: Means, facts: dict[str, Any]) -> Record:
    return _record(config.model_dump(mode="json"), metrics, facts)


def _record(tables: dict[str, Any], metrics: Means, facts: dict[str, Any]) -> Record:
    settings = _kept(tables)
    return {"format_version": FORMAT_VERSION, "settings": settings, "metrics": metrics, "facts": facts, "holdout": None}


def _kept(tables: dict[str, Any]) -> dict[str, Any]:
    def kept(value: Any, keys: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: each for key, each in value.items() if each is not None and (keys is True or key in keys)}

    def is_unrestricted(table: dict[str, Any]) -> bool:
        return not (table["allow"] or table["deny"])

    # A list is left out sooner than be served without its own allow or deny list, whose origin is not kept.
    placements = {name: table for name, table in tables.get("placements", {}).items() if is_unrestricted(table)}
    arms = tables.get("arms", {}) if all(map(is_unrestricted, tables.get("arms", {}).values())) else {}
    settings = {name: kept(tables[name], keys) for name, keys in _KEPT_KEYS.items() if tables.get(name) is not None}
    return settings | {name: each for name, each in (("placements", placements), ("arms", arms)) if each}


def _upgraded(record: Any, settings_key: str) -> Record:
    """From version 1's recommender.json, or its manifest. Its validation likes were others, so it cannot start warm."""
    return _record(record[settings_key], record.get("metrics", {}), record.get("facts", {}))
