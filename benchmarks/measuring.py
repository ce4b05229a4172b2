"""Timing a whole process."""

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
import psutil

from benchmarks.jobs import Job

BIN = Path(sys.executable).parent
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
    driver_seconds: float  # of processor time, in the process that was started


def cost_of(command: Sequence[object]) -> Cost:
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    with tempfile.TemporaryFile() as output:
        started, peaks = time.monotonic(), np.zeros(4)
        process = psutil.Popen([str(word) for word in command], stdout=output, stderr=output, env=environment)
        while process.poll() is None:
            with suppress(psutil.Error):
                peaks = np.maximum(peaks, [*np.divide(_memory(process), 1e9), sum(process.cpu_times()[:2])])
            with suppress(psutil.TimeoutExpired):
                process.wait(0.5)
        seconds = time.monotonic() - started
        if process.returncode:
            output.seek(0)
            raise subprocess.SubprocessError(f"{command} failed:\n{output.read().decode()[-3000:]}")
    return Cost(seconds, *peaks.tolist())


def _memory(process: psutil.Process) -> tuple[int, int, int]:
    total = worker = 0
    for member in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):  # it has just ended
            size = member.memory_info().rss
            total += size
            worker = max(worker, size * (member.cmdline()[1:3] == ["-m", "novrec.daemon"]))
    return total, process.memory_info().rss, worker


@dataclass(frozen=True)
class Result:
    cost: Cost
    ndcg: float
    manifest: dict[str, Any]


def run_novrec(job: Job, model: dict[str, Any]) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        config = job.write_config(Path(scratch), model=model)
        cost, run = cost_of([BIN / "novrec", "run", config, "--run-id", "timed"]), Path(scratch, "out/runs/timed")
        return Result(cost, job.ndcg(run / "recommendations"), json.loads((run / "manifest.json").read_text()))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(str(cell) for cell in cells) + " |", flush=True)


def print_header(*names: str) -> None:
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
