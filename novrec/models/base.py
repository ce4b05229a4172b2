"""What every model does. A model only scores; `novrec.ranking` makes the lists."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

from pyspark import RDD
from scipy import sparse

from novrec.config.model import ModelSettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.ranking.scores import Scorer

if TYPE_CHECKING:
    from novrec.storage import Folder


class Model(ABC):
    """A trained model. It lives on the driver, and broadcasts what the executors need."""

    settings: ModelSettings

    @classmethod
    @abstractmethod
    def fit(cls, data: Dataset, settings: ModelSettings, seed: int, start: Self | None = None) -> Self:
        """Learn from `data`'s likes. The held-out likes of `validation.tuning_users` may guide choices.

        `start` is an earlier state to continue from, already loaded onto this data's ids.
        """

    @abstractmethod
    def finish(self, data: Dataset) -> Self:
        """The model after learning from all of `data`, the same users and items with nothing hidden.

        Choices that were made on validation rows stay as they are. This model is left as it was.
        """

    @abstractmethod
    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        """Each block with its scorer. Map over the result; a scorer is a closure and is never cached or shuffled."""

    @abstractmethod
    def similar(self, data: Dataset, count: int) -> sparse.csr_array:
        """Items by items: each item's `count` most similar other items, at most, with their scores."""

    @abstractmethod
    def save(self, folder: Folder, data: Dataset) -> None:
        """Write the model as Parquet and JSON. Items may be stored by position; the caller stores their ids."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Folder, data: Dataset, settings: ModelSettings, renumbering: sparse.csr_array) -> Self:
        """A saved model, moved onto `data`'s users and items. `renumbering` is today's items by the saved ones."""

    @property
    def facts(self) -> dict[str, Any]:
        """What training chose or found, for the manifest and the report. `curve` lists {epoch, loss, ndcg}."""
        return {}
