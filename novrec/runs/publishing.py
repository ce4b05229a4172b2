"""Moving CURRENT, and the table and the exports with it: forward to a finished run, or back to an earlier one."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from novrec.config.publishing import ExportSettings, OutputSettings
from novrec.errors import GateError, InputError
from novrec.exports.steps import ExportError, described, export, staged
from novrec.manifest import Outcome
from novrec.progress import log
from novrec.runs.folders import CURRENT, Output, Run
from novrec.runs.retention import remove_old_runs
from novrec.runs.table import point_table
from novrec.runs.verdicts import reconcile, was_forced


def publish(run: Run, settings: OutputSettings, force: bool = False, exports: Sequence[ExportSettings] = ()) -> None:
    """Publish a finished run, unless the gate objects or it has been overtaken.

    Doing so again changes nothing, except that the published run is exported again, for a server that has lost it.
    """
    if exports and run.has_lists and run.outcome != "running":  # this attempt has not read the lists back
        _check_whole(run, "Run again under a new id.")
    if run.is_settled:
        if exports:
            with run.output.lock.holding(wait=True):
                if run.output.current_id() == run.id:
                    export(exports, run.folder, _label(run))
        return
    output, reasons = run.output, run.manifest["gate"]["reasons"]
    with output.lock.holding(wait=True):
        current = output.published()
        spared = {run.id, current.id} if current else {run.id}
        if reasons and not force:
            remove_old_runs(output, settings, spared)
            raise GateError(_refusal(run, reasons, current))
        if obstacle := _overtaken(run, current):
            _announce(run, "superseded", f"Run {run.id} is kept in {run.folder}, but not published: {obstacle}.")
        else:
            run.lock.check()
            try:
                _point_at(run, settings, exports)
            except ExportError as error:
                repeat = _how_to_force(run) if reasons else _how_to_repeat(run)
                raise ExportError(f"{error}\n{_readers_get(current)}. To finish without training, {repeat}.") from None
            despite = f" --force overrode the gate: {' '.join(reasons)}" if reasons else ""
            _announce(run, "published", f"Published run {run.id}: {run.folder}.{despite}", forced=bool(reasons))
        remove_old_runs(output, settings, spared)


def hold(run: Run, force: bool = False) -> None:
    """For `--no-publish`: keep a finished run for a person to look at. One that the gate objects to is refused."""
    if run.is_settled:
        return
    if (reasons := run.manifest["gate"]["reasons"]) and not force:
        raise GateError(_refusal(run, reasons, run.output.published()))
    repeat = _how_to_force(run) if reasons else _how_to_repeat(run)
    _announce(run, "held", f"Run {run.id} is not published. See {run.folder / 'report.html'}. To publish it, {repeat}.")


def _overtaken(run: Run, current: Run | None) -> str | None:
    if current and current.order > run.order:
        return f"run {current.id} ({current.manifest['night']}) is newer"
    # It has that run's model or warm start, and the gate took that run for the norm.
    for source in (run.manifest["previous_run"], run.manifest["model_run"]):
        if source and run.output.run(source).outcome == "withdrawn":
            return f"it started from run {source}, which has been rolled back since"
    return None


def roll_back(
    output: Output, settings: OutputSettings, run_id: str | None = None, exports: Sequence[ExportSettings] = ()
) -> Run:
    """Publish the given run, or else the last one that was published with an earlier model."""
    if not output.folder.exists("runs"):
        raise InputError(f"There are no runs in {output.folder}.\nCheck output.path.")
    with output.lock.holding(wait=True):
        reconcile(output)
        target = _before(output.require_published()) if run_id is None else _chosen(output.run(run_id))
        _check_whole(target, "Choose another run from `novrec runs`, and give it with --to.")
        try:
            _point_at(target, settings, exports)
            target.record("published", f"Published run {target.id} by a rollback.", forced=was_forced(target))
        finally:
            reconcile(output)
    return target


def _before(current: Run) -> Run:
    """Going back to hourly lists of the same model would undo nothing, so those are passed over."""
    model = current.manifest["model_run"]
    earlier = [run for run in current.output.runs() if run.order < current.order and run.outcome == "published"]
    others = [run for run in earlier if run.manifest["model_run"] != model]
    if not (choices := others or [run for run in earlier if run.id == model]):
        raise InputError(f"No run that is still kept was published before {current.id}.\nSee `novrec runs`.")
    return choices[-1]


def _chosen(run: Run) -> Run:
    if not run.finished:
        raise InputError(f"There is no finished run {run.id} in {run.output.folder}.\nChoose one from `novrec runs`.")
    if run.manifest["gate"]["reasons"] and not run.verdict["forced"]:
        raise InputError(f"The gate refused run {run.id}.\nTo publish it all the same, {_how_to_force(run)}.")
    return run


def _check_whole(run: Run, advice: str) -> None:
    """Read every list that the run wrote, as its readers are about to."""
    counts, together = run.manifest["counts"], ["bought_together"] if run.folder.exists("bought_together") else []
    written = {"recommendations": counts["list_rows"], **counts.get("placement_rows", {})}
    for name in (*written, "similar_items", "popular", *together):
        table = run.folder / name
        if not (parts := [part for part in table.names() if not part.startswith(("_", "."))]):
            raise InputError(f"Run {run.id} has lost the files of {table}.\n{advice}")
        try:
            found = sum(len(table.read_table(part)) for part in parts)
        except (OSError, ValueError) as error:  # Arrow's errors are these
            raise InputError(f"Run {run.id} has a damaged file in {table}: {error}\n{advice}") from None
        if found != written.get(name, found):
            raise InputError(f"Run {run.id} wrote {written[name]:,} rows to {table}, and now has {found:,}.\n{advice}")


def _point_at(run: Run, settings: OutputSettings, exports: Sequence[ExportSettings]) -> None:
    """CURRENT moves last, so that once it has, nothing is left to fail. If it does not, the rest goes back."""
    output = run.output
    moved: list[ExportSettings] = []
    try:
        with staged(exports, run.folder, _label(run)) as switches:
            output.lock.check()
            _point_table(run, settings)
            for each, switch in switches.items():
                moved.append(each)  # a switch that fails may have happened all the same
                switch()
            output.folder.write_bytes(CURRENT, f"{run.id}\n".encode())
            moved.clear()
    except BaseException:
        with suppress(Exception):  # the first failure is the one to report
            output.lock.check()
            if current := output.published():
                _export_again(current, moved)
                _point_table(current, settings)
        raise


def _point_table(run: Run, settings: OutputSettings) -> None:
    if settings.table:
        assert run.folder.spark, "a table needs a session"
        point_table(run.folder.spark, settings.table, run)


def _export_again(current: Run, exports: list[ExportSettings]) -> None:
    for each in exports:
        try:
            export([each], current.folder, _label(current))
        except Exception:
            log.warning("%s could not go back to run %s, and may show the other lists.", described(each), current.id)


def _label(run: Run) -> dict[str, str]:
    """What an export tells its readers of the run."""
    return {"run_id": run.id, "night": run.manifest["night"]}


def _announce(run: Run, outcome: Outcome, message: str, forced: bool = False) -> None:
    run.record(outcome, message, forced=forced)
    (log.info if outcome == "published" and not forced else log.warning)("%s", message)


def _refusal(run: Run, reasons: list[str], current: Run | None) -> str:
    return "\n".join(
        [
            f"The gate refused run {run.id}. {_readers_get(current)}.",
            *(f"- {reason}" for reason in reasons),
            f"The report is {run.folder / 'report.html'}.",
            f"Fix the input and run under a new id. If the change is real, {_how_to_force(run)}.",
        ]
    )


def _readers_get(current: Run | None) -> str:
    return f"Readers still get run {current.id}" if current else "Nothing is published yet"


def _how_to_repeat(run: Run) -> str:
    return f"repeat `novrec {run.manifest['command']}` with --run-id {run.id}"


def _how_to_force(run: Run) -> str:
    return f"{_how_to_repeat(run)} --force"
