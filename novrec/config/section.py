"""What every table of the config has in common."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A table of settings: immutable, with no unknown keys and no NaN."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
