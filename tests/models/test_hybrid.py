from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from novrec.config.lists import ListSettings
from novrec.data.block import Restriction
from novrec.data.validation import with_validation
from novrec.models.hybrid.model import Hybrid
from novrec.models.hybrid.settings import HybridSettings
from novrec.models.hybrid.tastes import Effort, Tastes
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import ranked
from novrec.storage import Folder
from tests.made import rows_of
from tests.translation.examples import catalogue_of, dataset_of, topical_library

SETTINGS = HybridSettings(factors=8, epochs=5)
TOPICS, KNOWN, ITEMS = 8, 96, 120


def fitted(data):
    return Hybrid.fit(with_validation(data), SETTINGS, seed=1).finish(data)


def lists_of(model, data, size):
    return ranked(model.scorers(data), ListPolicy.of(data, ListSettings(size=size))).values().collect()[0]


def on_topic(lists):
    return lists.items % TOPICS == lists.users[:, None] % TOPICS


@pytest.fixture(scope="module")
def data(spark):
    return dataset_of(spark, *topical_library())


@pytest.fixture(scope="module")
def model(data):
    return fitted(data)


def test_a_readers_topic_comes_first_and_its_new_items_beat_other_topics(model, data):
    lists = lists_of(model, data, 9)  # six unseen items of the topic have likes, and three are new
    assert on_topic(lists).mean() > 0.95
    assert (lists.items >= KNOWN).mean() > 0.3
    assert (lists.because[on_topic(lists)][:, 0] % TOPICS == lists.items[on_topic(lists)] % TOPICS).all()


def test_lists_limited_to_new_items_follow_their_content(model, data):
    only_new = Restriction(np.zeros(400, np.int32), rows_of([range(KNOWN, ITEMS)]))
    lists = lists_of(model, data.map(lambda block: replace(block, restrictions={"lists.allow": only_new})), 3)
    assert (lists.items >= KNOWN).all()
    assert on_topic(lists).all()


def test_an_item_scores_the_same_in_a_second_shortlist(model, data):
    def twice(pair):
        refine = pair[1](np.arange(2)).score
        return refine(np.array([[0, 1, 100, 9]] * 2)), refine(np.array([[100, 50, 0, -1]] * 2))

    first, second = model.scorers(data).map(twice).collect()[0]
    np.testing.assert_allclose(first.sum(axis=1), 1, rtol=1e-4)
    np.testing.assert_allclose(second[:, [2, 0]], first[:, [0, 2]], rtol=1e-4)


def test_new_items_have_similar_ones_too(model, data):
    nearest = model.similar(data, 3)[:].tocoo()
    assert np.bincount(nearest.row).tolist() == [3] * ITEMS
    assert (nearest.row % TOPICS == nearest.col % TOPICS).all()


def test_the_same_data_and_seed_give_the_same_bits(model, data):
    np.testing.assert_array_equal(lists_of(fitted(data), data, 20).scores, lists_of(model, data, 20).scores)


def test_a_loaded_model_gives_the_same_lists(model, data, tmp_path):
    model.save(Folder(str(tmp_path)), data)
    loaded = Hybrid.load(Folder(str(tmp_path)), data, SETTINGS, sparse.eye_array(ITEMS, dtype="f", format="csr"))
    before, after = lists_of(model, data, 20), lists_of(loaded, data, 20)
    np.testing.assert_array_equal(after.items, before.items)
    np.testing.assert_allclose(after.scores, before.scores, rtol=1e-4)


def test_explicit_bpr_settings_win_over_the_hybrids_own(model):
    assert (model.facts["epochs"], model.facts["regularization"]) == (5, 0.04)


def test_with_times_the_next_step_beats_the_one_before(spark):
    walks = [[(user + step) % 40 for step in range(5)] for user in range(400)]
    data = dataset_of(spark, catalogue_of(40), walks, timed=True)
    assert lists_of(fitted(data), data, 1).items[:, 0].tolist() == [(user + 5) % 40 for user in range(400)]


def test_with_few_users_the_final_network_has_also_learned_from_those_who_gave_the_figures(data):
    validated = Hybrid.fit(with_validation(data), SETTINGS, seed=1)
    assert validated.finish(data).networks[False] is validated.final_network
    assert not np.allclose(validated.networks[False].linear, validated.final_network.linear)


def test_bpr_learns_only_the_most_liked_items_and_the_rest_get_the_mean_likes_factors(data, monkeypatch, tmp_path):
    monkeypatch.setattr(Effort, "of", lambda data: Effort(items=40, factors=8, epochs=5))
    model, likes = fitted(data), data.counts.item_likes
    learned, factors = model.components.tastes.items, model.factorisation(data).items
    assert len(learned) == 40
    assert likes[learned].min() >= np.delete(likes, learned).max()
    mean = np.average(factors[learned], axis=0, weights=likes[learned])
    np.testing.assert_allclose(np.delete(factors, learned, axis=0), [mean] * (ITEMS - 40), atol=1e-6)
    assert on_topic(lists_of(model, data, 6)).mean() > 0.95

    model.save(Folder(str(tmp_path)), data)
    backwards = sparse.csr_array(np.eye(ITEMS, dtype="f")[::-1])
    loaded = Tastes.load(Folder(str(tmp_path / "bpr")), data, SETTINGS, backwards)
    np.testing.assert_array_equal(loaded.item_factors(np.ones(ITEMS))[ITEMS - 1 - learned], factors[learned])
