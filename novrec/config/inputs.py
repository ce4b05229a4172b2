"""Settings of the inputs. Each is a path, a table or a query, with the keys that say how to read it."""

from typing import Any, Literal, Self

from pydantic import model_validator

from novrec.config.section import Section


class Input(Section):
    path: str | None = None
    table: str | None = None
    query: str | None = None
    format: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    columns: list[str] | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_string_is_a_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if self.path and self.table:
            raise ValueError("give a path or a table, not both")
        if not (self.path or self.table or self.query):
            raise ValueError("give a path, a table or a query")
        return self


class Interactions(Input):
    user: str = "user_id"
    item: str = "item_id"
    rating: str | None = None
    min_rating: float | None = None
    time: str | None = None


class Items(Input):
    id: str = "item_id"
    genres: str | None = None
    title: str | None = None
    separator: str = "|"
    features: dict[str, Literal["text", "tags", "category"]] = {}  # noqa: RUF012


class Users(Input):
    id: str | None = None
