"""Each peer's whole job, from a log to Parquet lists, on every core. Seen items are removed unless they may repeat."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import click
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


def _with_bias(users: np.ndarray, items: np.ndarray, biases: np.ndarray) -> Factors:
    return np.column_stack([users, np.ones(len(users), users.dtype)]), np.column_stack([items, biases])


def recommend(factors: Factors, seen: sparse.csr_matrix, threads: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """implicit's batch `recommend` ranks for them all, since Cornac ranks only a user at a time."""
    from implicit.cpu.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(num_threads=threads)
    model.user_factors, model.item_factors = (np.ascontiguousarray(each, np.float32) for each in factors)
    return model.recommend(np.arange(seen.shape[0]), seen, N=SIZE)


def format_of(log: Path) -> str:
    return "csv" if log.name == "csv" else "parquet"


def read(log: Path, min_rating: float | None) -> tuple[pa.Array, pa.Array, sparse.csr_matrix, sparse.csr_matrix]:
    """User ids, item ids, the likes with how often each was logged, and all that was seen."""
    rows = dataset.dataset(log, format=format_of(log)).to_table(["user_id", "item_id"] + ["rating"] * bool(min_rating))
    users, items = (rows[name].dictionary_encode().combine_chunks() for name in ("user_id", "item_id"))
    values = rows["rating"].to_numpy() if min_rating else np.ones(len(rows), np.float32)
    seen = sparse.csr_matrix((values, (users.indices, items.indices)), dtype=np.float32)
    return users.dictionary, items.dictionary, (seen >= min_rating).astype(np.float32) if min_rating else seen, seen


def on_one_machine(name: str, log: Path, lists: Path, min_rating: float | None, repeats: bool) -> None:
    user_ids, item_ids, likes, seen = read(log, min_rating)
    items, scores = recommend(FITS[name](likes), sparse.csr_matrix(seen.shape, dtype=np.float32) if repeats else seen)
    columns = {
        "user_id": user_ids.take(np.repeat(np.arange(len(items)), SIZE)),
        "item_id": item_ids.take(items.ravel()),
        "rank": np.tile(np.arange(1, SIZE + 1), len(items)),
        "score": scores.ravel(),
    }
    parquet.write_table(pa.table(columns), lists)


def mllib_als(log: Path, lists: Path, min_rating: float | None, repeats: bool) -> None:
    """MLlib cannot leave out seen items, so without repeats it lists five times too many and they are removed after."""
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import SparkSession, Window
    from pyspark.sql import functions as F

    from novrec.session import local_settings

    spark = SparkSession.builder.config(map=dict(local_settings())).getOrCreate()
    blas = spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
    if blas != "JNIBLAS":
        sys.exit(f"MLlib found {blas}, not a native BLAS. Install OpenBLAS, such as Debian's libopenblas0.")
    schema = "user_id long, item_id long, rating double, timestamp long"
    rows = spark.read.csv(str(log), schema, header=True) if format_of(log) == "csv" else spark.read.parquet(str(log))
    if min_rating:
        likes = rows.where(F.col("rating") >= min_rating).withColumn("count", F.lit(1.0))
    else:
        likes = rows.groupBy("user_id", "item_id").count()
    columns = {"userCol": "user_id", "itemCol": "item_id", "ratingCol": "count"}
    model = ALS(rank=FACTORS, implicitPrefs=True, alpha=10, seed=1, **columns).fit(likes)
    best = model.recommendForAllUsers(SIZE if repeats else 5 * SIZE).select("user_id", F.inline("recommendations"))
    best = best if repeats else best.join(rows, ["user_id", "item_id"], "left_anti")
    best = best.withColumnRenamed("rating", "score")
    rank = F.row_number().over(Window.partitionBy("user_id").orderBy(F.desc("score")))
    best.withColumn("rank", rank).where(F.col("rank") <= SIZE).write.parquet(str(lists))
    spark.stop()


FITS = {
    "implicit-bpr": implicit_bpr,
    "cornac-bpr": cornac_bpr,
    "implicit-als": implicit_als,
}
PEERS = (*FITS, "mllib-als")


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(PEERS))
@click.argument("log", type=click.Path(path_type=Path))
@click.argument("lists", type=click.Path(path_type=Path))
@click.option("--min-rating", type=float)
@click.option("--repeats", is_flag=True)
def main(name: str, log: Path, lists: Path, min_rating: float | None, repeats: bool) -> None:
    if name in FITS:
        on_one_machine(name, log, lists, min_rating, repeats)
    else:
        mllib_als(log, lists, min_rating, repeats)


if __name__ == "__main__":
    main()
