"""Small catalogues and generated logs, built without the readers."""

import numpy as np
import pyarrow as pa
from pyspark.sql.types import StringType

from novrec.data.catalogue import Catalogue, Feature
from novrec.data.dataset import Dataset
from novrec.data.genres import Genres
from tests.made import block_with, events_of

TAGS = pa.list_(pa.string())


def catalogue_of(size, genres=None, **features):
    """Each feature is a pair: its kind, and a value for each item."""
    ids = pa.array([f"{item:05}" for item in range(size)])
    typed = {
        name: Feature(kind, pa.array(values, TAGS if kind == "tags" else pa.string()))
        for name, (kind, values) in features.items()
    }
    return Catalogue(ids, ids, Genres.of(pa.array(genres or [[]] * size, TAGS)), typed)


def dataset_of(spark, catalogue, histories, timed=False, blocks=1):
    def block(index):
        users = range(index, len(histories), blocks)
        rows = [[(item, step) if timed else item for step, item in enumerate(histories[user])] for user in users]
        return block_with(events_of(rows, **{"times": float} if timed else {}), [f"{user:05}" for user in users], index)

    spread = spark.sparkContext.parallelize([block(index) for index in range(blocks)], blocks)
    return Dataset(spark, catalogue, spread, timed, StringType(), StringType(), np.ones(len(catalogue), bool))


def scores_of(model, data, items=None):
    """Users by items, for a dataset of one block. With `items`, the reasons for them instead."""

    size = len(data.catalogue)

    def score(pair):
        block, scorer = pair
        scores, everything = scorer(np.arange(len(block))), np.tile(np.arange(size), (len(block), 1))
        return scores.score(everything) if items is None else scores.because(np.array(items))

    return model.scorers(data).map(score).collect()[0]


def topical_library(topics=8, per_topic=15, taken=12, users=400):
    """Each user reads within one topic. An item's topic is its number modulo `topics`, and the last items are new."""
    random, size = np.random.default_rng(0), topics * per_topic
    catalogue = catalogue_of(
        size,
        blurb=("text", [f"The topic{item % topics} guide, part {random.integers(3)}" for item in range(size)]),
        colour=("category", [f"colour{random.integers(6)}" for _ in range(size)]),
    )
    histories = [(user % topics + topics * random.choice(taken, 6, replace=False)).tolist() for user in range(users)]
    return catalogue, histories
