import pyarrow as pa
import pytest

from novrec.runs.readback import SAMPLED_USERS, change, read_back
from novrec.storage import Folder


@pytest.fixture
def written(spark):
    return lambda path, *parts: read_back(spark, saved(path, *parts))


def saved(path, *parts):
    folder = Folder(path)
    folder.write_bytes("_SUCCESS", b"")
    for number, lists in enumerate(parts):
        rows = [
            {"user_id": user, "item_id": item, "rank": rank, "score": 1.0 if item else float("nan")}
            | {"source": "popular" if user == 2 else "bpr"}
            for user, items in lists.items()
            for rank, item in enumerate(items, 1)
        ]
        types = {"user_id": pa.int64(), "item_id": pa.int32(), "rank": pa.int32(), "score": pa.float32()}
        folder.write_table(
            f"part-{number}.parquet", pa.Table.from_pylist(rows, pa.schema(types | {"source": pa.string()}))
        )
    return folder


def test_counts_cover_every_part(tmp_path, written):
    found = written(tmp_path, {1: [7, 8], 2: [8, 9]}, {}, {3: [7, 0]})
    assert (found.rows, found.users, len(found.items), found.broken_rows, found.users_with_fallback) == (6, 3, 3, 1, 1)


def test_change_is_the_share_of_new_items_among_users_in_both_runs(tmp_path, written):
    before = written(tmp_path / "a", {1: [7, 8], 2: [8, 9]})
    assert change(written(tmp_path / "b", {1: [8, 7], 2: [9, 7], 3: [5, 6]}).sample, before.sample) == 0.25
    assert change(written(tmp_path / "c", {3: [5, 6]}).sample, before.sample) is None


def test_the_sample_is_bounded_and_does_not_depend_on_the_parts(tmp_path, written):
    users = range(1, SAMPLED_USERS + 500)
    whole = written(tmp_path / "a", {user: [user] for user in users}).sample
    split = written(tmp_path / "b", *({user: [user] for user in users[first::4]} for first in range(4))).sample
    assert len(whole) == SAMPLED_USERS
    assert whole.sort_by("key").to_pylist() == split.sort_by("key").to_pylist()
