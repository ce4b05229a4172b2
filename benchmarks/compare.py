"""novrec beside its peers: the same input and cores, and the whole process from file to Parquet lists."""

from __future__ import annotations

import sys
import tempfile
import tomllib
from pathlib import Path
from typing import BinaryIO

import click

from benchmarks.jobs import Job
from benchmarks.logs import LOGS
from benchmarks.measuring import PAPER, Result, cost_of, print_header, print_row, run_novrec
from benchmarks.peers import PEERS

OURS = {
    "novrec-hybrid": {},
    "novrec-bpr-dist": PAPER,
    "novrec-popular": {"kind": "popular"},
}


def run_peer(job: Job, name: str) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        lists, least = Path(scratch, "lists.parquet"), job.tables["interactions"].get("min_rating")
        options = ["--repeats"] * job.repeats + ([] if least is None else ["--min-rating", least])
        cost = cost_of([sys.executable, "-m", "benchmarks.peers", name, job.log, lists, *options])
        return Result(cost, job.ndcg(lists), {})


@click.command(help=__doc__)
@click.option("--log", "name", type=click.Choice(list(LOGS)), default="20m", show_default=True, help="A generated log.")
@click.option("--ratings", type=click.Choice(["parquet", "csv"]), default="parquet", show_default=True)
@click.option("--timed", is_flag=True, help="Give novrec the generated log's times.")
@click.option(
    "--config", type=click.File("rb"), help="In its place, your own log in Parquet, with user_id and item_id."
)
@click.option("--test", type=click.Path(exists=True, path_type=Path), help="The events that followed it, in Parquet.")
@click.argument("systems", nargs=-1, type=click.Choice([*OURS, *PEERS]))
def compare(
    name: str, ratings: str, timed: bool, config: BinaryIO | None, test: Path | None, systems: tuple[str, ...]
) -> None:
    job, first = Job(tomllib.load(config), test) if config else LOGS[name].job(ratings, timed), None
    print_header(config.name if config else f"{name}, {ratings}", "seconds", "times the first", "peak GB", "nDCG@20")
    for system in systems or (*OURS, *PEERS):
        result = run_novrec(job, OURS[system]) if system in OURS else run_peer(job, system)
        seconds, first = result.cost.seconds, first or result.cost.seconds
        print_row(
            system, f"{seconds:.1f}", f"{seconds / first:.2f}", f"{result.cost.peak_gb:.1f}", f"{result.ndcg:.3f}"
        )


if __name__ == "__main__":
    compare()
