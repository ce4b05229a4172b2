"""The translation recommender: an n-gram model and a translation model for each field, joined by an ensemble."""

from novrec.models.translation.fields import fields_of
from novrec.models.translation.model import Translation
from novrec.models.translation.translator import Translator

__all__ = ["Translation", "Translator", "fields_of"]
