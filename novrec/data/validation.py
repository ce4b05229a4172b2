"""The validation likes: those that a run hides from itself, to make its choices and to measure its lists."""

from __future__ import annotations

from dataclasses import replace

from novrec.arrays import Flags, Ints
from novrec.config.evaluation import ValidationSettings
from novrec.data.block import UserBlock
from novrec.data.dataset import Dataset, Holdout
from novrec.data.hashing import uniform
from novrec.data.hiding import hide_drawn, hide_latest
from novrec.data.horizon import FEWEST_USERS, choose_horizon
from novrec.data.timeline import DAY
from novrec.errors import InputError

USERS = 20_000  # about the most that have validation likes
LIKES_PER_USER, SHARE_OF_LIKES = 5, 0.2  # where there is no one cut for everyone
FITTING_SHARE = 0.7  # of those users. The rest give the run's figures, and no model learns from them

# The salts are fixed, not seeded: a warm start must not have learned tonight's validation likes last night.
_USER_SALT, _LIKE_SALT, _FITTING_SALT = 101, 102, 103


def plan_validation(data: Dataset, settings: ValidationSettings | None = None) -> Holdout:
    """Hold out as the lists will be used: the last days with a clock, each user's latest with an order, else a draw."""
    settings = settings or ValidationSettings()
    usual = "time" if data.has_clock or settings.days else "last" if data.timed else "random"
    split, note = settings.split or usual, None
    check_split_is_possible("validation", split, data)
    if split == "time":
        if horizon := choose_horizon(data, settings.days):
            if settings.days and horizon.days != settings.days:
                note = f"fewer than {FEWEST_USERS} users came back in validation.days = {settings.days:g}"
            cut = float(round(data.counts.timeline.end - horizon.days * DAY))
            return Holdout("time", cut, horizon.days, min(1.0, USERS / horizon.users), note)
        split, note = "last", f"fewer than {FEWEST_USERS} users came back in the log's last days"
    share = min(1.0, USERS / max(data.counts.users_with_likes, 1))
    return Holdout(split, user_share=share, note=note, repeats=split == "random" and data.any_repeats)


def check_split_is_possible(table: str, split: str, data: Dataset) -> None:
    if split != "random" and not data.timed:
        raise InputError(f'{table}.split = "{split}" needs times.\nName their column in interactions.time.')
    if table == "validation" and split == "time" and not data.has_clock:
        raise InputError(
            "Validating on the last days needs a clock, and interactions.time holds only an order.\n"
            'Set validation.split = "last" without validation.days, or name the unit in interactions.time_format.'
        )


def with_validation(data: Dataset, holdout: Holdout | None = None) -> Dataset:
    """The dataset without its validation likes, which become its held-out likes. Users and items keep their places."""
    plan, repeats = holdout or plan_validation(data), data.repeats
    item_keys = data.context.broadcast(data.catalogue.keys)

    def hidden(block: UserBlock) -> UserBlock:
        chosen = uniform(block.keys, _USER_SALT) < plan.user_share
        if plan.split == "random":
            drawn = hide_drawn(block, item_keys.value, _LIKE_SALT, SHARE_OF_LIKES, plan.repeats, LIKES_PER_USER, chosen)
            return drawn if plan.repeats == repeats else drawn.for_repeats(repeats)
        if plan.cut is None:
            return hide_latest(block, SHARE_OF_LIKES, repeats, LIKES_PER_USER, chosen)
        return block.as_it_was(plan.cut, repeats).measuring(chosen)

    return data.holding_out(plan, hidden)


def following(earlier: Holdout, tonight: Holdout) -> Holdout | None:
    """Tonight's plan for a model that was fitted under the `earlier` one, or None if it has learned what that hides."""
    if (earlier.split, earlier.repeats) != (tonight.split, tonight.repeats) or (earlier.cut or 0) > (tonight.cut or 0):
        return None
    return tonight if tonight.cut else replace(tonight, user_share=min(earlier.user_share, tonight.user_share))


def plan_after(earlier: Holdout, data: Dataset, settings: ValidationSettings, tonight: Holdout) -> Holdout:
    """Tonight's plan, but where the run chose more days than the `earlier` cut leaves, only those since that cut.

    A warm start can then go on, and the days grow by one a night until they are as many as the run would choose.
    """
    if settings.days or not (earlier.cut and tonight.cut and tonight.cut < earlier.cut < data.counts.timeline.end):
        return tonight
    since = plan_validation(data, ValidationSettings(days=(data.counts.timeline.end - earlier.cut) / DAY))
    return since if since.cut == earlier.cut else tonight


def fitting_users(block: UserBlock) -> Ints:
    """The users whose validation likes make choices: early stopping, the blend and `tune`."""
    users = block.measurable
    return users[_fits(block, users)]


def reporting_users(block: UserBlock) -> Ints:
    """The users whose validation likes give a run's figures, and what novelty costs."""
    users = block.measurable
    return users[~_fits(block, users)]


def _fits(block: UserBlock, users: Ints) -> Flags:
    return uniform(block.keys[users], _FITTING_SALT) < FITTING_SHARE
