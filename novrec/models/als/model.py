"""MLlib's implicit ALS (Hu, Koren and Volinsky, 2008): the rival that most Spark teams run today."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pyspark import RDD, SparkContext
from pyspark.ml.recommendation import ALS
from pyspark.sql.types import FloatType, IntegerType, StructType
from scipy import sparse

from novrec.arrays import Floats, Ints
from novrec.config import Config
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.events import Likes
from novrec.data.exchange import chunks_of, frame_of, is_local_mode
from novrec.errors import InputError
from novrec.models.als.settings import AlsSettings
from novrec.models.base import Memory, ModelWithoutChoices, Range
from novrec.models.factors import Factors, factors_memory, load_items, save_items
from novrec.progress import step
from novrec.ranking.dense import FactorScorer
from novrec.ranking.scores import Scorer, Scores
from novrec.ranking.similar import Related, similar_by_cosine
from novrec.storage import Folder

EPOCHS_WITHOUT_CHECKPOINTS = 10  # MLlib's default. At 20, its lineage has overflowed the stack of a cold JVM

_LIKES = StructType().add("user", IntegerType()).add("item", IntegerType()).add("rating", FloatType())


@dataclass(frozen=True)
class Als(ModelWithoutChoices[AlsSettings]):
    """Only the item factors are kept. MLlib's last step solves each user from them, and scoring repeats that step."""

    settings: AlsSettings
    item_factors: Floats
    seed: int = 0

    @classmethod
    def search_space(cls, config: Config) -> dict[str, Range]:
        return {
            "factors": Range(16, 128, step=16),
            "regularization": Range(0.03, 30.0, log=True),
            "alpha": Range(1.0, 300.0, log=True),
        }

    @classmethod
    def memory(cls, data: Dataset, settings: AlsSettings) -> Memory:
        return factors_memory(len(data.catalogue), settings.factors)

    @classmethod
    def fit(cls, data: Dataset, settings: AlsSettings, seed: int, start: Self | None = None) -> Self:
        """MLlib cannot continue from an earlier state, so `start` goes unused."""
        blocks = data.blocks.getNumPartitions()
        als = ALS(
            rank=settings.factors,
            maxIter=settings.epochs,
            regParam=settings.regularization,
            alpha=settings.alpha,
            implicitPrefs=True,
            numUserBlocks=blocks,
            numItemBlocks=blocks,
            seed=seed,
        )
        item_factors = np.zeros((len(data.catalogue), settings.factors), np.float32)
        with step("Training als"), _checkpoints(data.context, settings.epochs):
            model = als.fit(frame_of(data.spark, data.blocks.map(lambda block: _likes(block, blocks)), _LIKES))
            for chunk in chunks_of(model.itemFactors).toLocalIterator(prefetchPartitions=True):
                factors = chunk["features"].combine_chunks().flatten().to_numpy()
                item_factors[chunk["id"].to_numpy()] = factors.reshape(len(chunk), -1)
        return cls(settings, item_factors, seed)

    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        shared, settings = data.context.broadcast(self.item_factors), self.settings

        def scorer(block: UserBlock) -> Scorer:
            items = shared.value
            gram = _gram(items)
            scores = FactorScorer(np.zeros((len(block), items.shape[1]), np.float32), items, log_odds=False)

            def score(users: Ints) -> Scores:
                histories = block.likes.take(users)
                scores.user_factors[users] = solve_users(
                    histories, items, gram, settings.alpha, settings.regularization
                )
                return scores(users)

            return score

        return data.blocks.map(lambda block: (block, scorer(block)))

    def factorisation(self, data: Dataset) -> Factors:
        shared, settings = data.context.broadcast(self.item_factors), self.settings

        def solved(block: UserBlock) -> Floats:
            items = shared.value
            return solve_users(block.likes, items, _gram(items), settings.alpha, settings.regularization)

        return Factors(data.blocks.map(solved), self.item_factors)

    def similar(self, data: Dataset, count: int) -> Related:
        return similar_by_cosine(self.item_factors, data.counts.item_likes, count)

    def save(self, folder: Folder, data: Dataset) -> None:
        save_items(folder, self.item_factors)
        folder.write_json("als.json", {"seed": self.seed})

    @classmethod
    def load(cls, folder: Folder, data: Dataset, settings: AlsSettings, renumbering: sparse.csr_array) -> Self:
        return cls(settings, load_items(folder, renumbering), folder.read_json("als.json")["seed"])

    @property
    def facts(self) -> dict[str, Any]:
        return self.settings.model_dump(include={"factors", "epochs", "regularization", "alpha"})


def solve_users(histories: Likes, item_factors: Floats, gram: Floats, alpha: float, regularization: float) -> Floats:
    """For a user's n liked items y, each of strength r: (gram + α Σ r·y·yᵀ + n·λ·I) x = Σ (1 + α·r)·y."""
    identity, confidences = np.eye(len(gram)), alpha * strengths_of(histories)
    user_factors = np.empty((len(histories), len(gram)))
    for user in range(len(histories)):
        liked, extra = item_factors[histories[user]], confidences[histories.offsets[user] : histories.offsets[user + 1]]
        ridge = max(len(liked) * regularization, 1e-9)
        user_factors[user] = np.linalg.solve(gram + (liked.T * extra) @ liked + ridge * identity, (1 + extra) @ liked)
    return user_factors


def _gram(item_factors: Floats) -> Floats:
    return item_factors.T.astype(np.float64) @ item_factors


def strengths_of(likes: Likes) -> Floats:
    """What MLlib gets as the rating: log₂(1 + count), which is 1 for a single event (Hu et al., equation 6)."""
    return np.ones(len(likes.items), np.float32) if likes.counts is None else np.log2(1 + likes.counts)


@contextmanager
def _checkpoints(context: SparkContext, epochs: int) -> Iterator[None]:
    """Lend a local session a checkpoint directory if it needs one."""
    if epochs <= EPOCHS_WITHOUT_CHECKPOINTS or context.getCheckpointDir():
        yield
    elif is_local_mode(context):
        with TemporaryDirectory(prefix="novrec-") as folder:
            context.setCheckpointDir(f"file:{folder}")
            try:
                yield
            finally:
                context.setCheckpointDir(None)  # type: ignore[arg-type]
    else:
        raise InputError(
            f"On a cluster, MLlib's ALS needs a checkpoint directory for {epochs} epochs.\n"
            f"Set spark.checkpoint.dir (Spark 4), or set epochs to at most {EPOCHS_WITHOUT_CHECKPOINTS}."
        )


def _likes(block: UserBlock, blocks: int) -> pa.Table:
    """MLlib wants 32-bit ids, and finds a user's block as the id modulo their number."""
    users = block.likes.owners * blocks + block.index
    return pa.table({"user": users, "item": block.likes.items, "rating": strengths_of(block.likes)})
