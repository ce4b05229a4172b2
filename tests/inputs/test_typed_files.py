"""The types that other tools write, and folders with a transaction log."""

import json
import uuid
from datetime import UTC, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from novrec.config.inputs import Input
from novrec.errors import InputError
from novrec.inputs.files import files_at
from tests.inputs.reading import items_of, log_of, saved, stored

NOON = datetime(2024, 1, 31, 12, tzinfo=UTC)
ID = uuid.UUID(int=2**100 + 171)


def names_at(path, **settings):
    files, form = files_at("lists.allow", Input(path=str(path), **settings), None)
    return [file.below_root for file in files], form


def test_used_columns_take_the_types_of_other_tools_and_unused_ones_cannot_hurt(spark, tmp_path):
    used = {
        "user_id": pa.array([2**64 - 1], pa.uint64()),
        "item_id": pa.array([Decimal(101)], pa.decimal128(38, 10)),
        "stars": pa.array([True]),
        "at": pa.array([NOON], pa.timestamp("ns", "UTC")),
    }
    stored(tmp_path / "shop=007/1.parquet", **used, note=["text"], clock=[time(1)], never=[None])
    used["stars"] = pa.array([4], pa.uint8())
    stored(tmp_path / "shop=07/2.parquet", **used, note=[[1.5]], clock=pa.array([1], pa.duration("s")))
    for query in (None, "SELECT * FROM source WHERE CAST(at AS timestamp) > '2024-01-30'"):
        rows, _ = log_of(spark, path=str(tmp_path), query=query, rating="stars", time="at", event="shop")
        assert [tuple(map(str, row[:2])) for row in rows] == [(str(2**64 - 1), "101")] * 2
        assert [row[2:] for row in rows] == [(1, NOON.timestamp(), "007"), (4, NOON.timestamp(), "07")]


def test_text_ids_are_not_turned_into_numbers_by_a_part_that_has_numbers(spark, tmp_path):
    stored(tmp_path / "1.parquet", user_id=["007"], item_id=pa.array(["a"]).dictionary_encode())
    stored(tmp_path / "2.parquet", user_id=[7], item_id=pa.array(["b"], pa.large_string()))
    assert log_of(spark, path=str(tmp_path)) == ([("007", "a"), ("7", "b")], {})


@pytest.mark.skipif(int(pa.__version__.partition(".")[0]) < 21, reason="older versions of Arrow cannot write these")
def test_items_may_have_uuids_and_string_views(spark, tmp_path):
    ids, title = pa.array([ID.bytes], pa.uuid()), pa.array(["Dune"], pa.string_view())
    path = stored(tmp_path / "a.parquet", item_id=ids, title=title, tags=pa.array([["x"]], pa.large_list(title.type)))
    assert items_of(spark, path=path, title="title", genres="tags") == [
        {"item_id": str(ID), "title": "Dune", "genres": ["x"]}
    ]


@pytest.mark.parametrize("way", [{"use_deprecated_int96_timestamps": True}, {"version": "2.4"}], ids=str)
def test_nanoseconds_that_are_stored_in_an_older_way_are_the_same_time(elsewhere, tmp_path, way):
    table = pa.table({"user_id": [1], "item_id": [2], "at": pa.array([NOON.replace(tzinfo=None)], pa.timestamp("ns"))})
    pq.write_table(table, tmp_path / "log.parquet", **way)
    assert log_of(elsewhere, path=str(tmp_path), time="at")[0] == [(1, 2, NOON.timestamp())]


def test_items_are_the_same_from_one_small_file_and_from_several(spark, tmp_path):
    columns = {"item_id": pa.array(["007"], pa.large_string()), "year": pa.array([1999], pa.uint16())}
    one = stored(tmp_path / "1.parquet", **columns, tags=pa.array([["x"]], pa.large_list(pa.string())))
    stored(tmp_path / "2.parquet", **{name: column[:0] for name, column in columns.items()})
    for path in (one, str(tmp_path)):
        found = items_of(spark, path=path, title="year", genres="tags")
        assert found == [{"item_id": "007", "title": "1999", "genres": ["x"]}]


def test_avro_without_its_reader_is_refused_with_the_setting_that_adds_it(spark, tmp_path):
    with pytest.raises(InputError, match=r"(?s)Spark cannot read .*a\.avro.*spark\.jars\.packages"):
        log_of(spark, path=saved(tmp_path / "a.avro", b"Obj\x01"))


def test_a_broken_file_is_named(spark, tmp_path):
    with pytest.raises(InputError, match=r"Cannot read .*a\.parquet"):
        log_of(spark, path=saved(tmp_path / "a.parquet", b"PAR1 and no more"))


def test_a_delta_table_is_read_through_its_log_or_refused(spark, tmp_path):
    deltalake, table = pytest.importorskip("deltalake"), tmp_path / "stock"
    deltalake.write_deltalake(table, pa.table({"item_id": [1, 2], "day": ["a", "a"]}), partition_by=["day"])
    deltalake.DeltaTable(table).delete("item_id = 2")
    assert names_at(table)[1] == "delta"
    for path in (table / "day=a", table / "*/*.parquet", next(table.glob("day=a/*.parquet")), tmp_path):
        with pytest.raises(InputError, match=f'(?s)Delta table at {table},.*lists.allow.path = "{table}"'):
            names_at(path)
    with pytest.raises(InputError, match="Delta table"):
        names_at(table, format="parquet")
    with pytest.raises(InputError, match=r"(?s)Spark cannot read .*stock.*delta.*spark\.jars\.packages"):
        log_of(spark, path=str(table))


def test_the_files_of_an_iceberg_table_are_refused_but_any_metadata_folder_is_not_one(tmp_path):
    stored(tmp_path / "data/1.parquet", item_id=[1])
    saved(tmp_path / "metadata/notes.txt", "ours")
    assert names_at(tmp_path / "data") == (["/1.parquet"], "parquet")
    saved(tmp_path / "metadata/00001-3f25.metadata.json", "{}")
    for path in (tmp_path, tmp_path / "data"):
        with pytest.raises(InputError, match=r"(?s)Iceberg table.*lists\.allow\.table"):
            names_at(path)


def test_files_that_are_not_committed_or_still_being_copied_are_skipped_and_logged(tmp_path, caplog):
    for name in ("a.csv", "b c.csv", "failed.csv"):
        saved(tmp_path / "sink/day=1" / name, "item_id\n1\n")
    for batch, name in {"9.compact": "a.csv", "10": "b%20c.csv"}.items():
        entry = json.dumps({"path": f"hdfs://first/place/day=1/{name}", "action": "add"})
        saved(tmp_path / "sink/_spark_metadata" / batch, f"v1\n{entry}")
    assert names_at(tmp_path / "sink/day=1") == (["/a.csv", "/b c.csv"], "csv")
    assert "failed.csv" in caplog.text
    saved(tmp_path / "more.csv", "item_id\n2\n")
    saved(tmp_path / "next.csv._COPYING_", "item_id\n3")
    assert names_at(tmp_path)[0] == ["/more.csv", "/sink/day=1/a.csv", "/sink/day=1/b c.csv"]
