"""The hybrid's BPR. It learns only the most liked items, so that its cost does not grow with the catalogue.

The sizes here were chosen on validation likes of public logs. With times the blend leans on BPR less, and with a clock
very little, so it gained nothing there from more.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from pyspark import RDD
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.data.dataset import Dataset
from novrec.models.base import Memory, State
from novrec.models.bpr.model import Bpr
from novrec.models.bpr.plan import FACTORS
from novrec.models.factors import Factors, factors_memory
from novrec.models.hybrid.settings import HybridSettings
from novrec.ranking.dense import SharedRows
from novrec.storage import Folder

REGULARIZATION = 0.04
SAMPLES = 32_000_000  # over all epochs. A large log's item factors settle in fewer of them
FEWEST_EPOCHS = 10
BRIEF_EPOCHS = 5  # where the factors only help to pick a few candidates
WARM_SHARE = 0.6  # of a cold start's epochs
ITEMS_FILE = "items.parquet"


@dataclass(frozen=True)
class Effort:
    items: int
    factors: int
    epochs: int

    @classmethod
    def of(cls, data: Dataset) -> Effort:
        epochs = int(np.clip(SAMPLES / data.counts.likes, FEWEST_EPOCHS, 25 if data.timed else 48))
        return cls(16_384, FACTORS // 2, epochs) if data.has_clock else cls(65_536, FACTORS, epochs)


@dataclass(frozen=True)
class Tastes(State[HybridSettings]):
    bpr: Bpr  # on a catalogue of only `items`
    items: Ints  # ascending

    @classmethod
    def memory(cls, data: Dataset, settings: HybridSettings) -> Memory:
        effort = Effort.of(data)
        return factors_memory(min(effort.items, len(data.catalogue)), settings.factors or effort.factors)

    @classmethod
    def fit(cls, data: Dataset, settings: HybridSettings, seed: int, start: Tastes | None, briefly: bool) -> Tastes:
        effort, items = Effort.of(data), most_liked(data)
        usual = {
            "epochs": BRIEF_EPOCHS if briefly else math.ceil(effort.epochs * (WARM_SHARE if start else 1)),
            "factors": start.bpr.setup.factors if start else effort.factors,
            "regularization": REGULARIZATION,
        }
        filled = settings.model_copy(update={key: usual[key] for key in usual if getattr(settings, key) is None})
        return cls(Bpr.fit(data.likes_of(items), filled, seed, start._moved(items, data) if start else None), items)

    def finish(self, data: Dataset) -> Tastes:
        items = most_liked(data)
        return Tastes(self._moved(items, data).finish(data.likes_of(items)), items)

    @cached_property
    def cached_users(self) -> RDD[Floats]:
        """The users' factors, after a job that caches them. A task that reads them then needs no second worker."""
        self.bpr.factors.users.count()
        return self.bpr.factors.users

    def item_factors(self, item_likes: Ints | Floats) -> SharedRows:
        """For the whole catalogue. An item that was not learned gets those of the mean like."""
        learned, likes = self.bpr.factors.items, item_likes[self.items]
        typical = likes @ learned / max(likes.sum(), 1)
        rows = np.full(len(item_likes), len(learned), np.int32)
        rows[self.items] = np.where(likes > 0, np.arange(len(learned)), len(learned))
        return SharedRows(np.vstack([learned, typical], dtype=np.float32), rows)

    def factorisation(self, data: Dataset) -> Factors:
        return Factors(self.bpr.factors.users, self.item_factors(data.counts.item_likes)[:])

    def save(self, folder: Folder, data: Dataset) -> None:
        self.bpr.save(folder, data.likes_of(self.items))
        folder.write_table(ITEMS_FILE, pa.table({"item": self.items}))

    @classmethod
    def load(cls, folder: Folder, data: Dataset, settings: HybridSettings, renumbering: sparse.csr_array) -> Self:
        items, renumbering = _saved_items(folder, renumbering)
        return cls(Bpr.load(folder, data.likes_of(items), settings, renumbering), items)

    @classmethod
    def load_to_continue(
        cls, folder: Folder, data: Dataset, settings: HybridSettings, renumbering: sparse.csr_array
    ) -> Self:
        items, renumbering = _saved_items(folder, renumbering)
        return cls(Bpr.load_to_continue(folder, data.likes_of(items), settings, renumbering), items)

    def _moved(self, items: Ints, data: Dataset) -> Bpr:
        """The same factors for other items. One that has only now joined the most liked starts from zeros."""
        size, factors = len(data.catalogue), self.bpr.factors
        moved = _rows_at(items, size) @ _rows_at(self.items, size).T @ factors.items
        return replace(self.bpr, factors=replace(factors, items=moved))


def most_liked(data: Dataset) -> Ints:
    """In ascending order. Among equals, the hashes of their ids decide."""
    likes, most = data.counts.item_likes, Effort.of(data).items
    liked = np.flatnonzero(likes)
    if len(liked) <= most:
        return liked
    return np.sort(liked[np.lexsort((data.catalogue.keys[liked], -likes[liked]))[:most]])


def _saved_items(folder: Folder, renumbering: sparse.csr_array) -> tuple[Ints, sparse.csr_array]:
    """Today's items that have saved factors, and those by the saved rows. Format version 1 has a row for every item."""
    if folder.exists(ITEMS_FILE):
        saved = folder.read_table(ITEMS_FILE)["item"].to_numpy()
        renumbering = renumbering @ _rows_at(saved, renumbering.shape[1]).T
    is_learned = renumbering.sum(axis=1)
    items = np.union1d(np.flatnonzero(is_learned), is_learned.argmax())  # never none
    return items, renumbering[items]


def _rows_at(items: Ints, size: int) -> sparse.csr_array:
    """A matrix that picks the rows of some items."""
    return sparse.csr_array((np.ones(len(items), np.float32), items, np.arange(len(items) + 1)), (len(items), size))
