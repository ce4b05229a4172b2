"""Spark 3.5, an S3-compatible server and a Hive metastore, much as on EMR 7."""

import json
import socket

import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from tests.cluster.shop import settings
from tests.cluster.standalone import OLD_TOOLS, free_port, standalone

KEY, SECRET = "test-key", "test-secret-value"


@pytest.fixture(scope="module")
def old_cluster(tmp_path_factory):
    [home] = OLD_TOOLS.glob("lib/python*/site-packages/pyspark")
    with standalone(home, tmp_path_factory.mktemp("spark35")) as started:
        yield started


@pytest.fixture
def s3(old_cluster, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    port = free_port()

    def listens():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    s3a = {
        "endpoint": f"http://127.0.0.1:{port}",
        "path.style.access": "true",
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "access.key": KEY,
    }
    with (old_cluster.folder / "spark-defaults.conf").open("a") as defaults:
        defaults.writelines(f"spark.hadoop.fs.s3a.{key} {value}\n" for key, value in s3a.items())
    with old_cluster.start(OLD_TOOLS / "bin/moto_server", "--host", "127.0.0.1", "--port", port) as server:
        server.wait_until(listens)
        login = {"access_key": KEY, "secret_key": SECRET, "region": "us-east-1"}
        store = fs.S3FileSystem(**login, endpoint_override=s3a["endpoint"], allow_bucket_creation=True)
        store.create_dir("shop")
        yield store


def test_runs_and_a_rollback_move_current_and_the_table(old_cluster, s3, config):
    def text(name):
        with s3.open_input_stream(f"shop/out/{name}") as file:
            return file.read().decode()

    secret = f"spark.hadoop.fs.s3a.secret.key={SECRET}"
    pq.write_table(pq.read_table(config.with_name("log.parquet")), "shop/log.parquet", filesystem=s3)
    options = [config, *settings("s3a://shop/out"), f"--set=spark.{secret}", "--set=output.table=lists"]
    options += ["--set=interactions.path=s3a://shop/log.parquet"]

    said = old_cluster.submit("run", *options, "--run-id=first").ends()
    manifest = text("runs/first/manifest.json")
    assert (text("CURRENT"), json.loads(manifest)["versions"]["spark"][:4]) == ("first\n", "3.5.")
    assert pq.read_table("shop/out/runs/first/recommendations", filesystem=s3).num_rows == 600 * 20
    assert SECRET not in said + manifest + text("runs/first/report.html")

    old_cluster.submit("recommend", *options, "--run-id=second", "--set=lists.size=5").ends()
    assert (text("CURRENT"), json.loads(text("runs/second/manifest.json"))["change"]) == ("second\n", 0)

    old_cluster.submit("rollback", *options, master="local[1]").ends()
    assert text("CURRENT") == "first\n"
    query = "SELECT run_id, count(*) FROM lists GROUP BY run_id"
    assert "first\t12000" in old_cluster.start("spark-sql", "--conf", secret, "-e", query).ends()
    locks = s3.get_file_info(fs.FileSelector("shop/out/locks", recursive=True))
    assert not any(entry.is_file for entry in locks)
