from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from novrec.config.lists import ListSettings
from novrec.data.validation import with_validation
from novrec.errors import DivergedError
from novrec.models.bpr import plan, rounds
from novrec.models.bpr.model import Bpr
from novrec.models.bpr.settings import BprSettings
from novrec.ranking.policy import ListPolicy
from novrec.ranking.rank import ranked
from novrec.storage import Folder
from tests.made import dataset_of, measure, tastes

PAPER = {"kind": "bpr", "factors": 20, "epochs": 60, "learning_rate": 0.01, "regularization": 0.02, "candidates": 4}


def split(log):
    tested = np.random.default_rng(0).random(len(log)) < 0.2
    return log[~tested], log[tested]


def measured(trained, data):
    return measure(ranked(trained.scorers(data), ListPolicy.of(data, ListSettings())), data).means


def fitted(data, **changes):
    return Bpr.fit(data, BprSettings(**PAPER | changes), 1)


def cloned_users():
    parts = split(tastes(users=400, items=200)[0])
    return [pd.concat([each.assign(user_id=each["user_id"] * 40 + k) for k in range(40)]) for each in parts], {}


def faint_tastes():
    return split(tastes(users=12_000, items=600, strength=0.3, skew=1.5)[0]), {"regularization": 0.005}


@pytest.mark.parametrize("case", [cloned_users, faint_tastes])
def test_many_blocks_are_as_accurate_as_one(spark, case):
    (log, test), changes = case()
    accuracy = {}
    for blocks in (1, 64):
        data = dataset_of(spark, log, test=test, model={"blocks": blocks})
        accuracy[blocks] = measured(fitted(data, **changes), data)["ndcg"]
    assert accuracy[64] > 0.97 * accuracy[1] > 0.1


@pytest.fixture(scope="module")
def data(spark):
    log, items = tastes()
    log, test = split(log)
    return dataset_of(spark, log, items, test, model={"blocks": 2})


def test_distance_constrained_sampling_raises_novelty(data):
    points = [(BprSettings(**PAPER | {"kind": kind}), 1) for kind in ("bpr", "bpr-dist")]
    plain, distant = (measured(each, data) for each in Bpr.fit_and_finish(data, data, points))
    assert distant["epd"] > plain["epd"] + 0.02
    assert distant["ndcg"] > 0.6 * plain["ndcg"]


@pytest.mark.parametrize(("setting", "value", "epochs"), [("BYTES_A_RANGE", 1, 2), ("ROUNDS_BETWEEN_SHUFFLES", 1, 10)])
def test_merging_on_the_executors_and_cutting_the_lineage_change_nothing(data, monkeypatch, setting, value, epochs):
    expected = fitted(data, epochs=epochs).factors
    monkeypatch.setattr(rounds, setting, value)
    actual = fitted(data, epochs=epochs).factors
    np.testing.assert_allclose(actual.items, expected.items, atol=1e-6)
    assert np.array_equal(np.vstack(actual.users.collect()), np.vstack(expected.users.collect()))


def test_lost_blocks_are_rebuilt_to_the_same_bits(data):
    users = fitted(data, epochs=30).factors.users
    before = np.vstack(users.collect())
    users.prev.unpersist(blocking=True)
    assert np.array_equal(np.vstack(users.collect()), before)


def test_defaults_are_chosen_on_validation_rows_and_beat_a_bad_constant(data):
    validation = with_validation(data)
    chosen = Bpr.fit(validation, BprSettings(kind="bpr"), seed=1)
    facts = chosen.facts
    assert facts["epochs"] == max(facts["curve"], key=lambda each: each["ndcg"])["epoch"] < 200
    assert measured(chosen.finish(data), data)["ndcg"] > 1.2 * measured(fitted(data, regularization=0.5), data)["ndcg"]


@pytest.mark.parametrize("limit", ["CHEAP_SAMPLES", "CHEAP_FLOATS"])
def test_explicit_epochs_are_obeyed_when_the_finish_continues_the_training(data, monkeypatch, limit):
    monkeypatch.setattr(plan, limit, 0)
    validated = Bpr.fit(with_validation(data), BprSettings(**PAPER | {"epochs": 30}), seed=1)
    finished = validated.finish(data)
    assert (validated.facts["epochs"], finished.facts["epochs"]) == (27, 30)
    other = BprSettings(**PAPER | {"epochs": 30, "kind": "bpr-dist"})
    together = Bpr.fit_and_finish(with_validation(data), data, [(validated.settings, 1), (other, 1)])
    np.testing.assert_array_equal(together[0].factors.items, finished.factors.items)


def test_what_a_cold_start_chose_is_chosen_again_after_some_warm_starts(data):
    explicit = fitted(data, epochs=2)
    chosen = replace(explicit, settings=BprSettings(factors=20))
    warm = Bpr.fit(data, explicit.settings, 1, replace(explicit, warm_starts=5))
    assert (warm.warm_starts, warm.reason_to_start_cold(data), chosen.reason_to_start_cold(data)) == (6, None, None)
    assert "anew" in replace(chosen, warm_starts=6).reason_to_start_cold(data)


def test_a_warm_start_learns_new_users_on_loading_and_leaves_changed_ones_to_its_training(spark, tmp_path):
    log, folder = tastes(users=50, items=40)[0], Folder(str(tmp_path))
    first_like_of_0 = log.index == log.index[log["user_id"] == 0][0]
    earlier, today = dataset_of(spark, log[(log["user_id"] != 9) & ~first_like_of_0]), dataset_of(spark, log)
    model = fitted(earlier, epochs=2)
    model.save(folder, earlier)

    def by_user(model, data):
        return dict(zip(data.blocks.first().user_ids.to_pylist(), model.factors.users.first().tolist(), strict=True))

    saved, renumbering = by_user(model, earlier), today.catalogue.renumbering(earlier.catalogue.ids)
    for load, expected in ((Bpr.load, {"0", "9"}), (Bpr.load_to_continue, {"9"})):
        loaded = by_user(load(folder, today, model.settings, renumbering), today)
        assert {user for user, factors in loaded.items() if any(factors) and factors != saved.get(user)} == expected


def test_training_continues_from_an_earlier_state(data):
    earlier, brief = fitted(data), BprSettings(**PAPER | {"epochs": 20})
    cold, warm = (measured(Bpr.fit(data, brief, 1, start), data)["ndcg"] for start in (None, earlier))
    assert warm > 0.97 * measured(earlier, data)["ndcg"] > cold


@pytest.mark.parametrize("regularization", [0, 0.02])
def test_a_learning_rate_of_1000_is_a_clear_failure(data, regularization):
    with pytest.raises(DivergedError, match="learning_rate = 1000"):
        fitted(data, learning_rate=1000, regularization=regularization)
