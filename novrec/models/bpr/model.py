"""BPR, and BPR with distance-constrained sampling (Wasilewski and Hurley, UMAP 2019).

Both minimise Σ -ln σ(p_u·q_i - p_u·q_j) + λ|Θ|² over liked items i and others j. With probability β, `bpr-dist` draws j
among the items within genre distance τ of i, so that it never learns to prefer the familiar to the different.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from pyspark import RDD, StorageLevel
from scipy import sparse

from novrec.arrays import Flags, Floats
from novrec.config import Config
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.models.base import Memory, Model, Range
from novrec.models.bpr.local import train_block
from novrec.models.bpr.negatives import NearItems
from novrec.models.bpr.plan import FACTORS, ColdStart, Penalty, finishing_epochs, plan_of, setup_of
from novrec.models.bpr.rounds import Curve, Rounds, Start
from novrec.models.bpr.settings import BprSettings
from novrec.models.bpr.shard import Setup
from novrec.models.bpr.stopping import train_and_choose
from novrec.models.factors import Factors, factors_memory, load_factors
from novrec.ranking.scores import Scorer
from novrec.ranking.similar import Related, similar_by_cosine
from novrec.storage import Folder

# A warm start shrinks the earlier factors, or the epochs of all nights would add up to an overfit: after ten nights,
# warm starts had up to a tenth less nDCG than cold ones without this, and none less with it.
WARM_SCALE = 0.4
# What a cold start chose holds for this many warm ones, so that one odd night's choice does not last.
MOST_WARM_STARTS = 6
FOLD_IN_EPOCHS = 100
BYTES_TRAINED_TOGETHER = 64 << 20  # of the item factors and one block's user factors. A task holds a few copies


@dataclass(frozen=True)
class Bpr(Model[BprSettings]):
    settings: BprSettings
    setup: Setup
    factors: Factors
    epochs: int  # trained so far tonight
    curve: Curve
    cold_epochs: int  # what the last cold start trained for
    warm_starts: int = 0  # since then
    start: Start | None = None  # what this training began from, if not from random factors
    finishing_epochs: int = 0  # with none, the finish trains again from the start

    warm_start_keys: ClassVar = ("factors", "learning_rate", "regularization", "candidates", "beta", "tau")

    @classmethod
    def search_space(cls, config: Config) -> dict[str, Range]:
        """τ and β buy novelty with accuracy, so `sweep` is for them."""
        return {
            "factors": Range(16, 192, step=16),
            "learning_rate": Range(0.005, 0.1, log=True),
            "regularization": Range(0.002, 0.2, log=True),
            "candidates": Range(2, 32, log=True),
        }

    @classmethod
    def memory(cls, data: Dataset, settings: BprSettings) -> Memory:
        return factors_memory(len(data.catalogue), settings.factors or FACTORS)

    @classmethod
    def fit(cls, data: Dataset, settings: BprSettings, seed: int, start: Self | None = None) -> Self:
        plan = plan_of(data, settings, seed, start._cold_start if start else None)
        origin = Start.of(start.factors, plan.setups[0], WARM_SCALE) if start else None
        if plan.stops_early or len(plan.setups) > 1:
            setup, state, curve = train_and_choose(data, plan, settings.local_epochs, origin)
        else:
            state, curves = Rounds.begin(data, plan.setups, origin).trained_for(plan.epochs, settings.local_epochs)
            [(setup, curve)] = curves.items()
        epochs = settings.epochs or state.epochs
        cold_epochs, warm_starts = (start.cold_epochs, start.warm_starts + 1) if start else (epochs, 0)
        finishing = finishing_epochs(data, settings, epochs)
        return cls(
            settings, setup, state.factors(setup), state.epochs, curve, cold_epochs, warm_starts, origin, finishing
        )

    def finish(self, data: Dataset) -> Self:
        start = Start.of(self.factors, self.setup, epochs=self.epochs) if self.finishing_epochs else self.start
        rounds = Rounds.begin(data, [self.setup], start)
        state, _ = rounds.trained_for(self.finishing_epochs or self.epochs, self.settings.local_epochs)
        return replace(self, factors=state.factors(self.setup), epochs=state.epochs)

    @classmethod
    def fit_and_finish(
        cls, validation: Dataset, data: Dataset, recipes: Sequence[tuple[BprSettings, int]]
    ) -> list[Self]:
        """Recipes that leave nothing to choose train in the same Spark rounds, where their schedules agree."""
        models, schedules = {}, defaultdict(list)
        for number, (settings, seed) in enumerate(recipes):
            if settings.epochs and settings.regularization is not None:
                finishing = finishing_epochs(validation, settings, settings.epochs)
                schedules[settings.epochs, finishing, settings.local_epochs].append(number)
            else:
                models[number] = cls.fit(validation, settings, seed).finish(data)
        for (epochs, finishing, local_epochs), numbers in schedules.items():
            setups = {number: setup_of(*recipes[number]) for number in numbers}
            size = _how_many_fit(data, max(setup.factors for setup in setups.values()))
            for batch in (numbers[first : first + size] for first in range(0, len(numbers), size)):
                together = list(dict.fromkeys(setups[number] for number in batch))
                rounds = Rounds.begin(validation if finishing else data, together)
                state, curves = rounds.trained_for(epochs - finishing, local_epochs)
                if finishing:
                    state, _ = Rounds.begin(data, together, state.as_start()).trained_for(finishing, local_epochs)
                for number in batch:
                    setup = setups[number]
                    models[number] = cls(recipes[number][0], setup, state.factors(setup), epochs, curves[setup], epochs)
        return [models[number] for number in range(len(recipes))]

    def reason_to_start_cold(self, data: Dataset) -> str | None:
        chose = self.settings.epochs is None or self.settings.regularization is None
        if chose and self.warm_starts >= MOST_WARM_STARTS:
            return f"BPR chooses its epochs and regularization anew after {MOST_WARM_STARTS} warm starts"
        return None

    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        return self.factors.scorers(data)

    def factorisation(self, data: Dataset) -> Factors:
        return self.factors

    def similar(self, data: Dataset, count: int) -> Related:
        return similar_by_cosine(self.factors.items, data.counts.item_likes, count)

    def save(self, folder: Folder, data: Dataset) -> None:
        self.factors.save(folder, data)
        history = {"seed": self.setup.seed, "cold_epochs": self.cold_epochs, "warm_starts": self.warm_starts}
        folder.write_json("bpr.json", self.facts | history)

    @classmethod
    def load(cls, folder: Folder, data: Dataset, settings: BprSettings, renumbering: sparse.csr_array) -> Self:
        """Users who are new, or whose likes have changed, are learned against the saved item factors."""
        return cls._loaded(folder, data, settings, renumbering, only_new=False)

    @classmethod
    def load_to_continue(
        cls, folder: Folder, data: Dataset, settings: BprSettings, renumbering: sparse.csr_array
    ) -> Self:
        """Only new users are learned. A night changes so many that learning them would outlast a cold start."""
        return cls._loaded(folder, data, settings, renumbering, only_new=True)

    @classmethod
    def _loaded(
        cls, folder: Folder, data: Dataset, settings: BprSettings, renumbering: sparse.csr_array, only_new: bool
    ) -> Self:
        saved = folder.read_json("bpr.json")
        penalty = Penalty(saved["regularization"], saved["candidates"])
        setup = replace(setup_of(settings, saved["seed"], penalty), factors=saved["factors"])
        blocks, item_factors = load_factors(folder, data, renumbering)
        shared = data.context.broadcast((item_factors, NearItems.of(data.catalogue.genres, setup.tau)))

        def folded_in(block: UserBlock, factors: Floats, stale: Flags) -> Floats:
            users = np.flatnonzero(~factors.any(axis=1) if only_new else stale)
            rng = np.random.default_rng([setup.seed, block.index])
            sgd, likes = replace(setup.sgd, learns_items=False), block.likes.take(users)
            factors[users] = train_block(likes, factors[users], *shared.value, sgd, FOLD_IN_EPOCHS, rng).user_factors
            return factors

        users = blocks.map(lambda each: folded_in(*each)).persist(StorageLevel.MEMORY_AND_DISK)
        users.count()  # now, since the folder may be replaced while the model is in use
        history = saved["epochs"], saved["curve"], saved["cold_epochs"], saved.get("warm_starts", 0)
        return cls(settings, setup, Factors(users, item_factors), *history)

    @property
    def facts(self) -> dict[str, Any]:
        sgd = self.setup.sgd
        return {
            "factors": self.setup.factors,
            "epochs": self.epochs,
            "learning_rate": sgd.learning_rate,
            "regularization": sgd.regularization,
            "candidates": sgd.candidates,
            "curve": self.curve,
        }

    @property
    def _cold_start(self) -> ColdStart:
        return ColdStart(Penalty(self.setup.sgd.regularization, self.setup.sgd.candidates), self.cold_epochs)


def _how_many_fit(data: Dataset, factors: int) -> int:
    rows = len(data.catalogue) + data.counts.users // data.blocks.getNumPartitions()
    return max(1, BYTES_TRAINED_TOGETHER // (4 * factors * rows))
