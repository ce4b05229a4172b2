"""Runs with given figures and no training, for testing what happens to them afterwards."""

from datetime import date

import pyarrow as pa

from novrec.config import Config
from novrec.runs.attempts import attempt
from novrec.runs.gate import baseline, objections
from novrec.runs.publishing import publish


def config_for(path, gate=None, **output):
    sections = {"interactions": "/data/log.csv", "output": {"path": str(path), **output}, "gate": gate or {}}
    return Config.model_validate(sections)


def figures(day, ndcg=0.2, error=0.004, measured_users=5000, latest_event=None, fingerprint=None, **counts):
    usual = {"rows": 100_000, "list_rows": 200_000, "users_served": 10_000, "items_listed": 2000, "broken_rows": 0}
    return {
        "counts": {"ranked_rows": counts.get("list_rows", usual["list_rows"])} | usual | counts,
        "metrics": {"ndcg": ndcg},
        "errors": {"ndcg": error},
        "measured_users": measured_users,
        "log": {"latest_event": latest_event, "fingerprint": fingerprint or f"day {day}"},
    }


def night(config, day, run_id=None, force=False, command="run", model_run=None, spark=None, **changes):
    with attempt(spark, config, command, run_id or f"n{day}", date(2026, 3, day)) as this:
        run = this.run
        if not run.finished:
            run.folder.write_table("recommendations/part-0.parquet", pa.table({"user_id": ["ann"], "item_id": [day]}))
            manifest = this.manifest(**figures(day, **changes), model_run=model_run or run.id)
            reasons = objections(manifest, baseline(run.output, manifest), config.gate)
            this.finish(manifest | {"gate": {"reasons": reasons}}, "report")
        publish(run, config.output, force)
    return run
