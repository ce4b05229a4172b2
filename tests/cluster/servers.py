"""Real PostgreSQL and Redis servers on loopback, each with a password, and what a website would read from them."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psycopg
import redis

from tests.cluster.standalone import free_port

PASSWORD = "s3cret'pa ss"
LISTS = ("recommendations", "placements", "similar_items", "bought_together", "popular")


@contextmanager
def serving(command, connect, **options):
    """Start a server, and give a connection to it."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as server:
        try:
            deadline = time.monotonic() + 60
            while True:
                try:
                    connection = connect()
                    break
                except (psycopg.OperationalError, redis.ConnectionError):
                    assert server.poll() is None and time.monotonic() < deadline, f"{command[0]} did not start"
                    time.sleep(0.05)
            with connection:
                yield connection
        finally:
            server.send_signal(signal.SIGINT)  # PostgreSQL's fast shutdown, which waits for no client


class PostgreSQL:
    """The user `shop` owns the database `shop`, and is no superuser."""

    variable = "PGPASSWORD"

    def __init__(self, port):
        self.url = f"postgresql://shop@127.0.0.1:{port}/shop"

    def connect(self):
        return psycopg.connect(self.url, password=PASSWORD, autocommit=True)

    def sql(self, query, *values):
        with self.connect() as db:
            cursor = db.execute(query, values or None)
            return cursor.fetchall() if cursor.description else None

    def empty(self):
        self.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")

    def names(self):
        return {name for (name,) in self.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")}

    def lists(self, table, name="shop"):
        """The rows of a table, without nulls."""
        relation = name if table == "recommendations" else f"{name}_{table}"
        return [row for (row,) in self.sql(f"SELECT json_strip_nulls(to_json(t)) FROM {relation} t")]

    def titles(self):
        return dict(self.sql("SELECT item_id, title FROM shop_items WHERE title IS NOT NULL"))

    def glance(self, db):
        """In one statement: the run's id, then the first item of a user's list and of the popular one."""
        return db.execute(
            """SELECT (SELECT run_id FROM shop_run), (SELECT item_id FROM shop WHERE user_id = 'u7' AND rank = 1),
            (SELECT item_id FROM shop_popular WHERE rank = 1)"""
        ).fetchone()


class Redis:
    variable = "REDISCLI_AUTH"

    def __init__(self, port):
        self.url = f"redis://127.0.0.1:{port}/3"

    def connect(self):
        server = redis.Redis.from_url(self.url, password=PASSWORD, decode_responses=True)
        server.ping()
        return server

    def command(self, *words):
        with self.connect() as server:
            return server.execute_command(*words)

    def empty(self):
        self.command("FLUSHDB")

    def names(self):
        return set(self.command("KEYS", "*"))

    def lists(self, table, name="shop"):
        """The entries of a table's lists, each with the ids that it was found by."""
        if table == "popular":
            return json.loads(self.command("GET", f"{name}:popular"))
        key, ids = {"recommendations": ("users", ["user_id"]), "placements": (table, ["placement", "user_id"])}.get(
            table, (table, ["item_id"])
        )
        lists = {field: json.loads(text) for field, text in self.command("HGETALL", f"{name}:{key}").items()}
        assert all([entry["rank"] for entry in each] == [*range(1, len(each) + 1)] for each in lists.values())
        found = {field: dict(zip(ids, field.split(":", len(ids) - 1), strict=True)) for field in lists}
        return [found[field] | entry for field, each in lists.items() for entry in each]

    def titles(self):
        return self.command("HGETALL", "shop:items")

    def glance(self, server):
        reads = server.pipeline().hget("shop:run", "run_id").hget("shop:users", "u7").get("shop:popular")
        run_id, *lists = reads.execute()
        return run_id, *(text and json.loads(text)[0]["item_id"] for text in lists)


@contextmanager
def postgresql():
    programs = Path(shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))).resolve().parent
    user, port = "postgres" if os.geteuid() == 0 else None, free_port()  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="novrec-postgresql-") as folder:
        if user:
            shutil.chown(folder, user)
        options, data = {"user": user, "cwd": folder}, f"{folder}/data"
        initdb = [programs / "initdb", data, "-U", "admin", "-E", "UTF8", "--no-sync", "--no-locale"]
        subprocess.run([*initdb, "--auth-host=scram-sha-256", "--auth-local=trust"], check=True, **options)
        command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port), "-k", folder]

        def connect():
            return psycopg.connect(host=folder, port=port, user="admin", dbname="postgres", autocommit=True)

        with serving(command, connect, **options) as admin:
            admin.execute(psycopg.sql.SQL("CREATE USER shop PASSWORD {}").format(PASSWORD))
            admin.execute("CREATE ROLE website")
            admin.execute("CREATE DATABASE shop OWNER shop")
            yield PostgreSQL(port)


@contextmanager
def redis_server():
    port = free_port()
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", PASSWORD]
    with tempfile.TemporaryDirectory() as folder, serving(command, Redis(port).connect, cwd=folder):
        yield Redis(port)
