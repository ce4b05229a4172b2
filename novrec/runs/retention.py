"""Which runs are kept."""

from __future__ import annotations

from collections import defaultdict

from novrec.progress import log
from novrec.runs.folders import Output, Run


def remove_old_runs(output: Output, keep: int, spare: Run | None = None) -> None:
    """Delete the runs that nothing needs. The caller holds the publishing lock; a failure here fails no run."""
    try:
        runs = output.runs()
        needed = _needed(runs, keep, {output.current_id(), spare.id if spare else None})
        for run in runs:
            if run.id not in needed:
                run.remove()
                log.info("Removed the old run %s.", run.id)
    except OSError as error:
        log.warning("Could not remove old runs: %s", error)


def _needed(runs: list[Run], keep: int, needed: set[str | None]) -> set[str | None]:
    # Counted apart, so that neither a week of bad nights nor hourly `recommend` runs push out the good models.
    groups = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.manifest["started"]):
        groups[run.manifest["command"], run.outcome == "published"].append(run.id)
    for ids in groups.values():
        needed.update(ids[-keep:])
    for run in runs:
        if run.lock.is_held():
            needed.update([run.id, run.manifest["previous_run"]])
    return needed | {run.manifest.get("model_run") for run in runs if run.id in needed}
