from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from novrec.data.catalogue import Catalogue
from novrec.metrics.moments import Moments
from novrec.metrics.significance import margin, wilcoxon
from novrec.ranking.scores import Lists
from novrec.studies import comparison
from novrec.studies.comparison import compare
from novrec.studies.outside import in_rank_order
from novrec.studies.tallies import popularity_bands
from tests.made import block_of, genres_of, measure

# Users 0 to 2 are measurable. User 3 is cold, and user 4 has nothing held out.
BLOCK = block_of(likes=[[0], [0, 1], [0, 1], [], [0, 2]], held_out=[[1], [2, 3], [3], [0], []])
OURS = [[1, 2], [2, 3], [-1, -1], [0, 1], [1, 3]]
THEIRS = [[2, 3], [2, 4], [2, 3], [1, 2], [1, 3]]


def lists_of(items):
    items = np.array(items, np.int32)
    return Lists(np.arange(len(items)), items, np.zeros(items.shape), np.zeros(len(items), bool))


def dataset_of(data, block):
    ids = pa.array(list("abcde"))
    catalogue = Catalogue(ids, ids, genres_of([set()] * 5))
    return replace(data, catalogue=catalogue, blocks=data.context.parallelize([block], 1))


def compared(data, block, **systems):
    lists = {name: [lists_of(items) for items in repeats] for name, repeats in systems.items()}
    data = dataset_of(data, block)
    return compare(data.blocks.map(lambda block: (block, lists)), data, "theirs", list_size=2)


@pytest.fixture(scope="module")
def found(data):
    return compared(data, BLOCK, ours=[OURS], theirs=[THEIRS])


def test_a_measurable_user_without_a_list_scores_0_and_counts(found):
    assert found.users == 3
    assert found.metrics["ours"]["recall"] == pytest.approx(2 / 3)
    assert found.metrics["ours"]["coverage"] == pytest.approx(3 / 5)


def test_a_catalogue_without_genres_has_no_genre_metrics(found):
    assert not {"epd", "eild", "with_genres"} & found.metrics["ours"].keys()


def test_cold_users_are_reported_apart(found):
    assert found.systems["ours"].cold == {"users": 1, "precision": 0.5, "recall": 1, "ndcg": 1, "hit_rate": 1}
    assert found.systems["theirs"].cold["recall"] == 0


def test_overlap_and_differences_are_paired_by_user(found):
    ours = found.systems["ours"]
    assert ours.overlaps == {"theirs": pytest.approx(2 / 3)}
    assert ours.differences["recall"].value == pytest.approx((1 + 0.5 - 1) / 3)
    assert not ours.differences["recall"].significant
    assert not found.systems["theirs"].differences


def test_breakdowns_by_history_length_and_by_popularity(found):
    ours = found.systems["ours"]
    by_history = {label: (means["users"], means["recall"]) for label, means in ours.by_history.items()}
    assert by_history == {"1": (1, 1), "2–4": (2, 0.5)}
    new = ours.by_popularity["new"]  # item 3 has no training likes
    assert (new["users"], new["recall"], new["listed"]) == (2, 0.5, pytest.approx(1 / 6))


def test_a_runs_measure_counts_the_same_users(data, found):
    data, lists = dataset_of(data, BLOCK), lists_of(OURS)
    measured = measure(data.blocks.map(lambda block: (block, lists)), data)
    assert measured.means == pytest.approx(found.metrics["ours"])
    assert measured.errors["recall"] == pytest.approx(stats.sem([1, 1, 0]))


def test_a_gain_that_comes_and_goes_with_the_seed_is_not_significant(data):
    block, hit, miss = block_of([[0]] * 40, held_out=[[1]] * 40), [[1, 2]] * 40, [[2, 3]] * 40
    systems = compared(data, block, steady=[hit] * 3, lucky=[hit, miss, miss], theirs=[miss] * 3).systems
    assert systems["steady"].differences["ndcg"].significant
    assert systems["lucky"].differences["ndcg"].p_value < 0.05
    assert not systems["lucky"].differences["ndcg"].significant


def test_only_a_bounded_sample_of_users_is_tested(data, monkeypatch):
    monkeypatch.setattr(comparison, "USERS_TESTED", 3)
    block = block_of([[0]] * 400, held_out=[[1]] * 400)
    found = compared(data, block, ours=[[[1, 2]] * 400], theirs=[[[2, 3]] * 400])
    assert found.users == 400
    assert found.systems["ours"].differences["ndcg"].p_value > 0.001


def test_popularity_bands_hold_a_third_of_the_likes_each():
    assert popularity_bands(np.array([6, 3, 3, 2, 2, 1, 1, 0])).tolist() == [0, 1, 1, 2, 2, 2, 2, 3]


def test_the_interval_is_students():
    values = np.array([0.1, 0.5, 0.2, 0.9])
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert margin(Moments.of(values[:1]) + Moments.of(values[1:])) == pytest.approx((high - low) / 2)
    assert margin(Moments.of(values[:1])) is None


def test_wilcoxon_ignores_ties_and_rounding_errors():
    assert wilcoxon(np.array([0, 1e-17, 1, 2, 3, 4, 5, 6])) == pytest.approx(2 / 2**6)
    assert wilcoxon(np.zeros(9)) == 1


def test_another_systems_unknown_and_repeated_items_keep_their_places_as_misses():
    rows, items, ranks = np.array([(0, 7, 30), (0, 7, 0), (0, -1, 10), (0, 8, 40), (0, 9, 50), (2, 7, 1)]).T
    listed, faults = in_rank_order(rows, items, ranks, (3, 4))
    assert listed.tolist() == [[7, -1, -1, 8], [-1] * 4, [7, -1, -1, -1]]
    assert faults == {"unknown items": 1, "repeated items": 1}
