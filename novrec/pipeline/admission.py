"""The first half of the gate, for `run` and `recommend`: judge the log before any time is spent on it."""

from __future__ import annotations

import hashlib
import logging
from dataclasses import dataclass
from datetime import UTC, datetime

from novrec.data.loading import Loaded
from novrec.data.timeline import DAY
from novrec.inputs.interactions import end_of
from novrec.manifest import Check, LogState, Results
from novrec.progress import log, step
from novrec.report import run_report
from novrec.runs.attempts import Attempt
from novrec.runs.folders import changed_settings
from novrec.runs.gate.checks import Baseline, findings
from novrec.runs.gate.histories import Reunion, Sample, history_change, shared_taste, survey
from novrec.runs.gate.log import WHAT_IS_A_LIKE, log_checks, nights_between

SAMPLE = "model/history_sample.parquet"


@dataclass(frozen=True)
class Admitted:
    """A log that passed the gate or was forced past it, with what the second half of the gate needs."""

    loaded: Loaded
    results: Results
    baseline: Baseline
    reunion: Reunion | None
    checks: list[Check]
    force: bool


def admit(current: Attempt, loaded: Loaded, force: bool) -> Admitted | None:
    """None if the gate refuses the log. The run is then finished, with a manifest and a report but no lists."""
    tonight, baseline = current.manifest(), Baseline.before(current.header, current.run.output)
    last = baseline.published[0] if baseline.published else None
    with step("Checking the log"):
        stored = current.run.output.run(last["run_id"]).table_if_whole(SAMPLE) if last else None
        earlier = None if stored is None else Sample.from_table(stored)
        sample, reunion = survey(loaded.data, earlier)
    history = None
    if last and earlier and reunion:
        redefined = changed_settings(last["config"], tonight["config"], WHAT_IS_A_LIKE)
        present = reunion.logged if redefined else reunion.liked
        days = current.config.interactions.window_days
        window_start = end_of(current.as_of) - days * DAY if days else None
        history = history_change(earlier, sample, present, last["run_id"], nights_between(last, tonight), window_start)
    results: Results = {
        "model": current.config.model.kind,
        "counts": {"rows": loaded.profile["rows"]},
        "log": _state_of_log(loaded, sample),
        "history": history,
        **loaded.inputs,
    }
    if last is None:
        results["shared_taste"] = shared_taste(sample)
    manifest, settings = current.manifest(**results), current.config.gate
    checks = list(log_checks(manifest, baseline, settings)) if settings.enabled else []
    log_unmade(checks, baseline)
    manifest["gate"] = findings(checks, force)
    if manifest["gate"]["reasons"] and not force:
        loaded.data.blocks.unpersist()
        current.finish(manifest, run_report(manifest))
        return None
    current.run.folder.write_table(SAMPLE, sample.table)
    return Admitted(loaded, results, baseline, reunion, checks, force)


def log_unmade(checks: list[Check], baseline: Baseline) -> None:
    for check in checks:
        if check["result"] == "not made":
            log.log(logging.WARNING if baseline.published else logging.INFO, "Gate: %s", check["detail"])


def _state_of_log(loaded: Loaded, sample: Sample) -> LogState:
    """What tells tomorrow's gate whether the log has moved on. File times do not: a stale export can be copied anew."""
    profile, likes = loaded.profile, loaded.data.counts.item_likes
    summary = f"{profile['rows']} {profile['latest_time']}".encode() + likes[likes > 0].tobytes()
    latest = profile["latest_time"]
    return {
        "latest_event": None if latest is None else datetime.fromtimestamp(latest, UTC).isoformat(),
        "end": loaded.data.counts.timeline.end if loaded.data.has_clock else None,
        "fingerprint": hashlib.sha256(summary).hexdigest()[:16],
        "sample_fingerprint": sample.fingerprint,
    }
