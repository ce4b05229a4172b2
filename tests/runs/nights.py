"""Runs with given figures and no training, for testing what happens to them afterwards."""

from datetime import date

import pyarrow as pa

from novrec.config import Config
from novrec.runs.attempts import attempt
from novrec.runs.gate.checks import Baseline, findings
from novrec.runs.gate.lists import list_checks
from novrec.runs.gate.log import log_checks
from novrec.runs.publishing import publish

PROFILE = {"repeated_rows": 0, "users_with_likes": 10_000, "items": 4000, "items_logged": 3000}
PROFILE |= {"items_logged_and_described": 2900, "items_with_genres": 3600}
COUNTS = {"list_rows": 1, "users_served": 10_000, "users_with_fallback": 500, "items_listed": 2000, "broken_rows": 0}
HISTORY = {"since_run": "last", "nights": 1, "timed": True, "aged": 0, "users": 2000, "lost": 0}


def config_for(path, gate=None, **output):
    sections = {"interactions": "/data/log.csv", "output": {"path": str(path), **output}, "gate": gate or {}}
    return Config.model_validate(sections)


def figures(day, rows=100_000, ndcg=0.2, error=0.004, popular=0.1, measured_users=5000, split="time", **changes):
    """The results of an ordinary night. Each of the `changes` replaces the entry of that name, wherever it is."""

    def changed(usual):
        return {key: changes.get(key, value) for key, value in usual.items()}

    counts = changed(COUNTS)
    results = {
        "model": "hybrid",
        "profile": changed(PROFILE | {"rows": rows, "likes": rows // 2}),
        "counts": counts | changed({"rows": rows, "ranked_rows": counts["list_rows"]}),
        "history": changed(HISTORY),
        "log": changed({"latest_event": None, "fingerprint": f"day {day}"}),
        "shared_taste": 2,
        "skipped": {},
        "metrics": {"ndcg": ndcg},
        "errors": {"ndcg": error},
        "measured_users": measured_users,
        "facts": {"rivals": {"popular": {"ndcg": popular}}, "validation": changed({"split": split, "days": 14})},
        "warm_start": {"used": True},
        "change": 0.2,
        "popular_change": 0.1,
    }
    return changed(results)


def checks_of(manifest, baseline, settings):
    return [*log_checks(manifest, baseline, settings), *list_checks(manifest, baseline, settings)]


def night(
    config, day, run_id=None, force=False, command="run", model_run=None, spark=None, lists=None, during=None, **changes
):
    """`lists` are the bytes of its lists, and `during` is called while it computes."""
    with attempt(spark, config, command, run_id or f"n{day}", date(2026, 3, day), force) as this:
        run = this.run
        if not run.finished:
            for name in "recommendations", "similar_items", "popular":
                run.folder.write_table(f"{name}/part-0.parquet", pa.table({"user_id": ["ann"], "item_id": [day]}))
            if lists:
                run.folder.write_bytes("recommendations/part-0.parquet", lists)
            manifest = this.manifest(**figures(day, **changes), model_run=model_run or run.id)
            checks = checks_of(manifest, Baseline.before(manifest, run.output), config.gate)
            if during:
                during()
            this.finish(manifest | {"gate": findings(checks, force)}, "report")
        publish(run, config.output, force, config.export)
    return run
