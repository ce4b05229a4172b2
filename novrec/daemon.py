"""Spark's Python daemon, with novrec loaded before it forks its workers. Set it as `spark.python.daemon.module`.

A worker then starts in milliseconds, where importing NumPy, Arrow and Numba takes each one over a second.
"""

import gc
import sys


def _prefer_installed_pyspark() -> None:
    """Spark puts zips of PySpark and Py4J first on the path, which Python compiles anew at every start."""
    for entry in list(sys.path):
        packages, zipped, _ = entry.partition("/pyspark/python/lib/")
        if (zipped and packages in sys.path) or entry.endswith(".jar"):
            sys.path.remove(entry)


def main() -> None:
    _prefer_installed_pyspark()
    gc.disable()
    import numpy as np
    import pyspark.daemon
    import pyspark.worker

    import novrec.data.loading
    import novrec.models.bpr.model
    import novrec.runs.contents  # noqa: F401
    from novrec.ranking.similar import similar_by_cosine

    similar_by_cosine(np.ones((2, 1), np.float32), np.ones(2, int), 1)[:]  # loads Numba and the ranking kernels
    sys.path_importer_cache.clear()  # or each task would list the contents of a jar that is no longer on the path
    gc.freeze()  # a worker collects garbage after every task, and need not look through the libraries
    gc.enable()
    pyspark.daemon.manager()


if __name__ == "__main__":
    main()
