"""Settings of MLlib's ALS, beside the `factors`, `epochs` and `regularization` that it shares with BPR."""

from pydantic import Field

from novrec.config.section import Section


class AlsSettings(Section):
    alpha: float | None = Field(None, ge=0)
