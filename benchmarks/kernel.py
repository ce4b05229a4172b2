"""The training kernel and the ranking step beside implicit's, without Spark, on the log of MovieLens 20M's shape."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from implicit.cpu.bpr import BayesianPersonalizedRanking
from pyarrow import parquet
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import peers
from benchmarks.logs import LOGS
from benchmarks.measuring import print_header, print_row
from novrec.data.block import UserBlock
from novrec.data.events import Events, Likes
from novrec.data.genres import Genres
from novrec.data.rows import Rows
from novrec.data.trends import BestSellers
from novrec.models.bpr.local import Sgd, train_block
from novrec.models.bpr.negatives import NearItems
from novrec.ranking.dense import FactorScorer
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import rank

EPOCHS, REPEATS, RANKED_USERS = 10, 3, 30_000
THREAD_TURNS = 15


def median_seconds(tasks: dict[str, Callable[[], object]]) -> dict[str, float]:
    return {name: statistics.median(each) for name, each in seconds_of(tasks, REPEATS).items()}


def seconds_of(tasks: dict[str, Callable[[], object]], turns: int) -> dict[str, list[float]]:
    """The tasks take turns, so that a noisy moment does not fall on one alone."""
    seconds: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(turns):
        for name, task in tasks.items():
            started = time.perf_counter()
            task()
            seconds[name].append(time.perf_counter() - started)
    return seconds


def twice_at_once(task: Callable[[], object]) -> None:
    """Threads that share nothing show the most that the machine's second core can give."""
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: task(), range(2)))


def rows_of(matrix: sparse.csr_matrix) -> Rows:
    return Rows(matrix.indptr.astype(np.int64), matrix.indices)


def training(likes: sparse.csr_matrix, genres: Genres) -> peers.Factors:
    rng = np.random.default_rng(1)
    users, items = (rng.normal(0, 0.1, (count, peers.FACTORS)).astype(np.float32) for count in likes.shape)

    def ours(candidates: int, beta: float, threads: int) -> Callable[[], object]:
        near, sgd = NearItems.of(genres, 0.6 if beta else None), Sgd(0.01, 0.02, candidates, beta)
        return partial(train_block, rows_of(likes), users, items, near, sgd, EPOCHS, rng, threads)

    def theirs() -> None:
        BayesianPersonalizedRanking(peers.FACTORS, iterations=EPOCHS, num_threads=1).fit(likes, show_progress=False)

    tasks = {
        "implicit": theirs,
        "novrec, 1 candidate": ours(1, 0.0, 1),
        "novrec, the paper's settings": ours(4, 0.8, 1),
    }
    seconds = median_seconds(tasks)
    print_header("training", "million samples a second", "times implicit's")
    for name, each in seconds.items():
        print_row(name, f"{likes.nnz * EPOCHS / each / 1e6:.1f}", f"{seconds['implicit'] / each:.1f}")
    one = ours(4, 0.8, 1)
    turns = seconds_of({"one": one, "shared": ours(4, 0.8, 2), "apart": partial(twice_at_once, one)}, THREAD_TURNS)
    print_header("two threads", "times one thread's samples a second", "lower quartile", "upper quartile")
    for name, work, meaning in (("shared", 1, "lock-free, on one model"), ("apart", 2, "on a model each")):
        gains = np.quantile(work * np.divide(turns["one"], turns[name]), [0.5, 0.25, 0.75])
        print_row(meaning, *(f"{each:.2f}" for each in gains))
    near, sgd = NearItems.of(genres, None), Sgd(0.01, 0.02, 4, 0.0)
    learned = train_block(rows_of(likes), users, items, near, sgd, 5 * EPOCHS, rng)
    return learned.user_factors, learned.item_factors


def ranking(factors: peers.Factors, seen: sparse.csr_matrix, genres: Genres) -> None:
    users, size = np.arange(seen.shape[0]), seen.shape[1]
    ids, events = pa.array(users).cast("string"), Events(*vars(rows_of(seen.sorted_indices())).values())
    block = UserBlock(
        0,
        ids,
        users.astype(np.uint64),
        events,
        events.likes(),
        Events.empty(len(users)),
        Likes.empty(len(users)),
        users >= 0,
    )
    policy = ListPolicy(peers.SIZE, False, BestSellers(np.zeros(size, np.float32)), genres, np.zeros(size, np.int32))
    tasks = {
        "implicit": lambda: peers.recommend(factors, seen, threads=1)[0],
        "novrec": lambda: rank(block, FactorScorer(*factors), users, policy).items,
    }
    same = np.mean(tasks["implicit"]() == tasks["novrec"]())
    seconds = median_seconds(tasks)
    print_header("ranking", "users a second", "times implicit's")
    for name, each in seconds.items():
        print_row(name, f"{len(users) / each:,.0f}", f"{seconds['implicit'] / each:.1f}")
    print(f"\n{same:.3%} of the lists' places hold the same item.")


def main() -> None:
    folder = LOGS["20m"].written()
    _, item_ids, likes, seen = peers.read(folder / "parquet", min_rating=5)
    items = parquet.read_table(folder / "items.parquet")
    genres = Genres.of(
        pc.split_pattern(items["genres"].take(pc.index_in(item_ids, items["item_id"])), "|").combine_chunks()
    )
    with threadpool_limits(1, "blas"):
        ranking(training(likes, genres), seen[:RANKED_USERS], genres)


if __name__ == "__main__":
    main()
