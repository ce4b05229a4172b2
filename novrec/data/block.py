"""The user block: everything known about some of the users."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from novrec.arrays import Flags, Hashes, Ints
from novrec.data.rows import Rows


@dataclass(frozen=True)
class Rule:
    """An allow or deny list. User u is bound by `items[groups[u]]`, or by nothing where the group is -1."""

    groups: Ints
    items: Rows

    def take(self, users: Ints) -> Rule:
        return Rule(self.groups[users], self.items)


@dataclass(frozen=True)
class UserBlock:
    """Users sorted by id. A "user" elsewhere in the package is a position in a block."""

    index: int
    user_ids: pa.Array  # as text, whatever their type in the log
    keys: Hashes  # a fixed hash of each id
    likes: Rows  # oldest first in a timed log, else by item
    passed: Rows  # seen, but not liked
    held_out: Rows  # likes that are hidden from the model, to measure it
    served: Flags  # who gets a list
    allow: Rule | None = None
    deny: Rule | None = None

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def judged(self) -> Ints:
        """The users whose lists can be measured: they have a history and a held-out like."""
        return np.flatnonzero((self.likes.lengths > 0) & (self.held_out.lengths > 0))

    def hold_out(self, likes: Flags) -> UserBlock:
        """The block with the flagged likes hidden, in place of whatever was held out before."""
        return replace(self, likes=self.likes.keep(~likes), held_out=self.likes.keep(likes))

    def take(self, users: Ints) -> UserBlock:
        return UserBlock(
            self.index,
            self.user_ids.take(users),
            self.keys[users],
            self.likes.take(users),
            self.passed.take(users),
            self.held_out.take(users),
            self.served[users],
            self.allow and self.allow.take(users),
            self.deny and self.deny.take(users),
        )
