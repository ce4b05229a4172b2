"""`sweep`: accuracy against novelty over a grid, from one reading of the data."""

from __future__ import annotations

from dataclasses import asdict
from datetime import date

from pyspark.sql import SparkSession

from novrec.config import Config
from novrec.data.splits import load_split, split_facts
from novrec.inputs import Reader
from novrec.pipeline.memory import check_memory
from novrec.report import sweep_chart, sweep_report
from novrec.report.verdicts import point_name
from novrec.runs.attempts import attempt
from novrec.runs.contents import write_metrics
from novrec.runs.folders import Run
from novrec.studies.sweep import sweep as swept


def sweep(config: Config, spark: SparkSession, run_id: str | None = None, as_of: date | None = None) -> Run:
    with attempt(spark, config, "sweep", run_id, as_of) as current:
        if current.run.finished:
            return current.run
        loaded = load_split(Reader(spark, config, as_of))
        check_memory(config, loaded)
        found = asdict(swept(loaded.data, config))
        manifest = current.manifest(**loaded.inputs, split=split_facts(loaded.data), **found)
        write_metrics(current.run.folder, {point_name(point): point["metrics"] for point in found["points"]})
        current.run.folder.write_bytes("trade-off.svg", sweep_chart(manifest).encode())
        current.finish(manifest, sweep_report(manifest))
        return current.run
