"""Exports to real servers. They need no cluster, only the local session."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pyarrow as pa
import pytest

from novrec.cli import main
from novrec.config.loading import parse_config
from novrec.errors import InputError, NovrecError
from novrec.exports import destination, steps
from novrec.exports import postgresql as postgresql_export
from novrec.exports import redis as redis_export
from novrec.exports.tables import RECOMMENDATIONS, frames_of
from novrec.runs import publishing
from novrec.runs.folders import Output
from novrec.storage import Folder
from tests.cluster import servers
from tests.cluster.servers import LISTS, PASSWORD
from tests.cluster.standalone import free_port
from tests.made import tastes
from tests.released.test_version_1 import CONFIG, STORED
from tests.runs.nights import night

ODD = ["007", "a'); DROP TABLE shop; --", 'x:{y}*"z",', "tab\tnew\nline\\N", "NULL", "été 🎁"]


@pytest.fixture(scope="module")
def started():
    with servers.postgresql() as postgresql, servers.redis_server() as redis:
        yield postgresql, redis


@pytest.fixture
def both(started, monkeypatch):
    for server in started:
        server.empty()
        monkeypatch.setenv(server.variable, PASSWORD)
    return started


def config_for(path, *targets, **export):
    exports = [{"url": server.url, "name": "shop"} | export for server in targets]
    return parse_config({"interactions": "/data/log.csv", "output": {"path": str(path)}, "export": exports})


def write_lists(folder, day, users=("u7",), extras=False):
    """A run's tables, in which every list starts with the item `day N`. Returns their rows."""
    items = [f"day {day}", *ODD]
    ranked = [{"rank": rank, "item_id": item, "score": 1 / 2**rank} for rank, item in enumerate(items, 1)]
    more = {"source": "hybrid", "because": ODD} | ({"arm": "bold"} if extras else {})
    listed = [{"user_id": user} | entry | more for user in users for entry in reversed(ranked)]
    related = [entry | {"item_id": ODD[1], "similar_item_id": entry["item_id"]} for entry in ranked]
    tables = {"recommendations": listed, "similar_items": related, "popular": ranked}
    if extras:
        tables |= {"bought_together": related[:2], "placements/again": listed[-7:], "placements/popular": listed[:7]}
    for name, rows in tables.items():
        folder.delete(name)
        for part in (0, 1) if name == "recommendations" else (0,):  # each list is spread over both files
            some = rows[part::2] if name == "recommendations" else rows
            folder.write_table(f"{name}/part-{part}.parquet", pa.Table.from_pylist(some))
    folder.write_table("model/items.parquet", pa.table({"item_id": items, "title": [None, "a\0b", *ODD[1:]]}))
    placed = [(name.partition("/")[2], rows) for name, rows in tables.items() if "/" in name]
    return tables | {"placements": [{"placement": name} | row for name, rows in placed for row in rows]}


def exported_night(spark, config, day, users=("u7",), extras=False):
    """Publish a run with no training. Returns its rows, unless it was already finished."""
    folder, rows = Folder(config.output.path) / f"runs/n{day}", {}

    def write():
        rows.update(write_lists(folder, day, users, extras))

    night(config, day, spark=spark, during=write, list_rows=7 * len(users))
    return rows


def assert_holds(server, rows):
    for table in LISTS:
        found, expected = (
            sorted(json.dumps(row, sort_keys=True) for row in each)
            for each in (server.lists(table), rows.get(table, []))
        )
        assert found == expected, table


def glance(server):
    with server.connect() as connection:
        return server.glance(connection)


def showing(day):
    return f"n{day}", f"day {day}", f"day {day}"


def assert_no_leftovers(*targets):
    assert not [name for server in targets for name in server.names() if "staged" in name]


def test_readers_see_one_whole_run_at_a_time_through_a_night_and_a_rollback(spark, both, tmp_path):
    config, (postgresql, redis), done = config_for(tmp_path, *both), both, Event()
    first = exported_night(spark, config, 1, users=["u7", *ODD])
    postgresql.sql("CREATE VIEW top AS SELECT item_id FROM shop WHERE rank = 1; GRANT SELECT ON shop TO website")

    def poll(server):
        seen = []
        with server.connect() as connection:
            while True:
                last = done.wait(0.002)
                if (now := server.glance(connection)) not in seen[-1:]:
                    seen.append(now)
                if last:
                    return seen

    with ThreadPoolExecutor() as readers:
        polls = [readers.submit(poll, server) for server in both]
        try:
            second = exported_night(spark, config, 2, users=[f"u{n}" for n in range(1200)], extras=True)
            for server in both:
                assert_holds(server, second)
            publishing.roll_back(Output(config.output.path, spark), config.output, exports=config.export)
        finally:
            done.set()
    for server, seen in zip(both, polls, strict=True):
        assert seen.result() == [showing(1), showing(2), showing(1)]
        assert_holds(server, first)
    titles = {item: item for item in ODD}
    assert (postgresql.titles(), redis.titles()) == (titles | {"007": "a\ufffdb"}, titles | {"007": "a\0b"})
    assert postgresql.sql("SELECT DISTINCT *, has_table_privilege('website', 'shop', 'SELECT') FROM top") == [
        ("day 1", True)
    ]
    assert redis.names() == {f"shop:{key}" for key in ("users", "similar_items", "popular", "items", "run", "novrec")}
    assert_no_leftovers(*both)


def test_a_failed_export_leaves_the_old_lists_and_a_rerun_finishes_it(spark, both, tmp_path, monkeypatch):
    config, (postgresql, redis) = config_for(tmp_path, *both), both
    exported_night(spark, config, 1)

    def assert_failed(words):
        verdict = json.loads((tmp_path / "verdicts/n2.json").read_text())
        assert (verdict["outcome"], verdict["exit_status"]) == ("failed", 1) and words in verdict["message"]
        assert (tmp_path / "CURRENT").read_text() == "n1\n"
        assert [glance(server) for server in both] == [showing(1)] * 2
        assert_no_leftovers(*both)

    # Redis fills up while the executors write to it, when PostgreSQL already has all its rows staged.
    redis.command("CONFIG", "SET", "maxmemory", redis.command("INFO", "memory")["used_memory"] + 1_000_000)
    try:
        with pytest.raises(NovrecError, match=r"Readers still get run n1.*--run-id n2") as raised:
            exported_night(spark, config, 2, users=[f"u{n}" for n in range(3000)])
    finally:
        redis.command("CONFIG", "SET", "maxmemory", 0)
    assert "Traceback" not in str(raised.value)
    assert_failed("maxmemory")

    # Both have switched when CURRENT turns out not to move.
    with monkeypatch.context() as patched, pytest.raises(IsADirectoryError):
        patched.setattr(publishing, "CURRENT", "runs")
        exported_night(spark, config, 2)
    assert_failed("IsADirectoryError")

    (part := tmp_path / "runs/n2/recommendations/part-1.parquet").rename(tmp_path / "aside")
    with pytest.raises(InputError, match="now has 10,500"):
        exported_night(spark, config, 2)
    (tmp_path / "aside").rename(part)

    assert not exported_night(spark, config, 2), "it was computed again"
    assert [glance(server) for server in both] == [showing(2)] * 2
    assert (tmp_path / "CURRENT").read_text() == "n2\n" and postgresql.sql("SELECT count(*) FROM shop") == [(21_000,)]


@pytest.mark.parametrize("which", [0, 1], ids=["postgresql", "redis"])
def test_repeated_tasks_lost_rows_and_a_killed_export(spark, both, tmp_path, monkeypatch, which):
    server, module, folder = both[which], (postgresql_export, redis_export)[which], Folder(tmp_path, spark)
    (settings,), label = config_for(tmp_path, server).export, {"run_id": "n1", "night": "2026-03-01"}
    rows = write_lists(folder, 1, users=["u7", "u8"])
    killed = steps._destination(settings, PASSWORD)
    killed.stage({RECOMMENDATIONS: frames_of(folder)[RECOMMENDATIONS]})
    (staged,) = [name for name in server.names() if "staged" in name]

    server.command("HDEL", staged, "u8") if which else server.sql(f"DELETE FROM {staged} WHERE user_id = 'u8'")
    with pytest.raises(NovrecError, match="were staged"), killed.replacing(label):
        pass

    def thrice(frame, write):
        """As if each task had failed half way once, and then had a speculative twin."""

        def attempts(rows):
            rows = list(rows)
            write(iter(rows[: len(rows) // 2]))
            write(iter(rows))
            return write(iter(rows))

        return destination.written_by_tasks(frame, attempts)

    monkeypatch.setattr(module, "written_by_tasks", thrice)
    steps.export([settings], folder, label)
    assert_holds(server, rows)
    with pytest.raises(Exception, match=r"does not exist|took over"):  # a straggler of the killed export
        (killed._write if which else killed._copy)(RECOMMENDATIONS, iter([("u9", "[]")]))
    assert_no_leftovers(server)


def test_what_novrec_did_not_make_is_refused_before_training_and_left_alone(spark, both, tmp_path):
    postgresql, redis = both
    postgresql.sql("CREATE TABLE shop_items AS SELECT 1 AS price")
    redis.command("SET", "shop:users", "theirs")
    for server, name in (postgresql, "public.shop_items"), (redis, "shop:users"):
        config, before = config_for(tmp_path / "out", server), server.names()
        with pytest.raises(InputError, match=f"{name}, which novrec did not create"):
            exported_night(spark, config, 1)
        assert not (tmp_path / "out/runs").exists() and server.names() == before

    # The same holds for a rollback, or a name that is taken while the run trains.
    write_lists(folder := Folder(tmp_path / "run", spark), 1)
    for server in both:
        with pytest.raises(InputError, match="did not create"):
            steps.export(config_for(tmp_path, server).export, folder, {"run_id": "n1", "night": "2026-03-01"})
    assert (postgresql.sql("SELECT * FROM shop_items"), redis.command("GET", "shop:users")) == ([(1,)], "theirs")
    assert (postgresql.names(), redis.names()) == ({"shop_items"}, {"shop:users"})


def test_a_server_that_cannot_be_used_is_explained_before_training(spark, both, tmp_path, monkeypatch):
    postgresql, redis = both
    monkeypatch.setenv("WRONG", "wr0ng-password")
    redis.command("ACL", "SETUSER", "reader", "on", f">{PASSWORD}", "~*", "+@all", "-@write")
    for server, export, words in [
        (postgresql, {"url": f"postgresql://shop@127.0.0.1:{free_port()}/shop"}, "refused"),
        (redis, {"url": f"redis://127.0.0.1:{free_port()}"}, "refused"),
        (postgresql, {"password_env": "WRONG"}, "(?s)password authentication failed.*read from WRONG"),
        (redis, {"password_env": "WRONG"}, "(?s)invalid username-password.*read from WRONG"),
        (redis, {"password_env": "ABSENT"}, "ABSENT, which is not set"),
        (postgresql, {"url": f"{postgresql.url}?options=-cdefault_transaction_read_only%3Don"}, "read-only"),
        (postgresql, {"name": "nowhere.shop"}, 'schema "nowhere" does not exist'),
        (redis, {"url": redis.url.replace("//", "//reader@")}, "no permissions"),
    ]:
        with pytest.raises(InputError, match=words):
            exported_night(spark, config_for(tmp_path, server, **export), 1)
    assert not (tmp_path / "runs").exists()


def test_a_real_run_and_the_runs_of_the_released_version_are_exported(spark, both, tmp_path, monkeypatch, capsys):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    exports = "".join(f'[[export]]\nurl = "{server.url}"\nname = "shop"\n' for server in both)
    Path("job.toml").write_text(CONFIG + exports)

    def assert_exported(run_id):
        stored = Folder(f"out/runs/{run_id}").read_table("recommendations").to_pylist()
        expected = {(str(row["user_id"]), row["rank"], str(row["item_id"])) for row in stored}
        for server in both:
            assert {
                (row["user_id"], row["rank"], row["item_id"]) for row in server.lists(RECOMMENDATIONS.name)
            } == expected
            assert glance(server)[0] == run_id

    main(["rollback", "job.toml", "--to", "first"])
    assert_exported("first")

    # Ids that are numbers, and a server that has lost the published lists.
    tastes(users=60, items=30, likes=6)[0].to_parquet("numbers.parquet")
    shutil.rmtree("out")
    Path("job.toml").write_text(
        f'interactions = "numbers.parquet"\nmodel.kind = "popular"\noutput.path = "out"\n{exports}'
    )
    main(["run", "job.toml", "--run-id", "numbers"])
    both[1].empty()
    main(["run", "job.toml", "--run-id", "numbers"])
    assert_exported("numbers")
    written = b"".join(file.read_bytes() for file in Path("out").rglob("*") if file.is_file())
    assert b"s3cret" not in written and "s3cret" not in "".join(capsys.readouterr())
