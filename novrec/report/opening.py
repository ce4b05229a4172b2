"""The first lines of a run's report: what its lists are worth, in words that need no glossary."""

from collections.abc import Iterator, Mapping

from novrec.manifest import ListFigures, Manifest
from novrec.report.tables import list_name
from novrec.report.trend import main_figures
from novrec.report.verdicts import Verdict, counted

PURCHASES = {"buy", "order", "purchase"}  # goals that tell a shop, as named baskets do
STEADY_USERS = 100  # a share of so many has a standard error of five points at most


def opening(manifest: Manifest, lists: Mapping[str, ListFigures]) -> tuple[Verdict, list[str]]:
    """The headline, and the notes beneath it."""
    gate = manifest["gate"]
    if gate["reasons"] and not gate["forced"]:
        refused = "these lists" if "model_run" in manifest else "this log before any training"
        return Verdict(f"The gate refused {refused}, so readers keep what they had.", "bad"), gate["reasons"]
    made = f"The {manifest['model']} model made lists for {counted(manifest['counts']['users_served'], 'user')}"
    made += "; they were forced past the gate." if gate["reasons"] else "; they passed the gate."
    headline, *notes = (_happened(manifest) or _rehearsed(manifest)) + [made] + gate["reasons"]
    if manifest.get("change") is not None:
        notes.append(f"{manifest['change']:.0%} of the listed items are new since run {manifest['previous_run']}.")
    notes += [note for key, figures in lists.items() for note in _costs(key, figures)]
    return Verdict(headline, "bad" if gate["reasons"] else "good"), notes


def _happened(manifest: Manifest) -> list[str]:
    """By the latest run that enough users have come back to."""
    runs = [(main_figures(each), each) for each in reversed(manifest.get("outcomes", []))]
    figures, run = max(runs, key=lambda pair: min(pair[0]["returning_users"], STEADY_USERS), default=({}, None))
    if run is None or "hit_rate" not in figures:
        return []
    period = f"in the {counted(max(round(run['days']), 1), 'day')} after" if run["days"] else "since"
    users = counted(int(figures["returning_users"]), "user")
    caveat = "" if run["control"] else " It shows prediction, not cause: only arms can tell what the lists change."
    return [
        _shares(manifest, figures["hit_rate"], figures["best_sellers_hit_rate"]),
        f"That is what {users} did {period} run {run['run_id']}.{caveat}",
    ]


def _rehearsed(manifest: Manifest) -> list[str]:
    means, facts = manifest["metrics"], manifest["facts"]
    if "hit_rate" not in means:
        return []
    days = facts["validation"]["days"]
    hidden = f"the last {days:g} days of the log" if days else "a few likes of each user"
    return [
        "In a rehearsal, " + _shares(manifest, means["hit_rate"], facts["rivals"].get("popular", means)["hit_rate"]),
        f"The run hid {hidden} from itself, and checked the lists of {counted(manifest['measured_users'], 'user')} "
        "against them. That shows prediction, not cause: only arms can tell what the lists change.",
    ]


def _shares(manifest: Manifest, ours: float, best_sellers: float) -> str:
    log, is_recent = manifest["config"]["interactions"], manifest["log"].get("end")
    is_shop = log["basket"] or PURCHASES & set(log["goal"] or ())
    did = "customers bought" if is_shop else "users liked" if log["rating"] else "users chose"
    style = ".0%" if min(ours, best_sellers) >= 0.1 else ".1%"
    return (
        f"{ours:{style}} of returning {did} something on their list; with {'recent ' * bool(is_recent)}best sellers, "
        f"{best_sellers:{style}}."
    )


def _costs(key: str, figures: ListFigures) -> Iterator[str]:
    def cost(loss: float) -> str:
        return f"{loss:.1%} of the accuracy (nDCG)" if loss > 0 else "no accuracy"

    if (dial := figures.get("novelty", {})).get("weight") and "accuracy_loss" in dial:
        yield f"In {list_name(key)}, novelty at weight {dial['weight']:.3g} costs {cost(dial['accuracy_loss'])}."
    if rules := figures.get("rules"):
        yield f"In {list_name(key)}, the merchandising rules cost {cost(rules['accuracy_loss'])}."
