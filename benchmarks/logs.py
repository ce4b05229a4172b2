"""Generated ratings logs. The default has the shape of MovieLens 20M; no user, item or rating in it is real.

Items fall into niches, each within a genre. A user follows three niches, and otherwise takes what is famous.
"""

from __future__ import annotations

import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.jobs import Job

DATA = Path("data/benchmarks")
GENRES, NICHES, WORDS = 20, 80, 30_000
ROWS_A_FILE = 2_500_000
START, CUT, END = 1_000_000_000, 1_392_000_000, 1_400_000_000  # the likes from the cut on are the test


@dataclass(frozen=True)
class Log:
    name: str
    users: int = 138_000
    items: int = 27_000
    rows_a_user: int = 206  # before repeats are removed
    skew: float = 2.0  # of item fame
    liked_share: float = 0.132
    uuids: bool = False
    words: int = 0  # in each item's description
    seed: int = 8

    @property
    def folder(self) -> Path:
        return DATA / self.name

    def written(self, with_csv: bool = False) -> Path:
        """The folder with `items.parquet`, `test.parquet`, and the ratings in `parquet/` and, if asked, `csv/`."""
        done = self.folder / ("csv.done" if with_csv else "parquet.done")
        if not done.exists() or done.read_text() != repr(self):
            self._write(with_csv)
            for mark in {done, self.folder / "parquet.done"}:
                mark.write_text(repr(self))
        return self.folder

    def job(self, ratings: str = "parquet", timed: bool = False) -> Job:
        folder = self.written(with_csv=ratings == "csv").resolve()
        interactions = {"path": str(folder / ratings), "rating": "rating", "min_rating": 5}
        items = {"path": str(folder / "items.parquet"), "genres": "genres", "title": "title"}
        tables = {
            "interactions": interactions | ({"time": "timestamp"} if timed else {}),
            "items": items | ({"features": {"description": "text"}} if self.words else {}),
        }
        return Job(tables, folder / "test.parquet")

    def _write(self, with_csv: bool) -> None:
        rng = np.random.default_rng(self.seed)
        for name in ("parquet", "csv"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        niches = np.sort(np.concatenate([np.arange(NICHES), rng.integers(NICHES, size=self.items - NICHES)]))
        fame = (rng.permutation(self.items) + self.items / 150) ** -self.skew
        user_ids, item_ids = self._ids(self.users, rng), self._ids(self.items, rng)
        parquet.write_table(self._items(item_ids, niches, rng), self.folder / "items.parquet")
        tests, users_a_file = [], max(1, ROWS_A_FILE // self.rows_a_user)
        for part, first in enumerate(range(0, self.users, users_a_file)):
            users, items, liked = self._events(min(users_a_file, self.users - first), niches, fame, rng)
            rows = pa.table(
                {
                    "user_id": user_ids.take(first + users),
                    "item_id": item_ids.take(items),
                    "rating": np.where(liked, 10, rng.integers(1, 10, len(users))) / 2,
                    "timestamp": rng.integers(START, END, len(users)),
                }
            )
            later = rows["timestamp"].to_numpy() >= CUT
            tests.append(rows.filter(later & liked).select(["user_id", "item_id"]))
            parquet.write_table(rows.filter(~later), self.folder / f"parquet/{part:04}.parquet")
            if with_csv:
                csv.write_csv(rows.filter(~later), self.folder / f"csv/{part:04}.csv")
        parquet.write_table(pa.concat_tables(tests), self.folder / "test.parquet")

    def _ids(self, count: int, rng: np.random.Generator) -> pa.Array:
        if self.uuids:
            return pa.array([str(uuid.UUID(bytes=rng.bytes(16), version=4)) for _ in range(count)])
        return pa.array(rng.permutation(count) + 1)

    def _items(self, ids: pa.Array, niches: np.ndarray, rng: np.random.Generator) -> pa.Table:
        commonness = 1 / np.arange(2, GENRES + 2)
        commonness /= commonness.sum()
        has_genre = rng.random((self.items, GENRES)) < commonness
        has_genre[np.arange(self.items), rng.choice(GENRES, NICHES, p=commonness)[niches]] = True
        mixes, mix_of = np.unique(has_genre @ (1 << np.arange(GENRES)), return_inverse=True)
        spelled = ["|".join(f"genre {genre}" for genre in range(GENRES) if mix >> genre & 1) for mix in mixes.tolist()]
        genres = pa.array(spelled).take(mix_of)
        columns = {"item_id": ids, "title": [f"Item {item}" for item in range(self.items)], "genres": genres}
        if self.words:
            common = rng.zipf(1.2, (self.items, self.words))
            words = (common + (rng.random(common.shape) < 0.2) * niches[:, None] * 100) % WORDS
            columns["description"] = [" ".join(f"w{word}" for word in row) for row in words]
        return pa.table(columns)

    def _events(
        self, count: int, niches: np.ndarray, fame: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """User, item and whether it is liked, once for each pair."""
        activity = np.minimum(0.13 + 0.87 * rng.lognormal(-0.72, 1.2, count), 60) * self.rows_a_user
        users = np.repeat(np.arange(count), np.ceil(activity).astype(int))
        liked = rng.random(len(users)) < self.liked_share
        in_niche = rng.random(len(users)) < np.where(liked, 0.75, 0.03)
        cumulative = np.cumsum(fame)
        edges = np.concatenate([[0], cumulative])[np.searchsorted(niches, np.arange(NICHES + 1))]
        following = rng.choice(NICHES, (count, 3), p=np.diff(edges) / edges[-1])
        followed = following[users, rng.choice(3, len(users), p=[0.6, 0.25, 0.15])]
        low, high = np.where(in_niche, edges[followed], 0), np.where(in_niche, edges[followed + 1], edges[-1])
        items = np.minimum(np.searchsorted(cumulative, rng.uniform(low, high)), self.items - 1)
        events = np.sort((users * self.items + items) * 2 + ~liked)
        events = events[np.diff(events // 2, prepend=-1) > 0]
        return events // 2 // self.items, events // 2 % self.items, events % 2 == 0


LOGS = {
    log.name: log
    for log in (
        Log("20m"),
        Log("2m", users=13_800),
        Log("80m", users=552_000),
        Log("200m", users=1_380_000),
        Log("small", users=3000, items=2000, rows_a_user=60, words=20, seed=11),
        Log("long-histories", users=2000, items=50_000, rows_a_user=4000, skew=1.0, seed=12),
        *(
            Log(f"{name}-items", users=100_000, items=items, rows_a_user=30, skew=1.0, liked_share=1.0, seed=13)
            for name, items in {"25k": 25_000, "1m": 10**6, "10m": 10**7}.items()
        ),
        Log("uuids", users=50_000, items=10_000, rows_a_user=100, uuids=True, seed=14),
        Log("long-texts", users=20_000, items=10_000, rows_a_user=80, words=1000, seed=15),
    )
}
