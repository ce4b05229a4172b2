"""A few figures of each night, which every run copies from the one before, so that they outlast the runs themselves."""

from novrec.manifest import Manifest, Means, Night, Outcomes

NIGHTS = 90


def extended_trend(earlier: list[Night], tonight: Manifest) -> list[Night]:
    """With tonight's figures, and with the first outcome of each earlier night: that of the day or so after it."""
    nights = {each["night"]: each for each in earlier if each["night"] <= tonight["night"]}
    for outcomes in tonight["outcomes"]:
        night, figures = nights.get(outcomes["night"]), main_figures(outcomes)
        is_over = outcomes["night"] < tonight["night"]  # an hourly run has seen only a part of its night's day
        if night and is_over and "hit_rate" not in night and "hit_rate" in figures:
            nights[night["night"]] = {
                **night,
                "hit_rate": figures["hit_rate"],
                "best_sellers_hit_rate": figures["best_sellers_hit_rate"],
            }
    if tonight["command"] == "run":
        popular = tonight["facts"]["rivals"].get("popular", tonight["metrics"])
        ndcgs = tonight["metrics"].get("ndcg"), popular.get("ndcg")
        nights[tonight["night"]] = {"night": tonight["night"], "ndcg": ndcgs[0], "best_sellers_ndcg": ndcgs[1]}
    return [nights[night] for night in sorted(nights)][-NIGHTS:]


def main_figures(outcomes: Outcomes) -> Means:
    """The hit rates of a run's main lists, over the returning users of all arms."""
    rows = [row for key, row in outcomes["lists"].items() if not key.startswith("placements.") and "hit_rate" in row]
    users = sum(row["returning_users"] for row in rows)
    names = ("hit_rate", "best_sellers_hit_rate") if rows else ()
    rates = {name: sum(row[name] * row["returning_users"] for row in rows) / users for name in names}
    return {"returning_users": users, **rates}
