"""Settings of where runs go, and of the gate that they pass."""

import os
import re
from typing import Annotated, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from novrec.config.section import Section

Server = Literal["postgresql", "redis"]  # each is also the name of a pip extra

_SCHEMES: dict[str, Server] = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "redis": "redis",
    "rediss": "redis",
}
_PASSWORD_VARIABLES = {"postgresql": "PGPASSWORD", "redis": "REDISCLI_AUTH"}  # the ones that psql and redis-cli read
# PostgreSQL cuts a name at 63 bytes, and the longest table of an export adds "_bought_together".
_NAMES = {
    "postgresql": (r"([\w-]{1,63}\.)?[\w-]{1,47}", "a table or schema.table, of up to 47 letters, digits, _ and -"),
    "redis": (r"[\w.:-]{1,200}", "a prefix of letters, digits and _ - . :"),
}


class OutputSettings(Section):
    path: str = Field(min_length=1)
    table: str | None = None
    keep_runs: int = Field(7, ge=2)  # a reader may still be on the run that was just replaced
    keep_days: int | None = Field(None, ge=1, le=100_000)

    @field_validator("path")
    @classmethod
    def _is_the_same_every_night(cls, path: str) -> str:
        if "{date}" in path:
            raise ValueError("each run gets its own folder under it, so leave {date} out")
        return path

    @field_validator("table")
    @classmethod
    def _is_a_plain_name(cls, table: str | None) -> str | None:
        if table is not None and not re.fullmatch(r"[\w-]+(\.[\w-]+){0,2}", table):
            raise ValueError("give a name such as db.recommendations, without quotes or spaces")
        return table


class ExportSettings(Section):
    """A server that gets a copy of the published lists."""

    url: str
    name: str = "recommendations"  # the main table, or the prefix of the keys
    password_env: str | None = None  # the environment variable that holds the password

    @property
    def server(self) -> Server:
        return _SCHEMES[self.url.partition("://")[0]]

    @property
    def password_variable(self) -> str:
        return self.password_env or _PASSWORD_VARIABLES[self.server]

    @property
    def password(self) -> str | None:
        return os.environ.get(self.password_variable) or None

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        """The whole table is checked here, because a fault of one key is reported with its value, a password or not."""
        if "://" not in self.url or self.url.partition("://")[0] not in _SCHEMES:
            raise ValueError("url must start with postgresql://, redis:// or rediss://")
        if self.password_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.password_env):
            raise ValueError("password_env is the name of an environment variable, such as SHOP_PASSWORD")
        options = [key.lower() for key, _ in parse_qsl(urlsplit(self.url).query)]
        if re.match(r"\w+://[^/@]*:.*@", self.url) or any("password" in key for key in options):
            raise ValueError(f"url holds a password. Take it out, and set it in the variable {self.password_variable}")
        pattern, advice = _NAMES[self.server]
        if not re.fullmatch(pattern, self.name, re.ASCII):
            raise ValueError(f"name must be {advice}")
        return self


def _each_once(exports: list[ExportSettings]) -> list[ExportSettings]:
    if len({(each.url, each.name) for each in exports}) < len(exports):
        raise ValueError("two exports have the same url and name")
    return exports


Exports = Annotated[list[ExportSettings], AfterValidator(_each_once)]


class GateSettings(Section):
    """Each `max_*_drop` is a share of the usual figure of recent runs. For a share, 1 turns the check off."""

    enabled: bool = True
    recent_runs: int = Field(5, ge=1)
    max_history_loss: float = Field(0.2, ge=0, le=1)
    max_rise: float = Field(3, ge=0)  # as a multiple of the published run's figure, for each night since
    max_takeover: float = Field(0.2, ge=0, le=1)
    max_fallback_rise: float = Field(0.3, ge=0, le=1)
    max_described_drop: float = Field(0.3, ge=0, le=1)
    max_overlap_drop: float = Field(0.8, ge=0, le=1)
    max_rows_drop: float = Field(0.3, ge=0, le=1)
    max_users_drop: float = Field(0.3, ge=0, le=1)
    max_coverage_drop: float = Field(0.5, ge=0, le=1)
    max_accuracy_drop: float = Field(0.25, ge=0, le=1)
    require_fresh_log: bool = True
