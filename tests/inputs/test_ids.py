"""One id has one spelling, within an input and between two."""

import pyarrow as pa
import pytest

from novrec.errors import InputError
from novrec.inputs import check_ids_match
from novrec.inputs.ids import id_faults
from tests.inputs.reading import log_of, saved, scanned


@pytest.mark.parametrize(
    ("ids", "fault"),
    [
        (["101", "7", "101.0"], '"101", "101.0"'),
        (["100000", "1e+05"], '"100000", "1e+05"'),
        (["12345678", "1.2345678E7"], '"1.2345678E7", "12345678"'),
        (["Zoë", "Zoe\u0308"], '"Zoe<COMBINING DIAERESIS>", "Zoë"'),
        (["9.78014E+12"], "rounded"),
        (["9,78014E+12"], "rounded"),
        (["1.2345678901234568e+16"], "rounded"),
        (['{"$oid": "5f"}', "5f"], "has JSON"),
        (['["a"]'], "has JSON"),
    ],
)
def test_ids_that_cannot_be_trusted_are_shown(ids, fault):
    assert fault in min(id_faults(pa.array(ids)))


def test_ids_that_only_look_odd_are_kept():
    ids = ["007", "7", "1.0", "1.1", "1.10", "1e+05", "12e45", "1E5", "{3F25-04E0}", "[deleted]", "14000.17672256"]
    assert list(id_faults(pa.array(ids))) == []


def test_two_spellings_in_different_parts_of_a_log_are_refused_with_a_cast_that_mends_them(spark, tmp_path, large):
    saved(tmp_path / "1.csv", "visitor,item_id\n101,a\n100000,a\n")
    saved(tmp_path / "2.csv", "visitor,item_id\n101.0,a\n1e+05,a\n")
    with pytest.raises(InputError, match=r'(?s)column "visitor". spells.*"100000", "1e\+05".*decimal\(38, 0\)'):
        scanned(spark, path=str(tmp_path), user="visitor")
    query = "SELECT CAST(visitor AS decimal(38, 0)) AS user_id, item_id FROM source"
    assert sorted(scanned(spark, path=str(tmp_path), query=query).some_users.to_pylist()) == ["100000", "101"]


def test_a_json_object_is_no_id(spark, tmp_path):
    path = saved(tmp_path / "a.json", '{"user_id": "5f", "item_id": 1}\n{"user_id": {"$oid": "5f"}, "item_id": 2}')
    with pytest.raises(InputError, match=r'a\.json .column "user_id". has JSON'):
        scanned(spark, path=path)
    query = "SELECT coalesce(get_json_object(user_id, '$.$oid'), user_id) AS user_id, item_id FROM source"
    assert log_of(spark, path=path, query=query)[0] == [("5f", "1"), ("5f", "2")]


@pytest.mark.parametrize("spelling", ["{}.0", "0{}", " {}", "{:03}"])
def test_ids_that_are_spelled_otherwise_are_shown_both_ways(spelling):
    numbers = range(12, 112)
    ours, theirs = pa.array(map(str, numbers)), pa.array(map(spelling.format, numbers))
    with pytest.raises(InputError, match=f'log has "12" where items has "{spelling.format(12)}"'):
        check_ids_match("log", ours, "items", theirs, spelling_only=True)


def test_even_one_id_that_went_through_a_float_is_shown():
    common = [str(number) for number in range(100)]
    with pytest.raises(InputError, match=r'log has "1e\+05" where items has "100000"'):
        check_ids_match("log", pa.array([*common, "1e+05"]), "items", pa.array([*common, "100000"]))


def test_even_one_id_whose_accent_is_stored_in_another_way_is_shown():
    common = [str(number) for number in range(100)]
    with pytest.raises(InputError, match='log has "Zoë" where deny has "Zoe<COMBINING DIAERESIS>"'):
        check_ids_match("log", pa.array([*common, "Zoë"]), "deny", pa.array([*common, "Zoe\u0308"]))


def test_ids_may_match_in_part_but_not_nowhere():
    ours, others = pa.array(["1", "2", "3"]), pa.array(["a", "b"])
    check_ids_match("log", ours, "items", pa.array(["3", "03", "4"]))
    check_ids_match("log", ours, "deny", others, spelling_only=True)
    with pytest.raises(InputError, match=r'No id in log \("1", "2", "3"\) is in items \("a", "b"\)'):
        check_ids_match("log", ours, "items", others)
