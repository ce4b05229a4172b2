"""Bayesian personalised ranking, with and without distance-constrained sampling."""

from novrec.models.bpr.model import Bpr

__all__ = ["Bpr"]
