import pandas as pd
import pytest

from novrec.config.loading import parse_config
from novrec.pipeline.run import run
from novrec.pipeline.show import Listed, _in_order, show

# Ann's events, as item and day. Only "c" is repeated, and the others like "a" most and "d" least.
ANN = [("c", 1), ("c", 2), ("c", 3), ("d", 4), ("a", 5), ("b", 5), ("e", 6)]
OTHERS = [(f"u{user}", item, 1) for item, users in {"a": 5, "b": 3, "e": 2, "f": 5}.items() for user in range(users)]


@pytest.mark.parametrize(("time", "order"), [("day", "eabdc"), (None, "cabed")])
def test_the_latest_likes_come_first_or_else_the_strongest(spark, tmp_path, time, order):
    rows = [("ann", *event) for event in ANN] + OTHERS
    pd.DataFrame(rows, columns=["user_id", "item_id", "day"]).to_parquet(tmp_path / "log.parquet")
    interactions = {"path": str(tmp_path / "log.parquet"), "time": time}
    tables = {"interactions": interactions, "model": {"kind": "popular"}, "output": {"path": str(tmp_path / "out")}}
    likes = show(run(parse_config(tables), spark), "ann").likes
    assert ("".join(likes), likes["c"], likes["a"]) == (order, 3, 1)


def test_among_equal_counts_the_likes_behind_the_list_are_the_strongest():
    listed = [Listed("x", 1, "hybrid", ["b", "a"]), Listed("y", 1, "hybrid", ["b"])]
    assert list(_in_order({"likes": [*"abcd"], "counts": [1, 1, 1, 2]}, listed, timed=False)) == [*"dbac"]
