"""The main job: read, train, measure, write lists, pass the gate, publish."""

from __future__ import annotations

from datetime import date

from pyspark.sql import SparkSession

from novrec.config import Config
from novrec.data.loading import load
from novrec.models.training import train
from novrec.progress import step
from novrec.runs import contents
from novrec.runs.attempts import attempt
from novrec.runs.folders import Run


def run(
    config: Config, spark: SparkSession, run_id: str | None = None, as_of: date | None = None, force: bool = False
) -> Run:
    with attempt(spark, config, "run", run_id, as_of) as current:
        folder = current.run.folder
        loaded = load(spark, config, as_of)
        data = loaded.data
        trained = train(data, config.model, config.novelty, config.lists, config.seed)
        with step("Ranking"):
            contents.write_recommendations(folder, trained.model, data, trained.rules)
        with step("Writing the model"):
            contents.write_similar_items(folder, trained.model.similar(data, config.lists.size), data)
            contents.write_popular(folder, data, trained.rules)
            contents.write_metrics(folder, {config.model.kind: trained.metrics.means})
            contents.write_histories(folder, data)
            trained.model.save(folder / "model/final", data)
            trained.validated.save(folder / "model/validated", trained.validation)
        facts = {"profile": loaded.profile, "facts": trained.facts, "metrics": trained.metrics.means}
        current.finish(current.manifest(files=loaded.files, skipped=loaded.skipped, **facts), "")
        return current.run
