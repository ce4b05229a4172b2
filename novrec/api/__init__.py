"""novrec from Python: a few calls on DataFrames, in the caller's own session."""

from novrec.api.calls import Settings, evaluate, fit, load, run
from novrec.api.recommender import Recommender

__all__ = ["Recommender", "Settings", "evaluate", "fit", "load", "run"]
