from dataclasses import replace

import numpy as np
import pytest

from novrec.config.evaluation import EvaluationSettings
from novrec.data.loading import load
from novrec.data.splits import hold_out_latest, hold_out_since, split
from novrec.errors import InputError
from tests.made import block_of, lists_of

# Item 0 is taken before time 10, item 1 before and after it, and item 2 after it.
REPEATER = [[(0, 3, 3), (1, 1, 12), (2, 15, 15)]]


def test_a_pair_that_began_before_the_cut_is_history_alone():
    block = hold_out_since(block_of(REPEATER), cut=10, exclude_seen=True)
    assert (lists_of(block.likes), lists_of(block.held_out)) == ([[1, 0]], [[2]])


def test_a_later_repeat_is_a_test_like_when_seen_items_may_be_listed():
    block = hold_out_since(block_of(REPEATER), cut=10, exclude_seen=False)
    assert (lists_of(block.likes), lists_of(block.held_out)) == ([[1, 0]], [[1, 2]])


def test_nothing_after_the_cut_stays_in_the_history():
    block = hold_out_since(block_of(REPEATER, passed=[[(5, 2, 2), (6, 11, 11)]]), cut=10, exclude_seen=True)
    assert block.likes.last_times.tolist() == [1, 3]
    assert lists_of(block.passed) == [[5]]


@pytest.mark.parametrize(("likes", "due"), [(1, 0), (2, 1), (5, 1), (6, 2), (15, 3)])
def test_a_users_latest_fifth_is_rounded_up_but_is_never_all(likes, due):
    block = block_of([[(item, item, item) for item in range(likes)]])
    assert lists_of(hold_out_latest(block, 0.2, np.zeros(likes), True).held_out) == [list(range(likes - due, likes))]


def test_likes_at_the_same_time_are_ordered_by_chance_and_not_by_id():
    block = block_of([[(item, 7, 7) for item in range(3)]])
    cut = hold_out_latest(block, 0.2, np.array([0.9, 0.1, 0.5]), exclude_seen=True)
    assert (lists_of(cut.likes), lists_of(cut.held_out)) == ([[1, 2]], [[0]])


def sides(data, seed=1, **settings):
    blocks = split(data, EvaluationSettings(**settings), seed).data.blocks.collect()
    return [
        {
            (block.user_ids[user].as_py(), item)
            for block in blocks
            for user, row in enumerate(lists_of(getattr(block, side)))
            for item in row
        }
        for side in ("likes", "held_out")
    ]


def test_a_random_split_follows_the_seed_and_not_the_blocks(spark, data, config_with):
    training, test = sides(data)
    assert not training & test
    assert len(training | test) == data.counts.likes
    assert len(test) == pytest.approx(0.2 * data.counts.likes, rel=0.15)
    assert sides(load(spark, config_with(model={"blocks": 1})).data) == [training, test]
    assert len(sides(data, seed=2)[1] & test) < 0.3 * len(test)


def test_one_cut_in_time_leaves_the_fraction_after_it(data):
    facts = split(data, EvaluationSettings(split="time", fraction=0.25), seed=1).facts
    assert facts == {"training_likes": 160 * 9, "test_likes": 160 * 3, "users": 160, "cut": "2023-11-23 22:13:20+00:00"}


def test_a_split_that_cannot_be_made_names_the_setting(data):
    with pytest.raises(InputError, match=r"interactions\.time"):
        split(replace(data, timed=False), EvaluationSettings(split="last"), seed=1)
    with pytest.raises(InputError, match="No user has both"):
        split(data, EvaluationSettings(split="time", cut="2030-01-01"), seed=1)
