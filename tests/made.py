"""Small generated data, made into the package's own types."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from novrec.config.loading import parse_config
from novrec.data.block import UserBlock
from novrec.data.events import Events, Likes
from novrec.data.genres import Genres
from novrec.data.hashing import id_keys
from novrec.data.loading import load_from
from novrec.data.rows import offsets_of
from novrec.inputs import Reader
from novrec.metrics.measure import measure_each


def rows_of(rows, timed=False):
    """Likes in the given order. In a timed log each is a basket of its own."""
    items = np.array([item for row in rows for item in row], np.int32)
    times = np.arange(len(items), dtype=float) if timed else None
    return Likes(offsets_of(np.array([len(row) for row in rows], np.int64)), items, times, times)


def events_of(rows, goal_kinds=1, **columns):
    """Each entry is an item, or a tuple of an item and a value for each of the named columns, given by its type."""
    users = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
    entries = np.array([entry for row in rows for entry in row], float).reshape(len(users), 1 + len(columns))
    given = {name: entries[:, place].astype(kind) for place, (name, kind) in enumerate(columns.items(), 1)}
    return Events.gathered(users, entries[:, 0].astype(np.int32), len(rows), goal_kinds, **given)


def lists_of(rows):
    return [rows[row].tolist() for row in range(len(rows))]


def genres_of(lists):
    return Genres.of(pa.array([list(each) for each in lists], pa.list_(pa.string())))


def distance(some, others):
    return 1 - len(set(some) & set(others)) / np.sqrt(len(set(some)) * len(set(others)))


def block_with(events, ids=None, index=0, **others):
    count = len(events)
    ids = pa.array(ids or [f"u{user}" for user in range(count)], pa.string())
    parts = events, events.likes(), Events.empty(count), Likes.empty(count), np.ones(count, bool)
    return replace(UserBlock(index, ids, id_keys(ids), *parts), **others)


def block_of(likes, held_out=None, passed=None, **others):
    """`passed` has each user's items with a low rating."""
    passed = passed or [[] for _ in likes]
    rows = [
        [(item, 1) for item in liked] + [(item, 0) for item in low] for liked, low in zip(likes, passed, strict=True)
    ]
    return block_with(events_of(rows, liked=bool), held_out=rows_of(held_out or [[] for _ in likes]), **others)


def tastes(users=1500, items=300, likes=16, groups=12, strength=3.0, skew=1.0, seed=0):
    """Likes, and items with genres. Each user favours one group of items, and otherwise the famous ones."""
    rng = np.random.default_rng(seed)
    group = np.arange(items) % groups
    appeal = strength * (group == rng.integers(groups, size=(users, 1))) - skew * np.log(rng.permutation(items) + 5)
    liked = np.argsort(-(appeal + rng.gumbel(size=appeal.shape)), axis=1)[:, :likes]
    log = pd.DataFrame({"user_id": np.repeat(np.arange(users), likes), "item_id": liked.ravel()})
    genres = [f"g{each}|h{other}" for each, other in zip(group, rng.integers(3, size=items), strict=True)]
    return log, pd.DataFrame({"item_id": np.arange(items), "genres": genres})


def dataset_of(spark, log, items=None, test=None, **tables):
    frames = {"interactions": log, "items": items, "evaluation.test": test}
    tables = {"interactions": {"table": "log"}, "output": {"path": "unused"}, **tables}
    tables |= {} if items is None else {"items": {"table": "items", "genres": "genres"}}
    tables |= {} if test is None else {"evaluation": {"test": {"table": "test"}}}
    config = parse_config(tables)
    given = {name: spark.createDataFrame(frame) for name, frame in frames.items() if frame is not None}
    return load_from(Reader(spark, config, frames=given), test=True).data


def measure(lists, data):
    return measure_each(lists.mapValues(lambda one: {"only": one}), data)["only"]


START = 1_767_225_600  # 1 January 2026
DAY = 86_400


def shop(customers=500, products=120, days=120, seed=0):
    """A shop's baskets, and its products. Each customer has a taste and a few staples, and each product a season."""
    rng, rows = np.random.default_rng(seed), []
    group, peak = np.arange(products) % 6, rng.uniform(0, days + 10, products)
    for customer in range(customers):
        taste, staples = rng.integers(6), rng.choice(products, 3, replace=False)
        for day in rng.choice(days, rng.integers(4, 12), replace=False):
            appeal = 2.5 * (group == taste) - np.abs(day - peak) / 8 + rng.gumbel(size=products)
            basket = {*np.argsort(-appeal)[:2], *staples[rng.random(3) < 0.6]}
            rows += [(customer, product, START + DAY * day) for product in basket]
    items = pd.DataFrame({"item_id": np.arange(products), "genres": [f"g{each}" for each in group], "peak": peak})
    return pd.DataFrame(rows, columns=["user_id", "item_id", "time"]), items
