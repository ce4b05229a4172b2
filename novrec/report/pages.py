"""What each command's report holds."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from jinja2 import Environment, PackageLoader, StrictUndefined

from novrec.config.lists import MAIN
from novrec.manifest import Check, ListFigures, Manifest, figures_by_list
from novrec.report import nights, tables, verdicts
from novrec.report.charts import Dot, chart
from novrec.report.opening import opening
from novrec.report.tables import METRICS, Cell, Json, Part, Table, list_name
from novrec.report.verdicts import Verdict, counted


def run_report(manifest: Manifest, examples: Sequence[Json] = ()) -> str:
    """What the person who decides needs comes first, and the metric tables follow."""
    name, facts = manifest["model"], manifest.get("facts") or {}
    checks = [_checks(manifest["gate"]["checks"])]
    first = [nights.experiment(manifest), nights.night_by_night(manifest), nights.most_listed(manifest)]
    first, checks = (first, checks) if manifest["gate"]["passed"] else ([*checks, *first], [])
    lists = figures_by_list(manifest) if "metrics" in manifest else {}
    measured = [part for key, each in lists.items() for part in _measured(key, each, manifest)]
    training = _training({name: facts}, {name: facts, "warm start": manifest.get("warm_start")})
    verdict, notes = opening(manifest, lists)
    return _page(manifest, verdict, notes, first, examples, [*checks, *measured, training])


def _measured(key: str, figures: ListFigures, manifest: Manifest) -> Iterator[Part]:
    """One kind of list beside its rivals, and the curve of its dial if that tried several weights."""
    if not (means := figures["metrics"]):
        return
    name = manifest["model"] if key == MAIN else key.partition(".")[2]
    table = replace(
        tables.means_table({name: means, **figures["rivals"]}), caption=tables.glossary(tables.known(means))
    )
    users = counted(figures["measured_users"], "user")
    lead = f"Measured on {_validation_likes(manifest['facts'])} of {users}, before the final pass."
    if "ndcg" not in means:
        lead = "Training did not measure lists with these settings, so their accuracy is not known."
    yield Part(f"Metrics of {list_name(key)}", lead, tables=[table])
    if len(tried := figures.get("novelty", {}).get("curve", ())) > 2:
        curve = {f"weight {point['weight']:.3g}": point for point in tried}
        yield replace(_trade_off({name: curve}, manifest), title=f"The novelty dial of {list_name(key)}")


def evaluation_report(manifest: Manifest, examples: Sequence[Json] = ()) -> str:
    comparison = manifest["comparison"]
    systems = comparison["systems"]
    means = {name: {key: each["value"] for key, each in result["metrics"].items()} for name, result in systems.items()}
    facts = {name: result["facts"] for name, result in systems.items()}
    baseline = means[comparison["baseline"]]
    table = tables.comparison_table(comparison)
    table = replace(table, caption=f"{table.caption} {tables.glossary(tables.known(baseline))}")
    novelty = verdicts.novelty_metric(baseline, manifest["config"])
    popularity = (
        "nDCG on the test likes of each group alone, and the share of the lists that the group takes. "
        "Head, middle and tail each hold a third of the training likes; new items have none."
    )
    details = [
        tables.differences_table(comparison),
        tables.overlap_table(comparison),
        tables.breakdown_table(
            comparison, "by_history", novelty, "By history length", "Users by their number of training likes."
        ),
        tables.breakdown_table(comparison, "by_popularity", "listed", "By item popularity", popularity),
        tables.cold_table(comparison),
    ]
    parts = [
        Part("Comparison", tables=[table]),
        _trade_off({name: {name: figures} for name, figures in means.items()}, manifest),
        _training(facts, facts),
        Part("Where they differ", tables=details),
    ]
    notes = [_protocol(manifest, comparison["repeats"])]
    return _page(manifest, verdicts.evaluation_verdict(manifest), notes, parts, examples)


def sweep_report(manifest: Manifest) -> str:
    points = manifest["points"]
    means = {verdicts.point_name(point): point["metrics"] for point in points}
    table = replace(tables.means_table(means), caption=tables.glossary(tables.known(points[0]["metrics"])))
    training = _training(manifest["facts"], manifest["facts"])
    parts = [_trade_off(_curves(points), manifest), Part("Every setting", tables=[table]), training]
    notes = [_protocol(manifest, manifest["config"]["sweep"]["repeats"])]
    return _page(manifest, verdicts.sweep_verdict(manifest), notes, parts)


def sweep_chart(manifest: Manifest) -> str:
    return _trade_off(_curves(manifest["points"]), manifest).charts[0]


def tuning_report(manifest: Manifest) -> str:
    tuning = manifest["tuning"]
    trials = tuning["trials"]
    ndcgs = [trial["ndcg"] or 0.0 for trial in trials]
    series = {
        name: [Dot(number, ndcg, f"trial {number}: {ndcg:.4f}") for number, ndcg in enumerate(values, 1)]
        for name, values in (("each trial", ndcgs), ("best so far", accumulate(ndcgs, max)))
    }
    keys = list(dict.fromkeys(key for trial in trials for key in trial["settings"]))
    rows = [
        [Cell(str(number)), Cell(tables.shown("ndcg", trial["ndcg"]))]
        + [Cell(str(trial["settings"].get(key, "default"))) for key in keys]
        for number, trial in enumerate(trials, 1)
    ]
    found = [tables.means_table(tuning["checked"]), *tables.value_tables(tuning["best"], "The best settings")]
    search = [chart(series, "Trial", "Validation nDCG", height=320)]
    parts = [Part("Comparison", tables=found), Part("The search", "", search, [Table(["Trial", "nDCG", *keys], rows)])]
    return _page(manifest, verdicts.tuning_verdict(tuning), [], parts)


def _checks(checks: Sequence[Check]) -> Part:
    signs = {"passed": "✓", "failed": "✗", "not made": "–"}
    rows = [[Cell(f"{signs[check['result']]} {check['name']}"), Cell(check["detail"])] for check in checks]
    return Part("The gate's checks", tables=[Table([], rows, prose=True)])


def _validation_likes(facts: Json) -> str:
    cut = facts.get("validation", {}).get("cut")
    return f"the likes from {cut} on" if cut else "a few hidden likes"


def _curves(points: Iterable[Json]) -> dict[str, dict[str, Json]]:
    curves: dict[str, dict[str, Json]] = {}
    for point in points:
        curves.setdefault(point["curve"], {})[verdicts.point_name(point)] = point["metrics"]
    return curves


def _trade_off(curves: Mapping[str, Mapping[str, Json]], manifest: Manifest) -> Part:
    """`curves` has the means of each named point of each curve."""
    first = next(means for curve in curves.values() for means in curve.values())
    novelty = verdicts.novelty_metric(first, manifest["config"])
    label = METRICS[novelty].label
    series = {
        title: [
            Dot(means[novelty], means["ndcg"], f"{name}: nDCG {means['ndcg']:.4f}, {label} {means[novelty]:.4f}")
            for name, means in curve.items()
        ]
        for title, curve in curves.items()
    }
    lead = "Higher is more accurate, and further right is more novel. Point at a dot for its figures."
    return Part("Accuracy against novelty", lead, [chart(series, f"Novelty ({label})", "Accuracy (nDCG)")])


def _training(facts: Mapping[str, Json], chosen: Json) -> Part:
    curves: dict[str, Sequence[Json]] = {}
    for name, each in facts.items():  # systems that share a model share a curve, which is drawn once
        curves[name] = () if each.get("curve") in curves.values() else each.get("curve", ())
    charts = []
    for key, title in (("ndcg", "Validation nDCG"), ("loss", "Loss")):
        series = {name: [_epoch(point, key) for point in curve if key in point] for name, curve in curves.items()}
        if any(series.values()):
            charts.append((series, title))
    width = 960 // max(len(charts), 1)
    drawn = [chart(series, "Epoch", title, width, height=320) for series, title in charts]
    return Part("Training", charts=drawn, tables=tables.value_tables(chosen), folded="Settings and weights")


def _epoch(point: Json, key: str) -> Dot:
    return Dot(point["epoch"], point[key], f"epoch {point['epoch']}: {point[key]:.4f}")


def _protocol(manifest: Manifest, repeats: int) -> str:
    settings, split = manifest["config"]["evaluation"], manifest["split"]
    how = {
        "random": f"{settings['fraction']:.0%} of the likes, at random",
        "time": f"the likes from {split.get('cut')} on",
        "last": f"each user's latest {settings['fraction']:.0%}",
        "given": "the given test table",
    }[split["method"]]
    seeds = f" Figures are means over {repeats} seeds." if repeats > 1 else ""
    return (
        f"Trained on {counted(split['training_likes'], 'like')} and tested on {split['test_likes']:,} "
        f"({how}), over {counted(split['users'], 'user')}.{seeds}"
    )


def _page(
    manifest: Manifest,
    verdict: Verdict,
    notes: list[str],
    parts: list[Part],
    examples: Sequence[Json] = (),
    after_examples: Sequence[Part] = (),
) -> str:
    profile = {**manifest.get("profile", {}), "Rows left out": manifest.get("skipped")}
    closing = {"Seconds": manifest.get("timings"), "Versions": manifest.get("versions")}
    loader = PackageLoader("novrec.report", ".")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    return pages.get_template("page.jinja").render(
        manifest=manifest,
        verdict=verdict,
        notes=notes,
        parts=parts,
        examples=examples,
        closing=[
            *after_examples,
            Part("The data", tables=tables.value_tables(profile)),
            Part("This run", tables=tables.value_tables(closing)),
        ],
        config=json.dumps(manifest["config"], indent=2, ensure_ascii=False),
    )
