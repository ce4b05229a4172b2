"""What every model does, and what it says about itself. `novrec.ranking` makes the lists."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from pyspark import RDD
from scipy import sparse

from novrec.config import Config
from novrec.config.model import KINDS, ModelSettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.ranking.scores import Scorer
from novrec.ranking.similar import Related

if TYPE_CHECKING:
    from novrec.models.factors import Factors
    from novrec.storage import Folder

Settings = TypeVar("Settings", bound=ModelSettings)


@dataclass(frozen=True)
class Range:
    """The values of one setting that `tune` tries. They are whole numbers if both ends are."""

    low: float
    high: float
    log: bool = False
    step: int = 1  # between whole numbers


@dataclass(frozen=True)
class Memory:
    """A trained model's size, in bytes."""

    shared: int = 0  # what the driver and every task hold
    per_user: int = 0  # what stays with each user's block
    largest_result: int = 0  # that one Spark job returns to the driver

    def __add__(self, other: Memory) -> Memory:
        largest = max(self.largest_result, other.largest_result)
        return Memory(self.shared + other.shared, self.per_user + other.per_user, largest)


class State(ABC, Generic[Settings]):
    """Something learned, which can be stored."""

    @abstractmethod
    def save(self, folder: Folder, data: Dataset) -> None:
        """Write the model as Parquet and JSON. Items may be stored by position; the caller stores their ids."""

    @classmethod
    @abstractmethod
    def load(cls, folder: Folder, data: Dataset, settings: Settings, renumbering: sparse.csr_array) -> Self:
        """A saved model, moved onto `data`'s users and items. `renumbering` is today's items by the saved ones."""

    @classmethod
    def load_to_continue(cls, folder: Folder, data: Dataset, settings: Settings, renumbering: sparse.csr_array) -> Self:
        """`load` for a warm start, which may leave out whatever its training will make up for."""
        return cls.load(folder, data, settings, renumbering)

    def reason_to_start_cold(self, data: Dataset) -> str | None:
        """Why tonight's training on `data` should not continue from this state, though its settings agree."""
        return None


class Model(State[Settings]):
    """A trained model. It lives on the driver, and broadcasts what the executors need."""

    settings: Settings

    # The keys of its settings that `fit`'s `start` must share with it. None if it never continues from one.
    warm_start_keys: ClassVar[tuple[str, ...] | None] = None

    @classmethod
    @abstractmethod
    def search_space(cls, config: Config) -> dict[str, Range]:
        """The settings that `tune` may search, of those that the config's inputs give a meaning."""

    @classmethod
    @abstractmethod
    def memory(cls, data: Dataset, settings: Settings) -> Memory:
        """An estimate, made before training."""

    @classmethod
    @abstractmethod
    def fit(cls, data: Dataset, settings: Settings, seed: int, start: Any = None) -> Self:
        """Learn from `data`'s events. The held-out likes of `validation.fitting_users` may guide choices.

        `start` is an earlier `warm_state` to continue from, already loaded onto this data's ids.
        """

    @abstractmethod
    def finish(self, data: Dataset) -> Self:
        """The model after learning from all of `data`: the same users and items, with nothing held out.

        Choices that were made on validation likes stay as they are. This model is left as it was.
        """

    def with_final_choices(self) -> Self:
        """This model with what `finish` will take from the reporting users, so its accuracy cannot be measured."""
        return self

    @classmethod
    def fit_and_finish(cls, validation: Dataset, data: Dataset, recipes: Sequence[tuple[Settings, int]]) -> list[Self]:
        """A finished model for each pair of settings and seed. Override it only with a quicker way to the same ones."""
        return [cls.fit(validation, settings, seed).finish(data) for settings, seed in recipes]

    @abstractmethod
    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        """Each block with its scorer. Map over the result; a scorer is a closure and is never cached or shuffled."""

    @abstractmethod
    def similar(self, data: Dataset, count: int) -> Related:
        """Items by items: each item's `count` most similar other items, at most, with their scores."""

    def factorisation(self, data: Dataset) -> Factors | None:
        """The factors of `data`'s users and items, if the model has any."""
        return None

    @property
    def warm_state(self) -> State[Settings]:
        """What a later `fit` can start from: all of this model, or the part that continues."""
        return self

    @classmethod
    def warm_state_class(cls) -> type[State[Settings]]:
        return cls

    @property
    def facts(self) -> dict[str, Any]:
        """What training chose or found, for the manifest and the report. `curve` lists {epoch, loss, ndcg}."""
        return {}


class ModelWithoutChoices(Model[Settings]):
    """A model that takes nothing from validation likes, so that finishing it is fitting it again."""

    seed: int = 0

    def finish(self, data: Dataset) -> Self:
        return self.fit(data, self.settings, self.seed)

    @classmethod
    def fit_and_finish(cls, validation: Dataset, data: Dataset, recipes: Sequence[tuple[Settings, int]]) -> list[Self]:
        return [cls.fit(data, settings, seed) for settings, seed in recipes]


def model_class(kind: str) -> type[Model[Any]]:
    return KINDS[kind].model_class
