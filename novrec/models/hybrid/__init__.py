"""The default model: BPR, neighbours, translation and popularity, blended by a small network."""

from novrec.models.hybrid.model import Hybrid

__all__ = ["Hybrid"]
