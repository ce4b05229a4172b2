"""Typed settings, checked before Spark starts."""

from novrec.config.job import Config

__all__ = ["Config"]
