"""A whole model in one file, as docs/design.md describes it: a user gets what is liked with their likes."""

from dataclasses import dataclass

import numpy as np
import pytest
from pydantic import Field
from scipy import sparse

import novrec
from novrec.config.loading import parse_config
from novrec.config.model import KINDS, ModelSettings
from novrec.kernels.sparse import strongest
from novrec.models.base import Memory, ModelWithoutChoices, Range
from novrec.models.cocounts import Pairing, count_pairs, pairs_memory
from novrec.models.registry import register
from novrec.models.sparse_scores import load_table, renumbered, save_table, values_at
from novrec.pipeline.check import check
from novrec.pipeline.evaluate import evaluate
from novrec.pipeline.tune import tune
from novrec.ranking.scores import Scores
from tests.made import tastes


class TogetherSettings(ModelSettings):
    partners: int = Field(50, ge=1)


class TogetherScores(Scores):
    """It needs no tile of the whole catalogue: its candidates are the items that a like links to."""

    def __init__(self, sums):
        self.sums = sums

    def candidates(self, count, eligible):
        lengths = np.diff(self.sums.indptr)
        items = np.full((len(lengths), lengths.max(initial=1)), -1)
        items[np.arange(items.shape[1]) < lengths[:, None]] = self.sums.indices
        return items

    def score(self, items):
        return values_at(self.sums, items)


@dataclass(frozen=True)
class Together(ModelWithoutChoices):
    settings: TogetherSettings
    pairs: sparse.csr_array

    @classmethod
    def search_space(cls, config):
        return {"partners": Range(5, 100, log=True)}

    @classmethod
    def memory(cls, data, settings):
        return pairs_memory(data) + Memory(per_user=8 * settings.partners)

    @classmethod
    def fit(cls, data, settings, seed, start=None):
        return cls(settings, count_pairs(data, Pairing(keep=settings.partners))[0].pairs)

    def scorers(self, data):
        pairs = data.context.broadcast(self.pairs)

        def scorer(block):
            return lambda users: TogetherScores(block.likes.take(users).matrix(pairs.value.shape[0]) @ pairs.value)

        return data.blocks.map(lambda block: (block, scorer(block)))

    def similar(self, data, count):
        return strongest(self.pairs, count)

    def save(self, folder, data):
        save_table(folder, "pairs.parquet", self.pairs)

    @classmethod
    def load(cls, folder, data, settings, renumbering):
        return cls(settings, renumbered(load_table(folder, "pairs.parquet"), renumbering))


@pytest.fixture
def tables(tmp_path):
    register("together", TogetherSettings, f"{__name__}:Together")
    tastes(users=400, items=100)[0].to_parquet(tmp_path / "log.parquet")
    yield {
        "interactions": str(tmp_path / "log.parquet"),
        "model": {"kind": "together"},
        "compare": [{"name": "popular", "kind": "popular"}],
        "tune": {"trials": 2},
        "output": {"path": str(tmp_path / "out")},
    }
    del KINDS["together"]


def test_a_registered_model_works_in_every_command(spark, tables):
    config = parse_config(tables)
    assert "Memory for together (estimated)" in check(config, spark)
    run = novrec.run(config, spark)
    assert run.manifest["metrics"]["ndcg"] > run.manifest["facts"]["rivals"]["popular"]["ndcg"]
    log = spark.read.parquet(tables["interactions"])
    assert novrec.load(tables["output"]["path"], log).recommend().join(log, ["user_id", "item_id"], "inner").isEmpty()
    assert evaluate(config, spark).manifest["comparison"]["systems"]["together"]["differences"]["ndcg"]["value"] > 0
    assert [set(trial["settings"]) for trial in tune(config, spark).manifest["tuning"]["trials"]] == [
        set(),
        {"partners"},
    ]
    with pytest.raises(novrec.InputError, match=r"The nearest is model\.partners"):
        parse_config(tables | {"model": {"kind": "together", "partnres": 3}})
