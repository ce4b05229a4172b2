"""novrec beside its peers: the same input and cores, and the whole process from file to Parquet lists."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import click

from benchmarks.logs import LOGS, Log
from benchmarks.measuring import PAPER, Result, cost_of, ndcg, print_header, print_row, run_novrec
from benchmarks.peers import PEERS

OURS = {
    "novrec-bpr-dist": PAPER,
    "novrec-bpr": PAPER | {"kind": "bpr"},
    "novrec-hybrid": {},
    "novrec-popular": {"kind": "popular"},
}


def run_peer(log: Log, name: str, ratings: str) -> Result:
    folder = log.written(with_csv=ratings == "csv")
    with tempfile.TemporaryDirectory() as scratch:
        lists = Path(scratch, "lists.parquet")
        return Result(
            cost_of([sys.executable, "-m", "benchmarks.peers", name, folder / ratings, lists]), ndcg(log, lists), {}
        )


@click.command(help=__doc__)
@click.option("--log", "name", type=click.Choice(list(LOGS)), default="20m", show_default=True)
@click.option("--ratings", type=click.Choice(["parquet", "csv"]), default="parquet", show_default=True)
@click.argument("systems", nargs=-1, type=click.Choice([*OURS, *PEERS]))
def compare(name: str, ratings: str, systems: tuple[str, ...]) -> None:
    log, first = LOGS[name], None
    print_header(f"{name}, {ratings}", "seconds", "times the first", "peak GB", "nDCG@20")
    for system in systems or (*OURS, *PEERS):
        result = run_novrec(log, OURS[system], ratings) if system in OURS else run_peer(log, system, ratings)
        seconds, first = result.cost.seconds, first or result.cost.seconds
        print_row(
            system, f"{seconds:.1f}", f"{seconds / first:.2f}", f"{result.cost.peak_gb:.1f}", f"{result.ndcg:.3f}"
        )


if __name__ == "__main__":
    compare()
