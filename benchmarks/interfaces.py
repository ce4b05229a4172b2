"""Every command, model and feature, through the CLI, spark-submit and Python, on inputs of awkward shapes."""

from __future__ import annotations

import sys
import tempfile
import tomllib
from pathlib import Path
from typing import Any, BinaryIO

import click
import numpy as np
from pyarrow import parquet

from benchmarks.jobs import Job
from benchmarks.logs import LOGS, Log
from benchmarks.measuring import BIN, cost_of, print_header, print_row

SHAPES = ("small", "long-histories", "uuids", "long-texts")
KINDS = ("popular", "bpr-dist", "neighbours", "translation", "hybrid", "als")
INTERFACES = ("CLI", "spark-submit", "Python")
RULES = {"cap": {"genres": 6}, "new_items": {"places": 2}}
SHOP = {
    "placements": {
        "buy_again": {"only_seen": True, "size": 10},
        "different": {"size": 6, "novelty": {"max_accuracy_loss": 0.4, "measure": "long-tail"}},
    },
    "arms": {"control": {"share": 0.5}, "bold": {"share": 0.5, "novelty": {"max_accuracy_loss": 0.1}}},
}
STUDIES = {"sweep": {"weights": [0, 0.3, 0.6]}, "tune": {"trials": 2}}

# The whole job from Python, in a session of the caller's own with none of novrec's settings.
PYTHON = """
import sys, novrec
from pyspark.sql import SparkSession
spark = SparkSession.builder.config("spark.driver.memory", "4g").getOrCreate()
novrec.run(sys.argv[1], spark)
"""


def command_line(interface: str, command: str, config: Path) -> list[object]:
    if interface == "Python":
        return [sys.executable, "-c", PYTHON, config]
    if interface == "spark-submit":
        return [BIN / "spark-submit", "--driver-memory", "4g", f"jobs/{command}.py", config]
    return [BIN / "novrec", command, config]


def seconds_of_run(log: Log, kind: str, interface: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        cost = cost_of(command_line(interface, "run", log.job().write_config(Path(scratch), model={"kind": kind})))
    return f"{cost.seconds:.0f} ({cost.peak_gb:.1f} GB)"


@click.group(help=__doc__)
def interfaces() -> None:
    pass


@interfaces.command()
@click.option("--log", "logs", multiple=True, type=click.Choice(list(LOGS)), default=SHAPES)
@click.option("--kind", "kinds", multiple=True, type=click.Choice(KINDS), default=KINDS)
@click.option("--interface", "through", multiple=True, type=click.Choice(INTERFACES), default=INTERFACES)
def models(logs: tuple[str, ...], kinds: tuple[str, ...], through: tuple[str, ...]) -> None:
    """Seconds for a run of each model, with its defaults."""
    print_header("input", "through", *kinds)
    for name in logs:
        for interface in through:
            print_row(name, interface, *(seconds_of_run(LOGS[name], kind, interface) for kind in kinds))


@interfaces.command()
@click.option("--log", "logs", multiple=True, type=click.Choice(list(LOGS)), default=("small", "uuids"))
def commands(logs: tuple[str, ...]) -> None:
    """Seconds for each command, with the default model."""
    names = ("check", "run", "recommend", "evaluate", "sweep", "tune", "show", "runs", "rollback")
    print_header("input", "through", *names)
    for log in (LOGS[name] for name in logs):
        user = parquet.read_table(log.written() / "test.parquet")["user_id"][0]
        for interface in INTERFACES[:2]:
            with tempfile.TemporaryDirectory() as scratch:
                config = log.job().write_config(Path(scratch), **STUDIES)
                lines = [command_line(interface, name, config) + ["--user", user] * (name == "show") for name in names]
                print_row(log.name, interface, *(f"{cost_of(line).seconds:.1f}" for line in lines))


@interfaces.command()
@click.option("--log", "name", type=click.Choice(list(LOGS)), default="2m", show_default=True, help="A generated log.")
@click.option("--config", type=click.File("rb"), help="In its place, your own log with times, and items with genres.")
@click.option("--turns", default=3, show_default=True, help="The median of this many runs counts.")
def features(name: str, config: BinaryIO | None, turns: int) -> None:
    """Seconds for a run of the default model through the CLI, as each row adds a feature to the row above."""
    timed = Job(tomllib.load(config), None) if config else LOGS[name].job(timed=True)
    untimed = {key: value for key, value in timed.tables["interactions"].items() if key != "time"}
    rows: dict[str, dict[str, Any]] = {
        "no times": {"interactions": untimed},
        "times": {},
        "a cap, and places for new items": {"lists": RULES},
        "two placements and two arms, with two novelty budgets": {"lists": RULES, **SHOP},
    }

    def seconds(tables: dict[str, Any]) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            return cost_of(command_line("CLI", "run", timed.write_config(Path(scratch), **tables))).seconds

    medians = np.median([[seconds(tables) for tables in rows.values()] for _ in range(turns)], axis=0)
    print_header("with", "seconds", "times the row above")
    for row, each, above in zip(rows, medians, [medians[0], *medians], strict=False):
        print_row(row, f"{each:.0f}", f"{each / above:.2f}")


if __name__ == "__main__":
    interfaces()
