"""Columnar files, tables, queries, and the rows that cannot be used."""

import gzip
import re
import tomllib
from datetime import date

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

from novrec.data import scan
from novrec.data.loading import load
from novrec.errors import InputError
from novrec.inputs import Reader, items, limits, reading, text_files
from tests.inputs.reading import config_of, items_of, log_of, saved, scanned


@pytest.mark.parametrize(("name", "write"), [("a.parquet", pq.write_table), ("a.orc", pyarrow.orc.write_table)])
def test_partitioned_parts_are_read_by_name_with_their_own_types(spark, tmp_path, name, write):
    parts = {
        "stars=4": {"user.id": [2**60 + 1, None], "item_id": ["a", "b"]},
        "stars=5": {"item_id": ["c"], "user.id": [-1]},
    }
    for folder, columns in parts.items():
        (tmp_path / folder).mkdir()
        write(pa.table(columns), tmp_path / folder / name)
    rows, skipped = log_of(spark, path=str(tmp_path), user="user.id", rating="stars", max_unusable=0.5)
    assert rows == [(-1, "c", 5.0), (2**60 + 1, "a", 4.0)]
    assert skipped == {"no user id": {"rows": 1, "examples": [", b, 4"]}}


def test_ids_that_pandas_made_floats_are_integers_again_unless_it_rounded_them(spark):
    rows, _ = log_of(spark, query="SELECT 12D AS user_id, 3 AS item_id, 4.1F AS r", rating="r")
    assert repr(rows) == "[(12, 3, 4.1)]"
    with pytest.raises(InputError, match='rounded or fractional user id in column "user_id"'):
        log_of(spark, query="SELECT 1e17 AS user_id, 3 AS item_id")
    with pytest.raises(InputError, match=r"(?s)holds binary.*hex\(\)"):
        log_of(spark, query="SELECT X'01' AS user_id, 3 AS item_id")


def test_a_query_joins_sources_fills_the_date_and_leaves_the_callers_views_alone(spark, tmp_path):
    spark.sql("SELECT 'a' AS user_id, 'bought' AS item_id").createOrReplaceTempView("orders")
    spark.range(3).createOrReplaceTempView("source")
    before = spark.catalog.listTables(), spark.sql("SET").collect()
    saved(tmp_path / "2027-01-31.csv", "Views\nvisitor;page;weight\nb;low;0,5\nb;none;0\n")
    query = """WITH seen AS (SELECT visitor, page FROM views WHERE weight > 0)
        SELECT * FROM source UNION ALL SELECT * FROM seen UNION ALL SELECT 'c', '{date}' -- all of them"""
    sources = {"views": str(tmp_path / "{date}.csv"), "unused": "absent.csv"}
    rows, _ = log_of(spark, date(2027, 1, 31), sources, table="orders", query=query)
    assert rows == [("a", "bought"), ("b", "low"), ("c", "2027-01-31")]
    assert (spark.catalog.listTables(), spark.sql("SET").collect()) == before
    assert spark.table("source").count() == 3
    for view in ("orders", "source"):
        spark.catalog.dropTempView(view)


@pytest.mark.parametrize("small_bytes", [0, 1000])
def test_a_query_does_not_hide_lines_that_could_not_be_parsed(spark, tmp_path, monkeypatch, small_bytes):
    monkeypatch.setattr(text_files, "SMALL_BYTES", small_bytes)
    path = saved(tmp_path / "log.csv", "user_id,item_id,n\n1,2,1\n1,3,0\n1,4\n")
    rows, skipped = log_of(spark, path=path, query="SELECT * FROM source WHERE n > 0;", max_unusable=0.5)
    assert (rows, skipped) == ([("1", "2")], {"the wrong number of fields": {"rows": 1, "examples": ["1,4"]}})


def test_items_come_from_a_query_with_their_type(spark):
    query = "SELECT 7 AS item_id, array('a', 'b') AS genres"
    reader = Reader(spark, config_of(items={"query": query, "genres": "genres"}))
    assert reader.items().to_pylist() == [{"item_id": "7", "title": None, "genres": ["a", "b"]}]
    assert reader.item_type.simpleString() == "int"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"table": "no_such_table"}, "no_such_table"),
        ({"query": "SELECT nonsense FROM range(1)"}, "`nonsense` cannot be resolved"),
        ({"query": "DROP TABLE events"}, "interactions.query"),
        ({"path": "nowhere://key:hunter2@bucket/log"}, r"Cannot list nowhere://\*\*\*@bucket"),
    ],
)
def test_a_bad_table_query_or_store_is_an_input_error(spark, settings, message):
    with pytest.raises(InputError, match=message) as raised:
        log_of(spark, **settings)
    assert "hunter2" not in str(raised.value)


def test_a_broken_file_that_only_the_scan_finds_is_an_input_error(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "SMALL_BYTES", 0)
    monkeypatch.setattr(text_files, "HEAD_BYTES", 100)
    content = gzip.compress("".join(["user_id,item_id\n", *(f"{n},{n * n}\n" for n in range(200_000))]).encode())
    config = config_of(interactions=saved(tmp_path / "log.csv.gz", content[:-1000]))
    with pytest.raises(InputError, match=r"Cannot read .*log\.csv\.gz"):
        load(spark, config)


def test_a_query_that_fails_on_a_row_is_an_input_error(spark):
    query = "SELECT id AS user_id, element_at(array(1), CAST(id AS int)) AS item_id FROM range(1)"
    with pytest.raises(InputError, match="index"), reading("the log"):
        log_of(spark, query=query)


@pytest.mark.parametrize("small_bytes", [0, 1000])
def test_a_store_that_only_hadoop_reaches_reads_like_a_local_one(
    spark, tmp_path, monkeypatch, hadoop_folder, small_bytes
):
    monkeypatch.setattr(text_files, "SMALL_BYTES", small_bytes)
    saved(tmp_path / "out/my log/user_id=a/1.csv.gz", gzip.compress(b"item_id\n1\n"))
    saved(tmp_path / "out/my log/user_id=b/2.csv", "item_id\n2\n")
    saved(tmp_path / "out/my log/_temporary/3.csv", "item_id\n3\n")
    for path in ("my log", "my log/user_id=*"):
        assert log_of(spark, path=(hadoop_folder / path).uri) == ([("a", "1"), ("b", "2")], {})
    with pytest.raises(InputError, match="no data files"):
        log_of(spark, path=(hadoop_folder / "absent").uri)


def test_a_local_file_is_found_where_the_default_store_is_another(spark, tmp_path, hadoop_folder):
    path = saved(tmp_path / "sink/a.csv", "user_id,item_id\n1,2\n")
    saved(tmp_path / "sink/b.csv", "user_id,item_id\n3,4\n")
    saved(tmp_path / "sink/_spark_metadata/0", 'v1\n{"path": "file:/sink/a.csv"}')
    spark.conf.set("fs.defaultFS", hadoop_folder.uri.removesuffix("data/out"))
    try:
        for pattern in (path, tmp_path / "sink/*.csv"):
            assert log_of(spark, path=f"file://{pattern}") == ([("1", "2")], {})
    finally:
        spark.conf.unset("fs.defaultFS")


def test_the_files_are_fixed_when_first_read(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "SMALL_BYTES", 0)
    path = saved(tmp_path / "a.csv", "user_id,item_id\n1,2\n")
    reader = Reader(spark, config_of(interactions=str(tmp_path)))
    reader.interactions()
    saved(tmp_path / "b.csv", "user_id,item_id\n3,4\n")
    assert reader.interactions().count() == 1
    assert [(file["input"], file["path"], file["bytes"]) for file in reader.files] == [("interactions", path, 20)]


def test_a_few_unusable_rows_are_logged_with_examples_as_plain_text(spark, tmp_path, caplog):
    content = "user_id,item_id,rating\n" + "1,2,5\n" * 300 + "1,3,NaN\n1,4,\x1b[31mred\n,5,5\n"
    rows, skipped = log_of(spark, path=saved(tmp_path / "log.csv", content), rating="rating")
    assert len(rows) == 300
    assert {reason: found["rows"] for reason, found in skipped.items()} == {
        "a rating that is not a number": 2,
        "no user id": 1,
    }
    assert (
        r'2 rows with a rating that is not a number in column "rating", such as "1, 3, NaN", "1, 4, \x1b[31mred"'
        in caplog.messages[0]
    )


def test_too_many_unusable_rows_fail_with_the_share_that_lets_them_through(spark, tmp_path):
    content = "User ID;item_id;rating;time\n1;2;4,5;9\n1;3;NaN;9\n1;4;good;9\n;5;5;9\n1;;5;9\n1;6;5;soon\n"
    settings = {"path": saved(tmp_path / "log.csv", content), "rating": "rating", "time": "time"}
    with pytest.raises(InputError, match="5 of 6 rows cannot be used") as raised:
        log_of(spark, **settings)
    suggested = tomllib.loads(re.search(r"interactions\.(max_unusable = \S*\d)", str(raised.value))[1])
    assert log_of(spark, **settings, **suggested)[0] == [("1", "2", 4.5, 9.0)]


def test_of_rows_with_one_item_id_the_same_is_kept_in_any_order(tmp_path):
    rows = ["1,short", "1,the longer", "2,same", "2,same"]
    for order in (rows, rows[::-1]):
        path = saved(tmp_path / "items.csv", "\n".join(["item_id,title", *order]))
        assert [item["title"] for item in items_of(path=path, title="title", max_unusable=0.3)] == [
            "the longer",
            "same",
        ]
    with pytest.raises(InputError, match="1 row with an id that another row has"):
        items_of(path=path, title="title")


def test_a_catalogue_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ITEMS", 2)
    with pytest.raises(InputError, match="has 3 items, and the limit is 2"):
        items_of(path=saved(tmp_path / "items.csv", "item_id\n1\n2\n3\n"))


def test_a_query_takes_for_numbers_only_the_text_that_it_compares(spark, tmp_path, monkeypatch, either_size):
    monkeypatch.setattr(text_files, "HEAD_BYTES", 50)  # the fraction comes later
    rows = ["client,part,weight", *["1.10,2.50,0"] * 9, "1400000000.1767225610,2.50,0.5", "1.10,2.5,1"]
    query = "SELECT concat('ga:', client) AS user_id, part AS item_id FROM source WHERE weight > 0 AND client != ''"
    found, _ = log_of(spark, path=saved(tmp_path / "log.csv", "\n".join(rows)), query=query)
    assert found == [("ga:1.10", "2.5"), ("ga:1400000000.1767225610", "2.50")]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM (SELECT user_id, part AS item_id, price AS paid FROM source) WHERE paid > 10",
        "SELECT user_id, part AS item_id FROM source ORDER BY user_id, price DESC, part LIMIT 1",
        "SELECT user_id, max_by(part, price) AS item_id FROM source GROUP BY user_id",
    ],
)
def test_a_query_compares_prices_as_numbers_and_leaves_an_id_that_looks_like_one(spark, tmp_path, query):
    path = saved(tmp_path / "log.csv", "user_id,part,price\na,1.1,9.5\na,1.10,10.25\n")
    assert log_of(spark, path=path, query=query)[0] == [("a", "1.10")]


def test_a_query_does_not_guess_what_a_comma_marks(spark, tmp_path):
    path = saved(tmp_path / "log.csv", "user_id;item_id;price\na;1;1,250\nb;2;3\n")
    settings = {"path": path, "query": "SELECT * FROM source WHERE price > 2"}
    with pytest.raises(InputError, match=r'(?s)log.csv .column "price"..*decimal'):
        log_of(spark, **settings)
    assert log_of(spark, **settings, decimal=",")[0] == [("b", "2")]


def test_a_large_catalogue_is_counted_before_it_is_collected(spark, monkeypatch):
    monkeypatch.setattr(items, "COLLECTED_UNCOUNTED", 2)
    query = "SELECT id AS item_id FROM range(3)"
    assert len(items_of(spark, query=query)) == 3
    monkeypatch.setattr(limits, "MAX_ITEMS", 2)
    with pytest.raises(InputError, match=r"items\.query has 3 items"):
        items_of(spark, query=query)


def test_a_log_with_many_items_sends_each_to_the_driver_once(spark, monkeypatch):
    monkeypatch.setattr(scan, "IDS_SENT_DIRECTLY", 4)
    query = "SELECT id AS user_id, id % 7 AS item_id FROM range(0, 40, 1, 2)"
    found = scan.Scan.of(spark.sql(query))
    assert sorted(found.summary.items.to_pylist()) == list("0123456")
    assert found.cached.values().map(lambda summary: len(summary.items)).collect() == [0, 0]
    monkeypatch.setattr(limits, "MAX_ITEMS", 6)
    with pytest.raises(InputError, match=r'column "item_id". has 7 items, and the limit is 6'):
        scanned(spark, query=query)
    with pytest.raises(InputError, match=r"has at least (9|10|11),\d{3} items"):  # from a sample, with no shuffle
        scanned(spark, query="SELECT 1 AS user_id, id AS item_id FROM range(10000)")
