"""How the default job's time and memory grow with the users and with the catalogue, and what a warm night saves."""

from __future__ import annotations

import json
import tempfile
from pathlib import Path

import click

from benchmarks.logs import CUT, LOGS, START
from benchmarks.measuring import BIN, cost_of, print_header, print_row, run_novrec


@click.group(help=__doc__)
def scale() -> None:
    pass


@scale.command()
@click.argument("logs", nargs=-1, type=click.Choice(list(LOGS)))
def sizes(logs: tuple[str, ...]) -> None:
    """A cold run on each log. The driver's seconds are those in which its own Python computed."""
    print_header("log", "blocks", "seconds", "driver seconds", "peak GB", "driver GB", "largest task GB", "nDCG@20")
    for name in logs or ("2m", "20m", "80m", "25k-items", "1m-items"):
        result = run_novrec(LOGS[name].job(), {})
        cost, blocks = result.cost, result.manifest["profile"]["blocks"]
        memory = [f"{each:.1f}" for each in (cost.peak_gb, cost.driver_gb, cost.worker_gb)]
        print_row(name, blocks, f"{cost.seconds:.0f}", f"{cost.driver_seconds:.0f}", *memory, f"{result.ndcg:.3f}")


@scale.command()
@click.argument("name", default="80m", type=click.Choice(list(LOGS)))
def warm(name: str) -> None:
    """A cold run without the last 1% of the events, and then a warm one with them."""
    job, earlier = LOGS[name].job(), CUT - (CUT - START) // 100
    print_header("night", "started warm", "seconds", "driver seconds", "driver GB", "nDCG@20")
    with tempfile.TemporaryDirectory() as scratch:
        for night, end in (("cold", earlier), ("warm", CUT)):
            log = job.tables["interactions"] | {"query": f"SELECT * FROM source WHERE timestamp < {end}"}
            config, run = job.write_config(Path(scratch), interactions=log), Path(scratch, "out/runs", night)
            cost = cost_of([BIN / "novrec", "run", config, "--run-id", night])
            used = json.loads((run / "manifest.json").read_text())["warm_start"]["used"]
            costs = f"{cost.seconds:.0f}", f"{cost.driver_seconds:.0f}", f"{cost.driver_gb:.1f}"
            print_row(night, used, *costs, f"{job.ndcg(run / 'recommendations'):.4f}")


if __name__ == "__main__":
    scale()
