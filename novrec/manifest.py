"""The records that a run stores as JSON: its header, its manifest and its verdict.

They are plain dictionaries, as users read them from the files, and mypy checks every key that the package uses.
Times are ISO 8601 in UTC, and nights are dates, so both sort as text.
"""

from typing import Any, Literal, NotRequired, TypedDict

from novrec.config.lists import MAIN

LIST_FACTS = ("rivals", "novelty", "rules", "lists")  # the `facts` that are of the lists, and not of the model

Outcome = Literal["running", "failed", "done", "held", "refused", "superseded", "published", "withdrawn"]
Means = dict[str, float]
"""The value of each metric, by its name."""


class Header(TypedDict):
    """`started.json`: what is known before any work is done."""

    format_version: int
    run_id: str
    command: str
    as_of: str | None
    night: str  # the date that the run stands for
    started: str
    model_started: str  # when its model's training started, which for `recommend` was in another run
    previous_run: str | None  # what was published when it started


class Counts(TypedDict, total=False):
    """The figures that the gate watches. A run that was refused for its log made no lists, and has only `rows`."""

    rows: int  # usable rows of the log
    ranked_rows: int  # rows of the main lists and the placements, as the executors counted them
    list_rows: int  # rows of the main lists, as they were read back
    placement_rows: dict[str, int]  # the same, by each placement's folder
    broken_rows: int  # those that lack an id, a rank or a finite score
    users_served: int
    users_by_list: dict[str, int]  # by key: those in each arm, and those that each placement is for
    users_with_fallback: int  # those whose list is the popular one
    items_listed: int


class LogState(TypedDict):
    """What tells the next night whether the log has moved on."""

    latest_event: str | None
    end: NotRequired[float | None]  # with a clock: where it ends in epoch seconds, stray dates aside
    fingerprint: str  # of its size and each item's number of likes
    sample_fingerprint: str  # of who likes what, in the sample of histories


class HistoryChange(TypedDict):
    """What became of a sample of an earlier run's likes."""

    since_run: str
    nights: int  # between the two runs, and at least 1
    timed: bool  # whether both logs have times
    aged: float  # the share that is older than the log now reaches, and so may be gone
    users: int  # sampled users with a like that is not
    lost: float  # the share of those likes that the log no longer has


class Check(TypedDict):
    """One of the gate's checks."""

    name: str
    result: Literal["passed", "failed", "not made"]
    detail: str  # a sentence


class GateFindings(TypedDict):
    passed: bool
    forced: bool
    reasons: list[str]  # the gate's objections, in sentences
    checks: list[Check]


class WarmStart(TypedDict, total=False):
    used: bool
    from_run: str  # if it was used
    reason: str  # if it was not


class ListFigures(TypedDict):
    """How one arm or placement measured on the validation likes. `facts.lists` has them by key, such as "arms.bold"."""

    metrics: Means
    errors: Means
    measured_users: int
    rivals: dict[str, Means]  # on the same likes, by name
    novelty: NotRequired[dict[str, Any]]  # the dial's weight, and what it cost
    rules: NotRequired[Means]  # what caps, boosts and places for new items cost


class Outcomes(TypedDict):
    """How an earlier run's lists did on the events that have come since."""

    run_id: str
    night: str
    days: float | None  # that those events cover, with a clock
    control: str | None  # the arm that the others are compared with
    lists: dict[str, Means]  # by key


class Night(TypedDict):
    """One night of the trend, for the main lists and for the best sellers."""

    night: str
    ndcg: float | None  # on its validation likes
    best_sellers_ndcg: float | None
    hit_rate: NotRequired[float]  # on the events that the next run saw
    best_sellers_hit_rate: NotRequired[float]


class ListedItem(TypedDict):
    item_id: str
    title: str | None
    share: float  # of the main lists that have it


class Training(TypedDict, total=False):
    """How the model was made, and how it measured on the validation likes. `recommend` keeps what still holds."""

    model_run: str  # the run whose folder holds the model
    metrics: Means
    errors: Means  # the standard error of each metric
    measured_users: int
    facts: dict[str, Any]  # what training chose or found, with `rivals`, `novelty`, `rules` and `lists`
    warm_start: WarmStart


class Inputs(TypedDict, total=False):
    """What a command read."""

    files: list[dict[str, Any]]  # the input files, as they were listed at the start
    skipped: dict[str, dict[str, Any]]  # the rows that were left out, by input and by reason
    profile: dict[str, Any]  # the sizes of the log and the catalogue


class Results(Inputs, Training, total=False):
    """What a command found. Each command has `Inputs`, and the keys of its own group."""

    # `run` and `recommend`, besides the keys of `Training`
    model: str  # its kind
    counts: Counts
    change: float | None  # the share of listed items that are new to their list since `previous_run`
    popular_change: float | None  # the same for the popular list
    most_listed: list[ListedItem]
    outcomes: list[Outcomes]
    trend: list[Night]
    log: LogState
    history: HistoryChange | None
    shared_taste: float  # on a first night: how much more users agree than they would in a shuffled log
    gate: GateFindings

    # `evaluate`, `sweep` and `tune`
    split: dict[str, Any]
    comparison: dict[str, Any]
    points: list[dict[str, Any]]
    tuning: dict[str, Any]


class Manifest(Header, Results):
    """`manifest.json`. It is written last, and marks a run as finished."""

    finished: str
    timings: dict[str, float]  # seconds, by step
    versions: dict[str, str | None]
    config: dict[str, Any]


class Verdict(TypedDict):
    """`verdicts/ID.json`: how the run ended. Unlike the manifest it can change, as when the run is rolled back."""

    format_version: int
    run_id: str
    outcome: Outcome
    exit_status: int | None
    message: str
    forced: bool  # whether --force took it past the gate
    unchecked: list[str]  # each check that the gate could not make, and why
    time: str


def figures_by_list(manifest: Manifest) -> dict[str, ListFigures]:
    """A run's figures for each kind of list that it made, by key."""
    facts = manifest["facts"]
    main: Any = {name: manifest.get(name) for name in ("metrics", "errors", "measured_users")}
    main |= {name: facts[name] for name in LIST_FACTS if name in facts and name != "lists"}
    return ({} if manifest["config"].get("arms") else {MAIN: main}) | facts.get("lists", {})
