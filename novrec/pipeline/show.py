"""One user's history and published list, read from the run's folder alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from novrec.errors import InputError
from novrec.runs.folders import Run
from novrec.storage import Folder


@dataclass(frozen=True)
class Listed:
    item_id: str
    score: float
    source: str
    because: list[str]


@dataclass(frozen=True)
class Shown:
    likes: dict[str, float]  # each one's count. The latest come first, or the strongest where there are no times
    timed: bool
    listed: list[Listed]
    titles: dict[str, str | None]


def show(run: Run, user_id: str) -> Shown:
    history = _rows(run.folder / "model/histories", "user_id", [user_id])
    if not history:
        raise InputError(f"Run {run.id} has no user {user_id!r}.\nGive the id exactly as the interactions spell it.")
    rows = sorted(_rows(run.folder / "recommendations", "user_id", [user_id]), key=lambda row: row["rank"])
    listed = [
        Listed(str(row["item_id"]), row["score"], row["source"], [*map(str, row["because"] or ())]) for row in rows
    ]
    named = {*history[0]["likes"], *(item for entry in listed for item in (entry.item_id, *entry.because))}
    items = _rows(run.folder / "model/items.parquet", "item_id", named)
    timed = bool(run.manifest["config"]["interactions"]["time"])
    likes = _in_order(history[0], listed, timed)
    return Shown(likes, timed, listed, {item["item_id"]: item["title"] for item in items})


def _in_order(history: dict[str, Any], listed: list[Listed], timed: bool) -> dict[str, float]:
    """The strongest likes are the most repeated, then those behind most of the list, then the best known."""
    counts = history.get("counts") or [1] * len(history["likes"])  # format version 1 has none
    likes = list(zip(history["likes"], counts, strict=True))[::-1]
    reasons = Counter(item for entry in listed for item in entry.because)
    return dict(likes if timed else sorted(likes, key=lambda like: (-like[1], -reasons[like[0]])))


def _rows(table: Folder, column: str, ids: Collection[str]) -> list[dict[str, Any]]:
    """The rows that have one of the ids, which are given as text. The filter goes to the reader."""
    if table.spark and not table.is_local:
        frame = table.spark.read.parquet(table.pattern)
        return [row.asDict() for row in frame.where(frame[column].cast("string").isin(*ids)).collect()]
    dataset = ds.dataset(table.path, format="parquet")
    values = pa.array(list(ids), pa.string()).cast(dataset.schema.field(column).type)
    # Only a comparison lets Parquet's statistics rule out row groups in every version of Arrow.
    wanted = ds.field(column) == values[0] if len(values) == 1 else ds.field(column).isin(values)
    return dataset.to_table(filter=wanted).to_pylist()
