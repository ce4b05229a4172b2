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
from novrec.config.model import ModelSettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset
from novrec.data.exchange import chunks_of, frame_of, is_local_mode
from novrec.data.rows import Rows
from novrec.errors import InputError
from novrec.models.base import Model
from novrec.models.factors import load_items, save_items
from novrec.progress import step
from novrec.ranking.dense import DenseScores, similar_by_cosine
from novrec.ranking.scores import Scorer, Scores
from novrec.storage import Folder

# The best all-round of ten settings, on validation rows of four public data sets. MLlib's own (10 factors,
# regularization 0.1, alpha 1) were 9% to 93% worse on them, which would make a straw man of the rival.
DEFAULTS = {"factors": 64, "epochs": 10, "regularization": 3.0, "alpha": 40.0}
EPOCHS_WITHOUT_CHECKPOINTS = 10  # MLlib's default. At 20, its lineage has overflowed the stack of a cold JVM

_LIKES = StructType().add("user", IntegerType()).add("item", IntegerType()).add("rating", FloatType())


@dataclass(frozen=True)
class Als(Model):
    """Only the item factors are kept. MLlib's last step solves each user from them, and scoring repeats that step."""

    settings: ModelSettings
    seed: int
    item_factors: Floats

    @classmethod
    def fit(cls, data: Dataset, settings: ModelSettings, seed: int, start: Self | None = None) -> Self:
        """MLlib cannot continue from an earlier state, so `start` goes unused."""
        chosen, blocks = _chosen(settings), data.blocks.getNumPartitions()
        als = ALS(
            rank=chosen["factors"],
            maxIter=chosen["epochs"],
            regParam=chosen["regularization"],
            alpha=chosen["alpha"],
            implicitPrefs=True,
            numUserBlocks=blocks,
            numItemBlocks=blocks,
            seed=seed,
        )
        item_factors = np.zeros((len(data.catalogue), chosen["factors"]), np.float32)
        with step("Training als"), _checkpoints(data.context, chosen["epochs"]):
            model = als.fit(frame_of(data.spark, data.blocks.map(lambda block: _likes(block, blocks)), _LIKES))
            for chunk in chunks_of(model.itemFactors).toLocalIterator(prefetchPartitions=True):
                factors = chunk["features"].combine_chunks().flatten().to_numpy()
                item_factors[chunk["id"].to_numpy()] = factors.reshape(len(chunk), -1)
        return cls(settings, seed, item_factors)

    def finish(self, data: Dataset) -> Self:
        return self.fit(data, self.settings, self.seed)

    def scorers(self, data: Dataset) -> RDD[tuple[UserBlock, Scorer]]:
        shared, chosen = data.context.broadcast(self.item_factors), _chosen(self.settings)

        def scorer(block: UserBlock) -> Scorer:
            items = shared.value
            gram = items.T.astype(np.float64) @ items
            scores = DenseScores(np.zeros((len(block), items.shape[1]), np.float32), items)

            def score(users: Ints) -> Scores:
                histories = block.likes.take(users)
                scores.user_factors[users] = solve_users(
                    histories, items, gram, chosen["alpha"], chosen["regularization"]
                )
                return scores(users)

            return score

        return data.blocks.map(lambda block: (block, scorer(block)))

    def similar(self, data: Dataset, count: int) -> sparse.csr_array:
        return similar_by_cosine(self.item_factors, data.counts.item_likes, count)

    def save(self, folder: Folder, data: Dataset) -> None:
        save_items(folder, self.item_factors)
        folder.write_json("als.json", {"seed": self.seed})

    @classmethod
    def load(cls, folder: Folder, data: Dataset, settings: ModelSettings, renumbering: sparse.csr_array) -> Self:
        return cls(settings, folder.read_json("als.json")["seed"], load_items(folder, renumbering))

    @property
    def facts(self) -> dict[str, Any]:
        return _chosen(self.settings)


def solve_users(histories: Rows, item_factors: Floats, gram: Floats, alpha: float, regularization: float) -> Floats:
    """For a user's n liked items y: (gram + α Σ y·yᵀ + n·λ·I) x = (1 + α) Σ y."""
    identity = np.eye(len(gram))
    user_factors = np.empty((len(histories), len(gram)))
    for user in range(len(histories)):
        liked = item_factors[histories[user]]
        ridge = max(len(liked) * regularization, 1e-9)
        user_factors[user] = np.linalg.solve(gram + alpha * (liked.T @ liked) + ridge * identity, liked.sum(axis=0))
    return (1 + alpha) * user_factors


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


def _chosen(settings: ModelSettings) -> dict[str, Any]:
    return DEFAULTS | settings.model_dump(include=set(DEFAULTS), exclude_none=True)


def _likes(block: UserBlock, blocks: int) -> pa.Table:
    """MLlib wants 32-bit ids, and finds a user's block as the id modulo their number."""
    users = block.likes.owners * blocks + block.index
    return pa.table({"user": users, "item": block.likes.items, "rating": np.ones(len(users), np.float32)})
