"""Each peer's whole job, from a ratings file to Parquet lists with seen items removed, on every core.

python -m benchmarks.peers NAME RATINGS LISTS
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import dataset, parquet
from scipy import sparse
from threadpoolctl import threadpool_limits

SIZE, FACTORS, EPOCHS, LEARNING_RATE = 20, 20, 100, 0.01
CORES = os.cpu_count() or 1

Factors = tuple[np.ndarray, np.ndarray]


def implicit_bpr(likes: sparse.csr_matrix) -> Factors:
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    model = BayesianPersonalizedRanking(FACTORS, LEARNING_RATE, iterations=EPOCHS, random_state=1)
    model.fit(likes, show_progress=False)
    return model.user_factors, model.item_factors


def implicit_als(likes: sparse.csr_matrix) -> Factors:
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(FACTORS, alpha=10, random_state=1)
        model.fit(likes, show_progress=False)
    return model.user_factors, model.item_factors


def cornac_bpr(likes: sparse.csr_matrix) -> Factors:
    from cornac.data import Dataset
    from cornac.models import BPR

    entries, (users, items) = likes.tocoo(), likes.shape
    numbers = [{number: number for number in range(count)} for count in likes.shape]
    # A seed would limit Cornac to one thread.
    model = BPR(k=FACTORS, max_iter=EPOCHS, learning_rate=LEARNING_RATE)
    model.fit(Dataset(users, items, *numbers, (entries.row, entries.col, entries.data)))
    return _with_bias(model.u_factors, model.i_factors, model.i_biases)


def lightfm_bpr(likes: sparse.csr_matrix) -> Factors:
    from lightfm import LightFM

    model = LightFM(FACTORS, loss="bpr", random_state=1).fit(likes.tocoo(), epochs=EPOCHS, num_threads=CORES)
    return _with_bias(model.user_embeddings, model.item_embeddings, model.item_biases)


def _with_bias(users: np.ndarray, items: np.ndarray, biases: np.ndarray) -> Factors:
    return np.column_stack([users, np.ones(len(users), users.dtype)]), np.column_stack([items, biases])


def recommend(factors: Factors, seen: sparse.csr_matrix, threads: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """implicit's batch `recommend` ranks for them all, since Cornac and LightFM rank only a user at a time."""
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(num_threads=threads)
    model.user_factors, model.item_factors = (np.ascontiguousarray(each, np.float32) for each in factors)
    return model.recommend(np.arange(seen.shape[0]), seen, N=SIZE)


def read(ratings: Path) -> tuple[pa.Array, pa.Array, sparse.csr_matrix, sparse.csr_matrix]:
    """User ids, item ids, the five-star ratings, and all ratings."""
    rows = dataset.dataset(ratings, format=ratings.name).to_table(["user_id", "item_id", "rating"])
    users, items = (rows[name].dictionary_encode().combine_chunks() for name in ("user_id", "item_id"))
    seen = sparse.csr_matrix((rows["rating"].to_numpy(), (users.indices, items.indices)), dtype=np.float32)
    return users.dictionary, items.dictionary, (seen >= 5).astype(np.float32), seen


def on_one_machine(fit: Callable[[sparse.csr_matrix], Factors], ratings: Path, lists: Path) -> None:
    user_ids, item_ids, likes, seen = read(ratings)
    items, scores = recommend(fit(likes), seen)
    columns = {
        "user_id": user_ids.take(np.repeat(np.arange(len(items)), SIZE)),
        "item_id": item_ids.take(items.ravel()),
        "rank": np.tile(np.arange(1, SIZE + 1), len(items)),
        "score": scores.ravel(),
    }
    parquet.write_table(pa.table(columns), lists)


def mllib_als(ratings: Path, lists: Path) -> None:
    """MLlib cannot leave out seen items, so it lists five times too many and they are removed after."""
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import SparkSession, Window
    from pyspark.sql import functions as F

    from novrec.session import local_settings

    spark = SparkSession.builder.config(map=dict(local_settings())).getOrCreate()
    blas = spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
    if blas != "JNIBLAS":
        sys.exit(f"MLlib found {blas}, not a native BLAS. Install OpenBLAS, such as Debian's libopenblas0.")
    schema = "user_id long, item_id long, rating double, timestamp long"
    rows = spark.read.schema(schema).format(ratings.name).option("header", True).load(str(ratings))
    als = ALS(rank=FACTORS, implicitPrefs=True, alpha=10, userCol="user_id", itemCol="item_id", seed=1)
    model = als.fit(rows.where("rating >= 5").withColumn("rating", F.lit(1.0)))
    best = model.recommendForAllUsers(5 * SIZE).select("user_id", F.inline("recommendations"))
    unseen = best.join(rows, ["user_id", "item_id"], "left_anti").withColumnRenamed("rating", "score")
    rank = F.row_number().over(Window.partitionBy("user_id").orderBy(F.desc("score")))
    unseen.withColumn("rank", rank).where(F.col("rank") <= SIZE).write.parquet(str(lists))
    spark.stop()


FITS = {
    "implicit-bpr": implicit_bpr,
    "cornac-bpr": cornac_bpr,
    "lightfm-bpr": lightfm_bpr,
    "implicit-als": implicit_als,
}
PEERS = (*FITS, "mllib-als")

if __name__ == "__main__":
    name, ratings, lists = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    if name in FITS:
        on_one_machine(FITS[name], ratings, lists)
    else:
        mllib_als(ratings, lists)
