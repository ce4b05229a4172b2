import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from novrec.data.assembly import likes_and_passed
from novrec.data.loading import block_count
from novrec.data.validation import validation_likes
from tests.made import block_of, dataset_of, lists_of, rows_of

events = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5), st.integers(0, 4), st.booleans()), max_size=40)


@given(events, st.booleans())
def test_a_pairs_latest_event_decides_and_among_equals_a_like_wins(events, timed):
    users, items, times, liked = np.array(events, np.int32).reshape(-1, 4).T
    likes, passed = likes_and_passed(users, items, liked > 0, times.astype(float) if timed else None, 4)
    for user in range(4):
        deciding = {}
        for item, time, like in (event[1:] for event in events if event[0] == user):
            deciding[item] = max(deciding.get(item, (-1, False)), (time * timed, like))
        assert likes[user].tolist() == [k for _, k in sorted((t, k) for k, (t, like) in deciding.items() if like)]
        assert passed[user].tolist() == sorted(item for item, (_, like) in deciding.items() if not like)


@given(st.lists(st.lists(st.integers(0, 9)), min_size=1), st.data())
def test_rows_are_taken_and_filtered_like_lists(lists, data):
    rows, chosen = rows_of(lists), data.draw(st.lists(st.integers(0, len(lists) - 1)))
    assert lists_of(rows.take(np.array(chosen, int))) == [lists[row] for row in chosen]
    assert lists_of(rows.keep(rows.items > 4)) == [[item for item in each if item > 4] for each in lists]


KEYS = pd.util.hash_array(np.arange(200))


def hidden(likes, share=1.0):
    block = block_of(likes)
    return lists_of(block.hold_out(validation_likes(block, KEYS, share)).held_out)


def test_validation_hides_a_few_likes_of_a_share_of_the_users_and_never_all():
    assert {len(each) for each in hidden([range(100)] * 50)} == {5}
    assert {len(each) for each in hidden([[user] for user in range(100)])} == {0}
    assert 220 < sum(map(bool, hidden([range(100)] * 1000, share=0.25))) < 280


def test_new_likes_do_not_bring_a_learned_one_into_the_validation_slice():
    for before, after in zip(hidden([range(20)] * 100), hidden([range(60)] * 100), strict=True):
        assert {item for item in after if item < 20} <= set(before)


def test_a_timed_log_hides_each_users_latest(spark):
    log = pd.DataFrame({"user_id": 1, "item_id": range(10), "at": range(1_700_000_010, 1_700_000_000, -1)})
    [block] = dataset_of(spark, log, interactions={"table": "log", "time": "at"}).blocks.collect()
    assert block.likes.items[validation_likes(block, KEYS, 1.0)].tolist() == [1, 0]


def test_blocks_grow_with_the_data_and_stay_small():
    assert block_count(rows=1000, likes=1000) == 1
    for rows, likes in ((2 * 10**7, 2 * 10**6), (10**9, 10**9), (10**10, 10**8)):
        blocks = block_count(rows, likes)
        assert rows / blocks <= 5_000_000
        assert likes / blocks <= 1_000_000
