"""Numbers, times and list cells."""

from datetime import UTC, date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

from novrec.errors import InputError
from novrec.inputs import text_files
from novrec.inputs.cells import value_lists
from novrec.inputs.numbers import number
from novrec.inputs.times import formats_of
from tests.inputs.reading import items_of, log_of, saved

AFTERNOON = datetime(2024, 1, 31, 15, 4, tzinfo=UTC).timestamp()
MIDNIGHT = datetime(2024, 1, 31, tzinfo=UTC).timestamp()


def timed(spark, tmp_path, times, **settings):
    content = "user_id;item_id;time\n" + "".join(f"{user:02};1;{time}\n" for user, time in enumerate(times))
    rows, _ = log_of(spark, path=saved(tmp_path / "log.csv", content), time="time", **settings)
    return [time for *_, time in rows]


def test_numbers_are_read_as_people_write_them_and_an_unclear_one_needs_the_decimal_mark(elsewhere):
    expected = {  # with no mark named, with a comma, with a point
        "4.5": (4.5, 4.5, 4.5),
        "4,5": (4.5, 4.5, None),
        "-1e2": (-100, -100, -100),
        "1,234": (None, 1.234, 1234),
        "1.234": (1.234, 1234, 1.234),
        "0,125": (0.125, 0.125, 125),
        "1\u00a0234,5": (1234.5, 1234.5, None),
        "1.234,5": (1234.5, 1234.5, None),
        "1,234,567": (1234567, None, 1234567),
        "４": (4, 4, 4),
        "four": (None, None, None),
    }
    texts = elsewhere.createDataFrame([(text,) for text in expected], "text string")
    rows = texts.select("text", *(number(F.col("text"), mark) for mark in (None, ",", "."))).collect()
    assert {row[0]: row[1:] for row in rows} == expected


def test_an_unclear_rating_names_the_key_that_settles_it(spark, tmp_path):
    path = saved(tmp_path / "log.csv", "user_id;item_id;plays\n" + "1;2;3\n" * 200 + "1;3;1,234\n")
    with pytest.raises(InputError, match=r"(?s)1,234.*interactions.decimal"):
        log_of(spark, path=path, rating="plays")


def test_times_in_text_are_utc_unless_they_name_a_zone(elsewhere, tmp_path):
    spellings = ["2024-01-31 15:04:00", "2024-01-31T15:04Z", "2024-01-31T16:04:00.000+01:00", "2024-01-31 15:04:00 UTC"]
    spellings += [
        "1706713440",
        "1706713440000",
        "1706713440000000",
        "1,706,713,440",
        "202401311504",
        "20240131150400",
        "31/01/2024 15:04",
    ]
    assert timed(elsewhere, tmp_path, [*spellings, "2024-01-31"]) == [AFTERNOON] * len(spellings) + [MIDNIGHT]


def test_spreadsheet_serial_numbers_are_dates(spark, tmp_path):
    assert timed(spark, tmp_path, ["45322,6277778", "45322"]) == [AFTERNOON, MIDNIGHT]


@pytest.mark.parametrize(
    "spelled",
    [
        "1/31/2024 3:04 PM",
        "1/31/24 15:04",
        "31.01.2024 15:04",
        "31-01-2024 15:04:00",
        "2024/01/31 15:04",
        "31 Jan 2024 15:04",
        "31-Jan-24 15:04",
        "January 31, 2024 3:04:00 PM",
    ],
)
def test_a_spreadsheets_spelling_is_worked_out(spelled):
    (form,) = formats_of([spelled], "log.csv")
    assert datetime.strptime(spelled, form).replace(tzinfo=UTC).timestamp() == AFTERNOON


def test_one_clear_date_settles_the_order_for_the_rest():
    assert formats_of(["01/02/2024", "13/02/2024"], "log.csv") == ["%d/%m/%Y"]
    assert formats_of(["01/02/2024", "02/13/2024"], "log.csv") == ["%m/%d/%Y"]
    assert formats_of(["01.02.2024"], "log.csv") == ["%d.%m.%Y"]


def test_a_file_with_both_orders_is_refused():
    with pytest.raises(InputError, match='"13/02/2024" and "02/14/2024"'):
        formats_of(["13/02/2024", "15/02/2024", "02/14/2024"], "log.csv")


def test_a_short_year_that_may_come_first_is_not_read_as_the_day():
    with pytest.raises(InputError, match=r'(?s)"24-01-68", the year may come first.*"%d-%m-%y"'):
        formats_of(["24-01-02", "24-01-68"], "log.csv")


def test_every_row_has_a_say_in_how_times_are_read(spark, tmp_path, monkeypatch, large):
    monkeypatch.setattr(text_files, "HEAD_BYTES", 60)
    assert timed(spark, tmp_path, ["01/01/2024 15:04"] * 5 + ["31/01/2024 15:04"])[-1] == AFTERNOON
    assert timed(spark, tmp_path, ["45322"] * 5 + ["99999"]) == [45322] * 5 + [99999]  # a counter after all


def test_every_row_of_a_table_has_a_say_too(spark, monkeypatch):
    monkeypatch.setattr("novrec.inputs.times.SAMPLE_ROWS", 1)
    query = "SELECT 1 AS user_id, * FROM VALUES (1, '01/01/2024'), (2, '31/01/2024') AS rows (item_id, time)"
    assert log_of(spark, query=query, time="time")[0] == [(1, 1, MIDNIGHT - 30 * 86_400), (1, 2, MIDNIGHT)]


def test_day_or_month_first_is_not_guessed(spark, tmp_path):
    with pytest.raises(InputError, match=r'(?s)"01/02/2024".*time_format to "%d/%m/%Y" \(day first\) or "%m/%d/%Y"'):
        timed(spark, tmp_path, ["01/01/2024", "01/02/2024"])
    assert timed(spark, tmp_path, ["01/02/2024"], time_format="%d/%m/%Y") == [MIDNIGHT + 86_400]


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (pa.timestamp("us"), datetime(2024, 1, 31, 15, 4), AFTERNOON),
        (pa.timestamp("ms", "UTC"), datetime(2024, 1, 31, 15, 4, tzinfo=UTC), AFTERNOON),
        (pa.date32(), date(2024, 1, 31), MIDNIGHT),
        (pa.int64(), 1706713440 * 10**9, AFTERNOON),
        (pa.timestamp("ns"), datetime(2024, 1, 31, 15, 4), AFTERNOON),
        (pa.int32(), 20240131, MIDNIGHT),
        (pa.string(), "2024-01-31 15:04:00", AFTERNOON),
    ],
    ids=str,
)
def test_typed_times_do_not_depend_on_the_sessions_zone(elsewhere, tmp_path, kind, value, expected):
    pq.write_table(pa.table({"user_id": [1], "item_id": [2], "time": pa.array([value], kind)}), tmp_path / "log")
    assert log_of(elsewhere, path=str(tmp_path / "log"), time="time") == ([(1, 2, expected)], {})


def test_rows_end_with_the_day_as_of(spark, tmp_path):
    edges = ["2024-01-29 23:59:59", "2024-01-30 00:00:00", "2024-01-31 23:59:59", "2024-02-01 00:00:00"]
    as_of, inside = date(2024, 1, 31), [MIDNIGHT - 86_400, MIDNIGHT + 86_399]
    assert timed(spark, tmp_path, edges, as_of=as_of) == [MIDNIGHT - 86_401, *inside]
    with pytest.raises(InputError, match="4 rows are outside the window"):
        timed(spark, tmp_path, edges, as_of=date(2020, 1, 1))


def test_a_window_is_not_cut_from_numbers_that_are_no_epoch_times(spark, tmp_path):
    with pytest.raises(InputError, match=r"(?s)1234.*time_format"):
        timed(spark, tmp_path, ["1234"], as_of=date(2024, 1, 1))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["a|b", " b | a |b", "", None, "(no genres listed)"], [["a", "b"], ["b", "a"], [], [], []]),
        (["['a', 'b, c']", "[]", '["it\'s", None]'], [["a", "b, c"], [], ["it's"]]),
        (['["a\\/b", "\\u00e9\\ud83d\\ude00"]', "['a' 'b'\n 'c']"], [["a/b", "é😀"], ["a", "b", "c"]]),
        (["[a, b c]", '{a,"b, c"}', "[1, 2]", "('a',)"], [["a", "b c"], ["a", "b, c"], ["1", "2"], ["a"]]),
        (["a, b", "b, c", "a"], [["a", "b"], ["b", "c"], ["a"]]),
        (["Health, Mind|Art", "[REC]|Art"], [["Health, Mind", "Art"], ["[REC]", "Art"]]),
        (["Café", "Café", "cafe\u0301", "CAFÉ."], [["Café"]] * 4),
        ([["a", None, " a"], None], [["a"], []]),
    ],
)
def test_a_list_cell_gives_the_values_that_a_person_sees(cells, values):
    assert value_lists(pa.array(cells), None, "genres").to_pylist() == values


def test_a_cell_that_may_be_one_value_or_several_names_the_key():
    cells = pa.array(["King, Stephen", "Austen, Jane"])
    with pytest.raises(InputError, match=r"items\.separator"):
        value_lists(cells, None, "authors")
    assert value_lists(cells, "|", "authors")[0].as_py() == ["King, Stephen"]
    assert value_lists(cells, ",", "authors")[0].as_py() == ["King", "Stephen"]
    with pytest.raises(InputError, match=r"items\.query"):
        value_lists(pa.array(["[{'id': 1, 'name': 'Drama'}]"]), None, "genres")


def test_features_keep_their_kinds(spark, tmp_path):
    table = {"item_id": [1.0, 2.0], "Year": [1999, None], "by": [["a", "b"], []], "about": ["x|y", None]}
    pq.write_table(pa.table(table), tmp_path / "items.parquet")
    first, second = items_of(spark, path=str(tmp_path), features={"year": "category", "by": "tags", "about": "text"})
    assert list(first.values()) == ["1", None, [], "1999", ["a", "b"], "x|y"]
    assert list(second.values()) == ["2", None, [], None, [], None]
