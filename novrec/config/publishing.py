"""Settings of where runs go, and of the gate that they pass."""

from novrec.config.section import Section


class OutputSettings(Section):
    path: str
    table: str | None = None


class GateSettings(Section):
    pass
