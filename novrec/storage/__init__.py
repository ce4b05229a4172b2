"""Files on the driver's disk, or on any store that Spark can reach."""

from novrec.storage.folder import Folder, needs_spark

__all__ = ["Folder", "needs_spark"]
