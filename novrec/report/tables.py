"""Figures as tables of text, for the page and the terminal alike."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

Json = Mapping[str, Any]


class Metric(NamedTuple):
    label: str
    meaning: str


METRICS = {
    "precision": Metric("Precision", "the share of a list that the user went on to like"),
    "recall": Metric("Recall", "the share of their held-out likes that it found"),
    "ndcg": Metric("nDCG", "accuracy, with the top of the list counting most"),
    "hit_rate": Metric("Hit rate", "the share of users who liked anything on their list"),
    "epd": Metric("EPD", "genre distance from the user's history"),
    "eild": Metric("EILD", "genre distance within a list"),
    "epc": Metric("EPC", "the share of users who have not liked the listed items"),
    "efd": Metric("EFD", "their rarity in bits"),
    "coverage": Metric("Coverage", "the share of the catalogue that is listed"),
    "gini": Metric("Gini", "how unevenly it is listed"),
    "with_genres": Metric("With genres", "the share of listed items that have any"),
}
_FORMATS = {"hit_rate": ".1%", "efd": ".3f", "coverage": ".1%", "with_genres": ".1%", "overlap": ".1f", "listed": ".1%"}


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""
    sign: int = 0  # of a significant difference from the baseline

    @property
    def mark(self) -> str:
        return ("", "▲", "▼")[self.sign]


@dataclass(frozen=True)
class Table:
    headers: list[str]
    rows: list[list[Cell]]  # each starts with its name
    title: str = ""
    caption: str = ""
    prose: bool = False  # whether its values are sentences, which need the page's width


@dataclass(frozen=True)
class Part:
    """A section of the page. One with no rows and no charts is left out."""

    title: str
    lead: str = ""
    charts: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    folded: str = ""  # if the tables are to be opened on demand, what they hold


def list_name(key: str) -> str:
    """In words, from a key of `Config.list_tables`."""
    kind, _, name = key.partition(".")
    return f"the {kind.removesuffix('s')} {name}" if name else "the main lists"


def shown(metric: str, value: float | None) -> str:
    return "–" if value is None else format(value, _FORMATS.get(metric, ".4f"))


def p_value(value: float) -> str:
    return "p<0.001" if value < 0.001 else f"p={value:.3f}"


def sign_of(difference: Json | None) -> int:
    """0 unless the difference is significant."""
    return 0 if not (difference and difference["significant"]) else 1 if difference["value"] > 0 else -1


def glossary(metrics: Iterable[str]) -> str:
    return " ".join(f"{METRICS[metric].label}: {METRICS[metric].meaning}." for metric in metrics)


def known(means: Json, wanted: Iterable[str] = METRICS) -> list[str]:
    return [metric for metric in wanted if metric in means]


def means_table(means: Mapping[str, Json], wanted: Iterable[str] = METRICS) -> Table:
    metrics = known(next(iter(means.values())), wanted)
    rows = [[Cell(name), *(Cell(shown(each, row.get(each))) for each in metrics)] for name, row in means.items()]
    return Table(["", *(METRICS[metric].label for metric in metrics)], rows)


def comparison_table(comparison: Json, wanted: Iterable[str] = METRICS) -> Table:
    systems, baseline = comparison["systems"], comparison["baseline"]
    metrics = known(systems[baseline]["metrics"], wanted)

    def cell(result: Json, metric: str) -> Cell:
        estimate, difference = result["metrics"][metric], result["differences"].get(metric)
        return Cell(shown(metric, estimate["value"]), _margin(metric, estimate), sign_of(difference))

    rows = [
        [Cell(name, "baseline" if name == baseline else ""), *(cell(result, metric) for metric in metrics)]
        for name, result in systems.items()
    ]
    caption = f"± is the 95% interval. ▲ and ▼ mark a significant difference from {baseline}."
    return Table(["", *(METRICS[metric].label for metric in metrics)], rows, caption=caption)


def differences_table(comparison: Json) -> Table:
    others = {name: result["differences"] for name, result in comparison["systems"].items() if result["differences"]}
    metrics = known(next(iter(others.values()), {}))

    def cell(metric: str, difference: Json) -> Cell:
        text = f"{'−' if difference['value'] < 0 else '+'}{shown(metric, abs(difference['value']))}"
        return Cell(text, f"{_margin(metric, difference)}\n{p_value(difference['p_value'])}")

    rows = [[Cell(name), *(cell(metric, each[metric]) for metric in metrics)] for name, each in others.items()]
    caption = "Paired by user, with the 95% interval and the p-value of Wilcoxon's signed-rank test."
    headers = ["", *(METRICS[metric].label for metric in metrics)]
    return Table(headers, rows, f"Differences from {comparison['baseline']}", caption)


def overlap_table(comparison: Json) -> Table:
    systems = comparison["systems"]
    rows = [
        [Cell(name), *(Cell(shown("overlap", result["overlaps"].get(other))) for other in systems)]
        for name, result in systems.items()
    ]
    caption = f"How many of a user's {comparison['list_size']} items two systems share."
    return Table(["", *systems], rows if len(rows) > 1 else [], "Overlap", caption)


def breakdown_table(comparison: Json, by: str, second: str, title: str, caption: str) -> Table:
    """nDCG in each group, with a second figure beneath it."""
    systems = {name: result[by] for name, result in comparison["systems"].items()}
    users = {label: means["users"] for groups in systems.values() for label, means in groups.items()}
    name_of_second = METRICS[second].label if second in METRICS else second

    def cell(means: Json) -> Cell:
        return Cell(shown("ndcg", means.get("ndcg")), f"{name_of_second} {shown(second, means.get(second, 0))}")

    rows = [[Cell(name), *(cell(groups.get(label, {})) for label in users)] for name, groups in systems.items()]
    rows.append([Cell("users"), *(Cell(f"{count:,}") for count in users.values())])
    return Table(["nDCG", *users], rows, title, caption)


def cold_table(comparison: Json) -> Table:
    cold = {name: result["cold"] for name, result in comparison["systems"].items() if result["cold"]}
    if not cold:
        return Table([], [])
    table, users = means_table(cold), next(iter(cold.values()))["users"]
    caption = f"Test users with no history ({users:,}) are in no other figure. Every model gives them the popular list."
    return Table(table.headers, table.rows, "Cold users", caption)


def value_tables(values: Json, title: str = "") -> list[Table]:
    """Any JSON-like values, as pairs of name and text. Each inner mapping has a table of its own."""
    rows, inner = [], []
    for key, value in values.items():
        name = key.replace("_", " ")
        if key in ("curve", "rivals", "lists") or value is None or value == []:  # those have sections of their own
            continue
        if isinstance(value, Mapping):
            inner += value_tables(value, f"{title} · {name}" if title else key)
        else:
            text = f"{datetime.fromtimestamp(value, UTC):%Y-%m-%d %H:%M} UTC" if key == "latest_time" else _text(value)
            rows.append([Cell(name), Cell(text)])
    return [Table([], rows, title), *inner]


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)


def _margin(metric: str, estimate: Json) -> str:
    return "" if estimate["margin"] is None else f"±{shown(metric, estimate['margin'])}"
