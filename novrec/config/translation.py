"""Settings of the translation model."""

from novrec.config.section import Section


class TranslationSettings(Section):
    pass
