import numpy as np
import pyarrow as pa
import pytest

from novrec.errors import InputError
from novrec.storage import Folder


@pytest.fixture(params=["local", "hadoop"])
def folder(request, tmp_path):
    root = Folder(tmp_path) if request.param == "local" else request.getfixturevalue("hadoop_folder")
    return root / "50% [off] é"


def test_a_write_replaces_the_file_and_leaves_nothing_else(folder):
    assert folder.names() == []
    folder.write_bytes("CURRENT", b"first\n")
    folder.write_bytes("CURRENT", b"2\n")
    assert (folder.read_bytes("CURRENT"), folder.names()) == (b"2\n", ["CURRENT"])


def test_a_failed_write_leaves_the_old_file(folder):
    folder.write_json("facts.json", {"loss": np.float32(0.5), "sizes": np.arange(2)})
    with pytest.raises(AttributeError):
        folder.write_table("facts.json", None)
    assert (folder.read_json("facts.json"), folder.names()) == ({"loss": 0.5, "sizes": [0, 1]}, ["facts.json"])


def test_a_table_is_read_from_its_parts_here_and_by_spark(folder, spark):
    folder.write_table("lists/a.parquet", pa.table({"user": ["x"], "item": [1]}))
    folder.write_table("lists/b.parquet", pa.table({"user": ["y"], "item": [2]}))
    assert folder.read_table("lists", ["item"]).to_pylist() == [{"item": 1}, {"item": 2}]
    assert spark.read.parquet((folder / "lists").pattern).count() == 2


def test_a_deleted_folder_is_gone(folder):
    folder.write_bytes("a/b/c", b"")
    folder.delete("a")
    folder.delete("a")
    assert not folder.exists("a")
    with pytest.raises(FileNotFoundError):
        folder.read_bytes("a/b/c")


def test_a_relative_path_is_the_same_folder_with_and_without_spark(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert Folder("out", spark).uri == Folder("out").uri == f"file://{tmp_path}/out"


def test_a_remote_folder_needs_a_session():
    with pytest.raises(InputError, match="through Spark"):
        Folder("s3a://bucket/out")
