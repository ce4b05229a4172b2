"""A file reads as its clean twin does, or is refused with the cause."""

import bz2
import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from novrec.errors import InputError
from novrec.inputs import pieces, text_files
from tests.inputs.reading import items_of, log_of, saved

ITEMS = [("1", 'Amélie, "la" fille', "Comedy|Romance"), ("2", "Line\nbreak; here", "Drama"), ("NA", "Ça", "")]
ITEMS_HEADER = ("item_id", "title", "genres")
LOG = [
    ("007", "a,b", 4.5, 1700000000.0),
    ("NA", "line\nbreak", -1.0, 1700000001.0),
    ("é", "9007199254740993", 5.0, 1700000002.0),
]
LOG_HEADER = ("user_id", "item_id", "rating", "time")


def text(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return buffer.getvalue()


def spaced(rows):
    return "".join(", ".join(f'"{cell}"'.replace('"la"', '""la""') for cell in row) + "\n" for row in rows)


# Each takes a header and rows, and gives the content of a file.
WAYS = {
    "clean.csv": lambda head, rows: text([head, *rows]),
    "semicolons.csv": lambda head, rows: text([head, *rows], delimiter=";"),
    "tabs.TSV": lambda head, rows: text([head, *rows], delimiter="\t"),
    "bars.txt": lambda head, rows: text([head, *rows], delimiter="|"),
    "all quoted [1].csv": lambda head, rows: text([head, *rows], quoting=csv.QUOTE_ALL),
    "spaces.csv": lambda head, rows: spaced([head, *rows]),
    "bom and crlf.csv": lambda head, rows: text([head, *rows], lineterminator="\r\n").encode("utf-8-sig"),
    "old mac.csv": lambda head, rows: text([head, *rows]).replace("\n", "\r").rstrip(),
    "header as words.csv": lambda head, rows: text([[f" {name.upper().replace('_', ' ')} " for name in head], *rows]),
    "title.csv": lambda head, rows: (
        "sep=;\nExport of items, with a title\nBy;someone\n\n" + text([head, *rows], delimiter=";")
    ),
    "empty rows.csv": lambda head, rows: text([[], head, rows[0], [], ["  "], *rows[1:], [""] * len(head), []]),
    "other columns.csv": lambda head, rows: text([("x.y", *head[::-1], ""), *(("?", *row[::-1], "") for row in rows)]),
    "packed.csv.gz": lambda head, rows: gzip.compress(text([head, *rows]).encode()),
    "packed.csv.bz2": lambda head, rows: bz2.compress(text([head, *rows]).encode()),
    "lines.jsonl": lambda head, rows: "\n\n".join(json.dumps(dict(zip(head, row, strict=True))) for row in rows),
    "windows.csv": lambda head, rows: text([head, *rows]).encode("cp1252"),
    "unicode text.txt": lambda head, rows: text([head, *rows], delimiter="\t").encode("utf-16"),
    "big-endian.csv": lambda head, rows: ("\ufeff" + text([head, *rows])).encode("utf-16-be"),
    "array.json": lambda head, rows: json.dumps([dict(zip(head, row, strict=True)) for row in rows], indent=2),
}


@pytest.mark.parametrize("name", WAYS)
def test_a_small_file_reads_as_its_clean_twin(tmp_path, name):
    path = saved(tmp_path / name, WAYS[name](ITEMS_HEADER, ITEMS))
    assert items_of(path=path, title="title", genres="genres") == [
        {"item_id": "1", "title": 'Amélie, "la" fille', "genres": ["Comedy", "Romance"]},
        {"item_id": "2", "title": "Line\nbreak; here", "genres": ["Drama"]},
        {"item_id": "NA", "title": "Ça", "genres": []},
    ]


def test_the_parts_of_a_log_may_each_be_saved_in_another_way(spark, tmp_path, either_size):
    names = [name for name in WAYS if ".json" not in name]
    for name in names:
        saved(tmp_path / name, WAYS[name](LOG_HEADER, LOG))
    saved(tmp_path / "_SUCCESS", "done")
    saved(tmp_path / "empty.csv", "")
    assert log_of(spark, path=str(tmp_path), format="csv", rating="rating", time="time") == (
        sorted(LOG * len(names)),
        {},
    )


def test_json_lines_keep_the_text_of_numbers_and_count_broken_lines(spark, tmp_path):
    lines = (
        '{"user_id": 9007199254740993, "item_id": "007"}\n\n{"item_id": -1, "user_id": "a", "more": [1]}\n{"user_id":'
    )
    rows, skipped = log_of(spark, path=saved(tmp_path / "log", lines), max_unusable=0.5)
    assert rows == [("9007199254740993", "007"), ("a", "-1")]
    assert skipped == {"not a JSON object": {"rows": 1, "examples": ['{"user_id":']}}


def test_a_movielens_log_reads_with_or_without_its_last_column(spark, tmp_path):
    path = saved(tmp_path / "ratings.dat.gz", gzip.compress(b'1::"10::5\n2::20::3\n'))
    settings = {"path": path, "columns": list(LOG_HEADER), "rating": "rating"}
    assert log_of(spark, **settings) == ([("1", '"10', 5.0), ("2", "20", 3.0)], {})
    with pytest.raises(InputError, match='no column "time"'):
        log_of(spark, **settings, time="time")


def test_movielens_titles_are_latin_1_and_may_hold_colons_and_quotes(tmp_path):
    path = saved(tmp_path / "movies.dat", '1::"Misérables": Les, 2 (1995)::Drama|War\n', "latin-1")
    assert items_of(path=path, columns=list(ITEMS_HEADER), title="title", genres="genres") == [
        {"item_id": "1", "title": '"Misérables": Les, 2 (1995)', "genres": ["Drama", "War"]}
    ]


def test_a_named_encoding_is_used_and_a_guessed_one_is_reported(tmp_path, caplog):
    path = saved(tmp_path / "a.csv", "item_id\nВойна\n", "cp1251")
    assert items_of(path=path, encoding="cp1251")[0]["item_id"] == "Война"
    with pytest.raises(InputError, match=r"(?s)a.csv is not utf-8 text.*items.encoding"):
        items_of(path=path, encoding="utf-8")
    items_of(path=saved(tmp_path / "b.csv", "item_id\nAmélie\n", "cp1252"))
    assert "read as windows-1252" in caplog.text


def test_a_long_file_keeps_the_encoding_of_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "HEAD_BYTES", 64)
    ids = [f"é😀{number}" for number in range(9)]
    content = "\n".join(["item_id", *ids])
    for encoding in ("utf-8", "utf-16", "utf-32"):
        assert [item["item_id"] for item in items_of(path=saved(tmp_path / "a.csv", content, encoding))] == ids
    with pytest.raises(InputError, match=r'a.csv is not utf-8 text, at ".*Caf\\xe9"'):
        items_of(path=saved(tmp_path / "a.csv", content.encode() + b"\nCaf\xe9\n"))


def test_a_file_that_cannot_be_cut_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_UNCUT_BYTES", 5)
    path = saved(tmp_path / "a.csv", "item_id\n1\n")
    assert len(items_of(path=path)) == 1
    with pytest.raises(InputError, match="cannot be cut at line ends"):
        items_of(path=path, multiline=True)


def test_ragged_rows_and_repeated_headers_are_counted_not_read(spark, tmp_path):
    content = 'user_id,item_id,note\n1,2,x\n1,3,x,\n4,5\n6,7,x,y\n"8",9,x,y\nuser_id,item_id,other\n'
    rows, skipped = log_of(spark, path=saved(tmp_path / "log.csv", content), max_unusable=1)
    assert rows == [("1", "2"), ("1", "3")]
    assert {reason: found["rows"] for reason, found in skipped.items()} == {
        "the wrong number of fields": 3,
        "a header among the rows": 1,
    }


def test_folder_names_are_columns(spark, tmp_path, either_size):
    saved(tmp_path / "day=2027-01-01/user_id=a b/part-0.csv", "item_id\n1\n")
    saved(tmp_path / "day=2027-01-02/user_id=c%2Fd/part-0.csv", "item_id\n2\n")
    rows, _ = log_of(spark, path=str(tmp_path / "day=*"), time="day")
    assert rows == [("a b", "1", 1798761600.0), ("c/d", "2", 1798848000.0)]


def test_pieces_hold_each_row_once_on_disk_and_through_hadoop(spark, tmp_path, monkeypatch, hadoop_folder, large):
    """The first file is cut, and only its end has Windows-1252. The others cannot be cut at line ends."""
    rows = [(f"u{number}", "a") for number in range(300)]
    files = {
        "cut/a #1.csv": text([["An export"], ("user_id", "item_id"), *rows, ("„Spaß“", "b")]).encode("cp1252"),
        "b.csv": text([("user_id", "item_id", "note"), *((user, "c", "one\ntwo") for user, _ in rows)]),
        "c.csv": text([("user_id", "item_id"), *((user, "č上") for user, _ in rows)]).encode("utf-16"),
    }
    for name, content in files.items():
        saved(tmp_path / "out" / name, content)
    expected = sorted([("„Spaß“", "b"), *((user, item) for user, _ in rows for item in ("a", "c", "č上"))])
    monkeypatch.setattr(text_files, "HEAD_BYTES", 200)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 700)
    monkeypatch.setattr(pieces, "UNCUT_BYTES", 0)
    spark.conf.set("spark.sql.files.maxPartitionBytes", 1500)
    try:
        for path in (str(tmp_path / "out"), hadoop_folder.uri):
            assert log_of(spark, path=path) == (expected, {})
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")


@given(lines=st.lists(st.binary(max_size=4)), step=st.integers(1, 9))
def test_pieces_of_any_size_add_up_to_the_file(tmp_path_factory, lines, step):
    content = b"\n".join(lines)
    path = saved(tmp_path_factory.getbasetemp() / "pieces", content)
    cut = (pieces._lines_of(path, None, start, step) for start in range(0, len(content), step))
    assert b"".join(block for blocks in cut for block in blocks) == content


def test_rows_between_two_stray_quotes_do_not_vanish(spark, tmp_path, either_size):
    content = 'user_id\titem_id\ttrack\n1\t1\tSong\n2\t2\t"Demo\n3\t3\tSong\n4\t4\tMix 12"\n'
    path = saved(tmp_path / "log.tsv", content)
    with pytest.raises(InputError, match=r'(?s)log.tsv: line 3, .*look like 3 rows.*quote = "".*multiline = true'):
        log_of(spark, path=path)
    assert [user for user, _ in log_of(spark, path=path, quote="")[0]] == ["1", "2", "3", "4"]


def test_a_line_break_that_only_looks_like_two_rows_is_read_with_multiline_or_among_others(tmp_path):
    content = 'item_id,title\n1,"Dune\nHerbert, Frank"\n'
    assert len(items_of(path=saved(tmp_path / "a.csv", content), multiline=True)) == 1
    assert len(items_of(path=saved(tmp_path / "b.csv", content + '2,"Emma\nAusten"\n'))) == 2


def test_json_keys_and_shapes_are_learned_from_every_row(spark, tmp_path, monkeypatch, either_size):
    monkeypatch.setattr(text_files, "HEAD_BYTES", 60)
    events = [{"who": "a", "items": [], "extra": {}}] * 3
    events += [{"who": 1.10, "paid": True, "items": [{"id": 7, "params": []}], "extra": "text"}]
    path = saved(tmp_path / "events.json", "\n".join(map(json.dumps, events)).replace("1.1", "1.10"))
    query = "SELECT who AS user_id, it.id AS item_id FROM source LATERAL VIEW explode(items) t AS it WHERE paid"
    assert log_of(spark, path=path, query=query) == ([("1.10", "7")], {})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no data files"),
        ({"a.csv": ""}, "is empty"),
        ({"a.csv": "item_id\n"}, "has no rows"),
        ({"a.csv": "movie,name\n1,x\n"}, r'no column "item_id" \(it has: movie, name\).\nSet items.id'),
        ({"a.csv": "item_id,ITEM_ID\n1,2\n"}, "more than one column"),
        ({"a.csv": 'item_id,title\n1,a\n2,"open\n3,b\n'}, 'line 3, `2,"open`, has a quote'),
        ({"a.csv": "item_id\n" + "x" * 3000}, "more than 2,048 bytes"),
        ({"a.csv": "item_id\n1\n2\n", "b.csv": "3\n4\n"}, "Give every part a header"),
        ({"a.csv": "item_id\n1\n", "README.md": "Read me"}, "several kinds"),
        ({"a.csv": "item_id\n1\n2\n", "b.csv": "3\n"}, "Give every part a header"),
        (
            {"a.csv": "item_id\n1\n".encode("utf-16-le")},
            '(?s)UTF-16 with no byte-order mark.*items.encoding.*"utf-16-le"',
        ),
        ({"a.json": '[{"item_id": 1}, {"item'}, "no JSON object with a key"),
        ({"a.xlsx": b"PK\x03\x04"}, "a workbook"),
        ({"a.csv.gz": gzip.compress(b"item_id\n" + b"1\n" * 999)[:-9]}, "Check that it is whole"),
        ({"a.csv": "item_id\n101\n101.0\n"}, 'column "item_id". spells one id in several ways: "101", "101.0"'),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(tmp_path, files, message):
    for name, content in files.items():
        saved(tmp_path / name, content)
    with pytest.raises(InputError, match=message):
        items_of(path=str(tmp_path))


@given(
    titles=st.lists(st.text("ab é书\"',;|\t\n:\\", max_size=8).map(str.strip), min_size=1, max_size=5),
    delimiter=st.sampled_from(",;|\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, titles, delimiter, encoding):
    content = text([("item_id", "title"), *enumerate(titles)], delimiter=delimiter)
    path = saved(tmp_path_factory.getbasetemp() / "property.csv", content, encoding)
    assert [item["title"] or "" for item in items_of(path=path, title="title", multiline=True)] == titles


def test_columns_that_contradict_a_header_are_refused(tmp_path):
    with pytest.raises(InputError, match="starts with a header"):
        items_of(path=saved(tmp_path / "items.csv", "title,item_id\nDune,1\n"), columns=["item_id", "title"])


def test_quotes_with_backslashes_are_read_with_escape(spark, tmp_path):
    path = saved(tmp_path / "log.csv", 'user_id,item_id\na,"The \\"Best\\", ever"\n')
    assert log_of(spark, path=path, escape="\\") == ([("a", 'The "Best", ever')], {})


def test_a_query_leaves_genres_and_unnamed_columns_as_text(spark, tmp_path):
    path = saved(tmp_path / "items.csv", 'item_id,genres,size\na,"1,5",8.5\nb,3,9\nc,"2,7",XL\n')
    query = "SELECT * FROM source WHERE genres <> ''"
    items = items_of(spark, path=path, query=query, genres="genres", separator=",", title="size")
    assert [(item["genres"], item["title"]) for item in items] == [
        (["1", "5"], "8.5"),
        (["3"], "9"),
        (["2", "7"], "XL"),
    ]


def test_a_time_beyond_the_calendar_is_counted(spark, tmp_path):
    path = saved(tmp_path / "log.csv", "user_id,item_id,at\na,1,1700000000\na,2,1700000000000\n")
    rows, skipped = log_of(spark, path=path, time="at", time_format="seconds", max_unusable=0.5)
    assert (len(rows), [each["rows"] for each in skipped.values()]) == (1, [1])


def test_a_field_past_the_limit_is_refused_only_if_it_is_used(tmp_path):
    path = saved(tmp_path / "a.csv", 'item_id,title\n1,"' + "x" * 1_000_001 + '"\n')
    assert len(items_of(path=path)) == 1
    with pytest.raises(InputError, match="over 1,000,000 characters"):
        items_of(path=path, title="title")
