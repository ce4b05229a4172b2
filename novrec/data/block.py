"""The user block: everything known about some of the users."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from novrec.arrays import Flags, Floats, Hashes, Ints
from novrec.data.catalogue import positions_in
from novrec.data.events import Events, Likes
from novrec.data.hashing import id_keys
from novrec.data.rows import Rows


@dataclass(frozen=True)
class Restriction:
    """An allow or deny list. User u is bound by the sorted row `items[groups[u]]`, or by none where the group is -1."""

    groups: Ints
    items: Rows

    def take(self, users: Ints) -> Restriction:
        return Restriction(self.groups[users], self.items)


@dataclass(frozen=True)
class UserBlock:
    """Users sorted by id. A "user" elsewhere in the package is a position in a block."""

    index: int
    user_ids: pa.Array  # as text, whatever their type in the log
    keys: Hashes  # a fixed hash of each id
    events: Events  # what may be learned from
    likes: Likes  # always `events.likes()`
    older: Events  # from before `window_days`: not learned from, but their items were seen
    held_out: Likes  # what the users went on to like. It is hidden from the model, to measure it
    served: Flags  # who gets a list
    restrictions: Mapping[str, Restriction] = field(default_factory=dict)  # by key, such as "lists.deny"
    segments: Ints | None = None  # each user's position in `Dataset.segments`, or -1
    later: Likes | None = None  # `held_out` with its seen items, whether lists may repeat them or not
    # Users with no history who get no list, but may have seen or be denied items. The first has no id, and stands for
    # anyone else. Only the Python API, which can be asked about anyone, has this block made.
    absent: UserBlock | None = None

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def measurable(self) -> Ints:
        """The users whose lists can be measured: they have a history and a held-out like."""
        return np.flatnonzero((self.likes.lengths > 0) & (self.held_out.lengths > 0))

    @property
    def goal_likes(self) -> Likes:
        """The likes by goal events alone: what was bought, where `likes` also has what was viewed."""
        goals = self.events.goals
        return self.likes if goals is self.events else goals.likes()

    def as_it_was(self, cuts: Floats | float, repeats: bool) -> UserBlock:
        """The block before a cut in time, for everyone or for each user, with the likes from then on held out."""
        before = self.events.before(cuts)
        return self.parted(self.events.keep(before), self.events.keep(~before), repeats)

    def parted(self, history: Events, hidden: Events, repeats: bool) -> UserBlock:
        """The block with `history` as its events, and the goal likes among the `hidden` events held out.

        A basket that began in the history is not held out. Nor is a seen item, unless lists may have `repeats`.
        """
        if (begun := history.basket_keys) is not None and (baskets := hidden.basket_keys) is not None:
            hidden = hidden.keep(~np.isin(baskets, begun) | (baskets < 0))
        likes = self.likes if history is self.events else history.likes()
        return replace(self, events=history, likes=likes, later=hidden.goals.likes()).for_repeats(repeats)

    def for_repeats(self, repeats: bool) -> UserBlock:
        """The block with the held-out likes that lists can have, with or without `repeats` of seen items."""
        if (held_out := self.later) is None:
            return self
        for seen in () if repeats or not len(held_out.items) else (self.events.goals, self.older.goals):
            held_out = held_out.keep(~_among(held_out.pairs, seen.pairs))
        return replace(self, held_out=held_out)

    def measuring(self, users: Flags) -> UserBlock:
        """The block in which only the flagged users have held-out likes."""
        later = None if self.later is None else self.later.keep(users[self.later.owners])
        return replace(self, held_out=self.held_out.keep(users[self.held_out.owners]), later=later)

    def found(self, ids: pa.Array) -> list[tuple[UserBlock, Ints]]:
        """Distinct ids as users of two blocks: this one, and one that is made of those that it lacks."""
        assert self.absent is not None
        users = positions_in(self.user_ids, ids)
        others = ids.filter(users < 0)
        stand_ins = self.absent.take(np.maximum(positions_in(self.absent.user_ids, others), 0))
        stand_ins = replace(stand_ins, user_ids=others, keys=id_keys(others))
        return [(self, users[users >= 0]), (stand_ins, np.arange(len(others)))]

    def take(self, users: Ints) -> UserBlock:
        return UserBlock(
            self.index,
            self.user_ids.take(users),
            self.keys[users],
            self.events.take(users),
            self.likes.take(users),
            self.older.take(users),
            self.held_out.take(users),
            self.served[users],
            {key: each.take(users) for key, each in self.restrictions.items()},
            None if self.segments is None else self.segments[users],
            None if self.later is None else self.later.take(users),
        )


def _among(values: Ints, ascending: Ints) -> Flags:
    return np.searchsorted(ascending, values, "right") > np.searchsorted(ascending, values, "left")
