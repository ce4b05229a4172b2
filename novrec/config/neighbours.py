"""Settings of the neighbours model."""

from novrec.config.section import Section


class NeighboursSettings(Section):
    pass
