"""The second half of `run` and `recommend`: write the lists, read them back for the gate, and publish them."""

from __future__ import annotations

import pyarrow as pa
import pyarrow.compute as pc

from novrec.config import Config
from novrec.data.catalogue import Catalogue
from novrec.manifest import ListedItem, Results, Training
from novrec.models.base import Model
from novrec.pipeline.admission import Admitted, log_unmade
from novrec.progress import step
from novrec.ranking.serving import RECOMMENDATIONS, Serving
from novrec.report import run_report
from novrec.report.trend import extended_trend
from novrec.runs import contents
from novrec.runs.attempts import Attempt
from novrec.runs.folders import Run
from novrec.runs.gate.checks import findings
from novrec.runs.gate.lists import list_checks
from novrec.runs.gate.takeover import takeover_check
from novrec.runs.outcomes import outcomes_of, outcomes_table
from novrec.runs.publishing import hold, publish
from novrec.runs.readback import ReadBack, change, read_back

SAMPLE = "model/list_sample.parquet"
MOST_LISTED = 10


def deliver(current: Attempt, admitted: Admitted, model: Model, serving: Serving, training: Training) -> None:
    folder, data, config, previous = current.run.folder, admitted.loaded.data, current.config, current.previous
    with step("Ranking"):
        ranked = contents.write_lists(folder, model, data, serving)
    with step("Writing similar items and histories"):
        contents.write_item_lists(folder, model, data, config)
        others = {key: each["metrics"] for key, each in training["facts"].get("lists", {}).items()}
        contents.write_metrics(folder, {model.settings.kind: training["metrics"], **others})
        contents.write_histories(folder, data)
    outcomes = outcomes_of(current.run.output.runs(), data)
    folder.write_table(f"outcomes/{contents.PART}", outcomes_table(outcomes))
    data.blocks.unpersist()
    with step("Reading the lists back"):
        tables = {table: read_back(data.spark, folder / table) for table in serving.tables}
        written = tables.pop(RECOMMENDATIONS)
        folder.write_table(SAMPLE, written.sample)
        earlier = previous.table_if_whole(SAMPLE) if previous else None
        popular = _item_ids(folder.read_table("popular"))
    results: Results = {
        **admitted.results,
        **training,
        "counts": {
            **admitted.results["counts"],
            "ranked_rows": ranked.rows,
            "list_rows": written.rows,
            "placement_rows": {table: each.rows for table, each in tables.items()},
            "broken_rows": sum(each.broken_rows for each in (written, *tables.values())),
            "users_served": written.users,
            "users_by_list": ranked.users,
            "users_with_fallback": written.users_with_fallback,
            "items_listed": len(written.items),
        },
        "change": None if earlier is None else change(written.sample, earlier),
        "popular_change": _popular_change(popular, previous),
        "most_listed": _most_listed(written, data.catalogue),
        "outcomes": outcomes,
    }
    manifest, settings, baseline = current.manifest(**results), config.gate, admitted.baseline
    manifest["trend"] = extended_trend(previous.manifest.get("trend", []) if previous else [], manifest)
    checks = list(list_checks(manifest, baseline, settings)) if settings.enabled else []
    if settings.enabled and baseline.published:
        checks.append(takeover_check(data.catalogue.positions(popular), admitted.reunion, settings))
    log_unmade(checks, baseline)
    manifest["gate"] = findings(admitted.checks + checks, admitted.force)
    current.finish(manifest, run_report(manifest, ranked.examples))


def conclude(current: Attempt, config: Config, force: bool, publishing: bool) -> None:
    if publishing:
        publish(current.run, config.output, force, config.export)
    else:
        hold(current.run, force)


def _most_listed(written: ReadBack, catalogue: Catalogue) -> list[ListedItem]:
    first = written.items.sort_by([("lists", "descending"), ("item_id", "ascending")])[:MOST_LISTED]
    titles = catalogue.titles.take(catalogue.positions(first["item_id"])).to_pylist()
    return [
        {"item_id": row["item_id"], "title": title, "share": row["lists"] / max(written.users, 1)}
        for row, title in zip(first.to_pylist(), titles, strict=True)
    ]


def _popular_change(popular: pa.Array, previous: Run | None) -> float | None:
    earlier = previous.table_if_whole("popular") if previous else None
    if earlier is None or not len(popular):
        return None
    return 1 - pc.mean(pc.is_in(popular, _item_ids(earlier))).as_py()


def _item_ids(popular: pa.Table) -> pa.Array:
    return popular["item_id"].combine_chunks().cast(pa.string())
