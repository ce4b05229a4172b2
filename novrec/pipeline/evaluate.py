"""`evaluate`: split, train the model and its rivals, compare. It publishes nothing."""

from __future__ import annotations

from dataclasses import asdict
from datetime import date

from pyspark.sql import SparkSession

from novrec.config import Config
from novrec.data.splits import load_split, split_facts
from novrec.inputs import Reader
from novrec.pipeline.memory import check_memory
from novrec.progress import step
from novrec.report import evaluation_report
from novrec.runs import contents
from novrec.runs.attempts import attempt
from novrec.runs.folders import Run
from novrec.runs.saved import record_of, save_model
from novrec.studies.evaluate import evaluate as evaluated
from novrec.studies.outside import given_lists


def evaluate(config: Config, spark: SparkSession, run_id: str | None = None, as_of: date | None = None) -> Run:
    with attempt(spark, config, "evaluate", run_id, as_of) as current:
        if current.run.finished:
            return current.run
        folder, reader = current.run.folder, Reader(spark, config, as_of)
        outside, loaded = given_lists(reader), load_split(reader)
        check_memory(config, loaded)
        found = evaluated(loaded.data, config, outside)
        data, model = loaded.data, found.finished.model
        with step("Writing the lists and the model"):
            found.recommendations.write.parquet((folder / "recommendations").uri)
            contents.write_metrics(folder, found.comparison.metrics)
            contents.write_item_lists(folder, model, data, config)
            contents.write_histories(folder, data)
            name = next(iter(found.comparison.systems))
            record = record_of(config, found.comparison.metrics[name], found.finished.facts[name])
            save_model(folder / "model", model, data, record)
        comparison = asdict(found.comparison)
        examples = comparison.pop("examples")
        manifest = current.manifest(**loaded.inputs, split=split_facts(data), comparison=comparison)
        current.finish(manifest, evaluation_report(manifest, examples))
        return current.run
