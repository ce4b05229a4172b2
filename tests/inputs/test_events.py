"""Kinds of event, counts, baskets, and ratings that are true or false."""

import pytest

from novrec.errors import InputError
from novrec.inputs.ids import code_of
from tests.inputs.reading import log_of, saved, stored

COLUMNS = {"rating": "stars", "min_rating": 4, "event": "kind", "count": "quantity", "basket": "invoice"}


def test_a_view_needs_no_rating_count_or_basket_and_a_basket_id_is_an_id(spark, tmp_path):
    rows = ["a,1,, View ,,", "a,2,2,ＢＵＹ,3,101", "a,3,5,Buy.,-1,101.0", "a,4,NA,2.0,NULL,0101"]
    rows += ["a,5,good,buy,1,1", "a,6,5,,1,1", "a,7,5,buy,many,1", "a,8,5,buy,1e40,1"]
    path = saved(tmp_path / "log.csv", "\n".join(["user_id,item_id,stars,kind,quantity,invoice", *rows]))
    found, skipped = log_of(spark, path=path, max_unusable=0.5, **COLUMNS)
    assert [row[2:5] for row in found] == [(4, "view", 1), (2, "buy", 3), (5, "buy", -1), (4, "2", 1)]
    none, first, same, other = (row[5] for row in found)
    assert (none, first == same, first == other) == (None, True, False)
    assert {reason: each["rows"] for reason, each in skipped.items()} == {
        "a rating that is not a number": 1,
        "no event": 1,
        "a count that is not a number": 2,
    }


def test_a_day_on_which_pandas_made_floats_has_the_same_kinds_and_baskets(spark, tmp_path):
    nan, ids = float("nan"), {"user_id": ["a", "a"], "item_id": ["1", "2"]}
    stored(tmp_path / "1.parquet", **ids, stars=[5, 5], kind=[1, 1], quantity=[2, 2], invoice=[12_345_678] * 2)
    stored(tmp_path / "2.parquet", **ids, stars=[5, nan], kind=[1.0] * 2, quantity=[2, nan], invoice=[12_345_678, nan])
    (one, twin, view, _), skipped = log_of(spark, path=str(tmp_path), **COLUMNS)
    assert (one == twin, one[3], view[2:], skipped) == (True, "1", (4, "1", 1, None), {})


def test_a_float_zero_is_the_code_0(spark):
    rows = spark.createDataFrame([(0.0,), (1e7,), (2.5,), (None,)], "kind double")
    assert [row[0] for row in rows.select(code_of(rows, "kind")).collect()] == ["0", "10000000", "2.5000000000", None]


@pytest.mark.parametrize(
    ("key", "value", "message"), [("basket", "5.36E+11", "rounded or fractional basket"), ("count", "1.250", "decimal")]
)
def test_a_rounded_basket_or_an_unclear_count_is_refused(spark, tmp_path, key, value, message):
    path = saved(tmp_path / "log.csv", f"user_id;item_id;x\na;1;{value}\na;2;1\n")
    with pytest.raises(InputError, match=message):
        log_of(spark, path=path, max_unusable=1, **{key: "x"})


@pytest.mark.parametrize(("threshold", "false"), [({}, -1), ({"min_rating": 1}, 0)])
def test_false_is_no_like(spark, tmp_path, threshold, false):
    path = saved(tmp_path / "log.csv", "user_id,item_id,liked\na,1,True\na,2,FALSE\na,3,t\n")
    assert [row[2] for row in log_of(spark, path=path, rating="liked", **threshold)[0]] == [1, false, 1]
