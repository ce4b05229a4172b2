"""The sections of a run's report on what really happened: the experiment, the nights so far, and what is listed."""

from datetime import date

from novrec.manifest import Manifest, Means, Night, Outcomes
from novrec.report.charts import Dot, chart
from novrec.report.tables import Cell, Part, Table, list_name, shown
from novrec.report.verdicts import counted

FEWEST_NIGHTS = 3  # for a chart
DATES_SHOWN = 4


def experiment(manifest: Manifest) -> Part:
    """By the oldest kept run with tonight's arms, which has had the most days to show a difference."""
    arms = {f"arms.{name}" for name in manifest["config"].get("arms", ())}
    alike = (each for each in manifest.get("outcomes", []) if len(arms) > 1 and arms <= each["lists"].keys())
    if not (run := next(alike, None)):
        return Part("")
    figures = {key.removeprefix("arms."): row for key, row in run["lists"].items() if key in arms}
    rows = [
        [Cell(name), Cell(f"{row['users']:,.0f}"), Cell(f"{row.get('goal_events_per_user', 0):.3f}"), _difference(row)]
        for name, row in figures.items()
    ]
    verdicts = [
        f"{name} {('is not clearly different from', 'is ahead of', 'is behind')[_sign(row)]} {run['control']}"
        for name, row in figures.items()
        if "difference" in row
    ]
    caption = (
        "Users fall into arms by chance, so a clear difference is caused by the lists. Two equal arms look different "
        "one time in twenty, and more often if you stop on the first night that they do."
    )
    lead = f"Since run {run['run_id']}" + (f", {'; '.join(verdicts)}." if verdicts else ".")
    headers = ["Arm", "Users", "Goal events per user", "Difference"]
    return Part("The experiment", lead, tables=[Table(headers, rows, caption=caption)])


def night_by_night(manifest: Manifest) -> Part:
    trend, outcomes = manifest.get("trend", []), manifest.get("outcomes", [])
    charts = [
        _chart(trend, "hit_rate", "Next night's hit rate, %", 100),
        _chart(trend, "ndcg", "Validation nDCG", 1),
    ]
    rows = [_row(run, key, row) for run in reversed(outcomes) for key, row in run["lists"].items() if "hit_rate" in row]
    caption = (
        "Each kept run's lists, against all that has happened since. The hit rate is the share of returning users who "
        "took something on their list, so it grows with the days. Beneath each figure is that of the best sellers."
    )
    table = Table(["Run", "Days since", "Returning users", "Hit rate", "nDCG"], rows, caption=caption)
    return Part("Night by night", "", list(filter(None, charts)), [table], "Each kept run" * bool(rows))


def most_listed(manifest: Manifest) -> Part:
    rows = [
        [Cell((item["title"] or item["item_id"])[:120]), Cell(f"{item['share']:.0%}")]
        for item in manifest.get("most_listed", [])
    ]
    items = counted(manifest["counts"].get("items_listed", 0), "different item")
    lead = f"The main lists hold {items}. These are on the largest share of them."
    return Part("The most listed items", lead, tables=[Table([], rows)])


def _sign(row: Means) -> int:
    return (row["difference_low"] > 0) - (row["difference_high"] < 0)


def _difference(row: Means) -> Cell:
    if "difference" not in row:
        return Cell("–")
    interval = f"95%: {row['difference_low']:+.3f} to {row['difference_high']:+.3f}"
    return Cell(f"{row['difference']:+.3f}", interval, _sign(row))


def _row(run: Outcomes, key: str, row: Means) -> list[Cell]:
    return [
        Cell(run["run_id"], list_name(key) if len(run["lists"]) > 1 else ""),
        Cell("–" if run["days"] is None else f"{run['days']:.0f}"),
        Cell(f"{row['returning_users']:,.0f}"),
        *(Cell(shown(name, row[name]), shown(name, row[f"best_sellers_{name}"])) for name in ("hit_rate", "ndcg")),
    ]


def _chart(trend: list[Night], metric: str, title: str, scale: float) -> str | None:
    def dots(name: str) -> list[Dot]:
        values = {each["night"]: value for each in trend if isinstance(value := each.get(name), float)}
        return [
            Dot(date.fromisoformat(night).toordinal(), scale * value, f"{night}: {shown(metric, value)}")
            for night, value in values.items()
        ]

    series = {"the lists": dots(metric), "best sellers": dots(f"best_sellers_{metric}")}
    if len(ours := series["the lists"]) < FEWEST_NIGHTS:
        return None
    labels = {dot.x: f"{date.fromordinal(int(dot.x)):%d %b}" for dot in ours[:: -(-len(ours) // DATES_SHOWN)]}
    return chart(series, "Night", title, 480, 320, labels)
