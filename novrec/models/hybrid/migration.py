"""A hybrid that was stored in format version 1, as today's format would have it."""

from typing import Any

from novrec.models.hybrid.scope import Scope
from novrec.models.hybrid.traits import Traits

_SIGNALS = {
    "neighbours, linear": "neighbours_unsquashed",
    "strongest link": "strongest_neighbour",
    "links": "neighbour_count",
    "pairs": "cosine_count",
    "casualness": "brevity_of_its_users_histories",
    "predictability": "weight_on_it",
    "influence": "weight_from_it",
    "history casualness": "history_brevity_of_its_users_histories",
    "history predictability": "history_weight_on_it",
    "taste strength": "length_of_user_factors",
    "recent neighbours": "neighbours_of_recent_likes",
    "follows the last like": "follows_last_basket",
    "precedes recent likes": "precedes_latest_likes",
    "age": "age_beside_last_like",
    "lifetime": "spread_of_its_likes",
}


def upgraded_blend(blend: dict[str, Any]) -> dict[str, Any]:
    """The contents of blend.json. Version 1 had other names for its signals, and none of the tables that came later."""
    if "networks" in blend:
        return blend
    names = [_renamed(name) for name in blend["network"]["names"]]
    networks = [{"repeats": False, "network": blend["network"] | {"names": names}}]
    return {"scope": Scope(ordered="age_beside_last_like" in names).as_json(), "networks": networks} | blend


def upgraded_traits(traits: Traits) -> Traits:
    return {"brevity" if name == "casualness" else name: column for name, column in traits.items()}


def _renamed(name: str) -> str:
    if name.startswith("translation of "):
        return "translation_of_" + name.removeprefix("translation of ")
    return _SIGNALS.get(name, name.replace(" ", "_"))
