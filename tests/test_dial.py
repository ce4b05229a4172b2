from types import SimpleNamespace

import numpy as np
import pytest

from novrec.config.lists import ListSettings, NoveltySettings
from novrec.data.validation import fitting_users, reporting_users, with_validation
from novrec.errors import InputError
from novrec.models.neighbours.model import Neighbours
from novrec.models.neighbours.settings import NeighboursSettings
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import ranked
from novrec.ranking.scores import TileScores
from novrec.training.dial import dial
from tests.made import dataset_of, measure, tastes


@pytest.fixture(scope="module")
def data(spark):
    return with_validation(dataset_of(spark, *tastes()))


@pytest.fixture(scope="module")
def model(data):
    return Neighbours.fit(data, NeighboursSettings(kind="neighbours"), seed=1)


@pytest.fixture(scope="module")
def turn(data, model):
    def turn(**settings):
        novelty = NoveltySettings(**settings)
        rules, facts = dial(model, data, ListPolicy.of(data, ListSettings(), novelty), novelty)
        return measure(ranked(model.scorers(data), rules), data).means, facts

    return turn


@pytest.mark.parametrize("method", ["shift", "pd"])
def test_a_target_epd_is_met_and_its_cost_is_reported(turn, method):
    target = turn(weight=0)[0]["epd"] + 0.06
    means, facts = turn(method=method, target_epd=target)
    assert means["epd"] == pytest.approx(target, abs=0.01)
    assert facts["accuracy_loss"] > 0


@pytest.mark.parametrize(
    ("settings", "gain"), [({}, "epd"), ({"method": "mmr"}, "eild"), ({"measure": "long-tail"}, "efd")]
)
def test_an_accuracy_budget_is_spent_but_not_exceeded(turn, settings, gain):
    (before, _), (after, facts) = turn(weight=0), turn(max_accuracy_loss=0.1, **settings)
    assert 0.05 < facts["accuracy_loss"] <= 0.1
    assert after[gain] > before[gain]


def test_a_budget_holds_though_the_model_has_learned_the_fitting_users_likes_by_heart(data, model):
    weights, size = model.weights, len(data.catalogue)

    def by_heart(block):
        scores = (block.likes.matrix(size) @ weights).toarray()
        scores[fitting_users(block)] += 9 * block.held_out.matrix(size)[fitting_users(block)].toarray()
        return block, lambda users: TileScores(np.float32(scores[users]))

    scorers, novelty = data.blocks.map(by_heart), NoveltySettings(max_accuracy_loss=0.1)
    plain = ListPolicy.of(data, ListSettings(), novelty)
    dialled, _ = dial(SimpleNamespace(scorers=lambda _: scorers), data, plain, novelty)
    before, after = (measure(ranked(scorers, each, reporting_users), data).means["ndcg"] for each in (plain, dialled))
    assert 0.9 * before <= after < 0.97 * before


def test_a_target_epd_is_met_by_the_model_as_it_will_be_published(data, model):
    fame = np.float32(data.counts.item_likes)
    scorers = data.blocks.map(lambda block: (block, lambda users: TileScores(np.tile(fame, (len(users), 1)))))
    validated = SimpleNamespace(scorers=lambda _: scorers, with_final_choices=lambda: model)
    plain = ListPolicy.of(data, ListSettings(), NoveltySettings(weight=0))
    target = measure(ranked(model.scorers(data), plain), data).means["epd"] + 0.06
    dialled, _ = dial(validated, data, plain, NoveltySettings(target_epd=target))
    assert measure(ranked(model.scorers(data), dialled), data).means["epd"] == pytest.approx(target, abs=0.01)


@pytest.mark.parametrize("target", [0.05, 0.999])
def test_a_target_out_of_reach_gives_the_range(turn, target):
    with pytest.raises(InputError, match=r"EPD goes from 0\.\d+ to 0\.\d+"):
        turn(method="pd", target_epd=target)


def test_a_target_epd_needs_genres(spark):
    with pytest.raises(InputError, match="target_epd needs genres"):
        ListPolicy.of(dataset_of(spark, tastes(users=5)[0]), ListSettings(), NoveltySettings(target_epd=0.8))
