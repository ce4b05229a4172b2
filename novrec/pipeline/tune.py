"""`tune`: search settings on validation rows, and write the best as a config."""

from __future__ import annotations

from dataclasses import asdict
from datetime import date
from typing import Any

import tomli_w
from pyspark.sql import SparkSession

from novrec.config import Config
from novrec.config.secrets import HIDDEN, storable
from novrec.data.loading import load
from novrec.data.splits import load_split, without_test
from novrec.inputs import Reader
from novrec.pipeline.memory import check_memory
from novrec.progress import log
from novrec.report import tuning_report
from novrec.runs.attempts import attempt
from novrec.runs.contents import write_metrics
from novrec.runs.folders import Run
from novrec.studies.tuning import open_settings
from novrec.studies.tuning import tune as tuned


def tune(config: Config, spark: SparkSession, run_id: str | None = None, as_of: date | None = None) -> Run:
    open_settings(config)  # fails before the data is read
    with attempt(spark, config, "tune", run_id, as_of) as current:
        if current.run.finished:
            return current.run
        # The test likes are set aside, so that `evaluate` can judge the result on likes that the search never saw.
        loaded = load(spark, config, as_of) if config.evaluation.test else load_split(Reader(spark, config, as_of))
        check_memory(config, loaded)
        tuning = tuned(without_test(loaded.data), config)
        manifest = current.manifest(**loaded.inputs, tuning=asdict(tuning))
        write_metrics(current.run.folder, tuning.checked)
        current.run.folder.write_bytes("config.toml", _with_settings(config, tuning.best).encode())
        current.finish(manifest, tuning_report(manifest))
        return current.run


def _with_settings(config: Config, settings: dict[str, Any]) -> str:
    tables = storable(config, exclude_unset=True, exclude_none=True)
    if tables != config.model_dump(mode="json", exclude_unset=True, exclude_none=True):
        log.warning("The tuned config has %s for each text that may be a secret. Put them back to use it.", HIDDEN)
    return tomli_w.dumps(tables | {"model": tables.get("model", {}) | settings})
