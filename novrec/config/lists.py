"""Settings of the lists, of their placements and arms, and of the novelty dial."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from novrec.config.inputs import ItemRestriction
from novrec.config.section import Section

MAX_LIST_SIZE = 10_000
MAIN = "lists"  # the key of the main lists, as "placements.NAME" and "arms.NAME" are the keys of others

Method = Literal["shift", "pd", "mmr"]  # the keys of `novrec.ranking.rerank.RERANKERS`


class NoveltySettings(Section):
    method: Method = "shift"
    measure: Literal["genres", "long-tail"] | None = None
    target_epd: float | None = Field(None, ge=0, le=1)
    max_accuracy_loss: float | None = Field(None, ge=0, lt=1)
    weight: float | None = Field(None, ge=0, le=1)

    @model_validator(mode="after")
    def _has_one_aim(self) -> Self:
        if [self.target_epd, self.max_accuracy_loss, self.weight].count(None) != 2:
            raise ValueError("give exactly one of target_epd, max_accuracy_loss and weight")
        return self


class NewItems(Section):
    places: int = Field(ge=0, le=MAX_LIST_SIZE)
    days: float = Field(28, gt=0, le=100_000)


class ListSettings(Section):
    size: int = Field(20, ge=1, le=MAX_LIST_SIZE)
    allow: ItemRestriction | None = None
    deny: ItemRestriction | None = None
    exclude_seen: bool = True
    only_seen: bool = False
    cap: dict[str, Annotated[int, Field(ge=1, le=MAX_LIST_SIZE)]] = Field(default_factory=dict)
    boost: str | None = None
    new_items: NewItems | None = None

    @model_validator(mode="before")
    @classmethod
    def _only_seen_implies_repeats(cls, table: Any) -> Any:
        return {"exclude_seen": False} | table if isinstance(table, dict) and table.get("only_seen") is True else table

    @model_validator(mode="after")
    def _leaves_something(self) -> Self:
        if self.only_seen and self.exclude_seen:
            raise ValueError("only_seen and exclude_seen together leave nothing to list; remove one")
        return self

    @property
    def repeats(self) -> bool:
        """Whether seen items may be listed."""
        return not self.exclude_seen


class Placement(ListSettings):
    """Further lists from the same training. A key that it leaves out is that of `[lists]`, or `[novelty]`."""

    novelty: NoveltySettings | None = None

    def filled_in(self, lists: ListSettings, novelty: NoveltySettings | None) -> Self:
        """`allow` and `deny` stay its own: those of `[lists]` bind every list, and these come on top."""
        inherited = dict(lists) | {"novelty": novelty}
        del inherited["allow"], inherited["deny"]
        if self.only_seen:  # nothing that a user has bought is new to them
            inherited |= {"novelty": None, "new_items": None}
        if "exclude_seen" in self.model_fields_set and self.exclude_seen:
            inherited["only_seen"] = False
        return self.model_copy(update={k: v for k, v in inherited.items() if k not in self.model_fields_set})


class Arm(Placement):
    """The main lists of a share of the users."""

    share: float = Field(gt=0, le=1)
    kind: Literal["popular"] | None = None

    @model_validator(mode="after")
    def _has_a_model_for_novelty(self) -> Self:
        if self.kind and self.novelty:
            raise ValueError('an arm of kind = "popular" gets the best sellers as they are; remove its novelty')
        return self

    def filled_in(self, lists: ListSettings, novelty: NoveltySettings | None) -> Self:
        return super().filled_in(lists, None if self.kind else novelty)


def is_deny(key: str) -> bool:
    """Whether the key of a restriction is that of a deny list, and not of an allow list."""
    return key.endswith(".deny")


def _plain_name(name: str) -> str:
    """It becomes the name of a folder, and part of the name of a table."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,29}", name):
        raise ValueError("a name has up to 30 lower-case letters, digits and _, and starts with a letter")
    return name


ListName = Annotated[str, AfterValidator(_plain_name)]
