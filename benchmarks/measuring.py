"""Timing a whole process, and scoring the lists that it wrote."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import tomli_w

from benchmarks.logs import Log

BIN = Path(sys.executable).parent
SIZE = 20
PAPER = {
    "kind": "bpr-dist",
    "factors": 20,
    "epochs": 100,
    "learning_rate": 0.01,
    "regularization": 0.02,
    "candidates": 4,
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float  # the resident memory of all its processes together, so shared pages count more than once
    driver_gb: float  # of the process that was started
    worker_gb: float  # of the largest Spark Python worker


def cost_of(command: Sequence[object]) -> Cost:
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryFile() as output:
        started, peaks = time.monotonic(), np.zeros(3)
        process = psutil.Popen([str(word) for word in command], stdout=output, stderr=output, env=environment)
        while process.poll() is None:
            with suppress(psutil.Error):
                peaks = np.maximum(peaks, _memory(process))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.25)
        seconds = time.monotonic() - started
        if process.returncode:
            output.seek(0)
            raise subprocess.SubprocessError(f"{command} failed:\n{output.read().decode()[-3000:]}")
    return Cost(seconds, *(peaks / 1e9).tolist())


def _memory(process: psutil.Process) -> tuple[int, int, int]:
    total = worker = 0
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):  # it has just ended
            size = member.memory_info().rss
            total += size
            worker = max(worker, size * (member.cmdline()[1:3] == ["-m", "novrec.daemon"]))
    return total, process.memory_info().rss, worker


def write_config(log: Log, scratch: Path, model: dict[str, Any], ratings: str = "parquet", **tables: Any) -> Path:
    folder = log.written(with_csv=ratings == "csv").resolve()
    items: dict[str, Any] = {"path": str(folder / "items.parquet"), "genres": "genres", "title": "title"}
    config = {
        "interactions": {"path": str(folder / ratings), "rating": "rating", "min_rating": 5},
        "items": items | ({"features": {"description": "text"}} if log.words else {}),
        "model": model,
        "output": {"path": str(scratch / "out")},
        **tables,
    }
    (scratch / "novrec.toml").write_text(tomli_w.dumps(config), encoding="utf-8")
    return scratch / "novrec.toml"


@dataclass(frozen=True)
class Result:
    cost: Cost
    ndcg: float
    manifest: dict[str, Any]


def run_novrec(log: Log, model: dict[str, Any], ratings: str = "parquet") -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        config = write_config(log, Path(scratch), model, ratings)
        cost, run = cost_of([BIN / "novrec", "run", config, "--run-id", "timed"]), Path(scratch, "out/runs/timed")
        return Result(cost, ndcg(log, run / "recommendations"), json.loads((run / "manifest.json").read_text()))


def ndcg(log: Log, lists: Path) -> float:
    """nDCG@20 over the users with held-out likes, worked out apart from novrec."""
    test = pd.read_parquet(log.folder / "test.parquet")
    relevant = test.groupby("user_id").size()
    is_text = isinstance(pd.read_parquet(lists, columns=["user_id"], filters=[("rank", "==", 1)]).iat[0, 0], str)
    test = test.astype(str) if is_text else test
    wanted = [("user_id", "in", test["user_id"].unique().tolist())]
    hits = pd.read_parquet(lists, columns=["user_id", "item_id", "rank"], filters=wanted).merge(test)
    gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits["user_id"]).sum()
    best = np.cumsum(1 / np.log2(np.arange(SIZE) + 2))[np.minimum(relevant, SIZE) - 1]
    return float((gains / pd.Series(best, relevant.index.astype(str) if is_text else relevant.index)).fillna(0).mean())


def print_row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
