"""Spark's Python daemon, with novrec loaded before it forks its workers. Set it as `spark.python.daemon.module`.

A worker then starts in milliseconds, where importing NumPy, Arrow and Numba takes each one over a second.
"""

import gc
import sys
from pathlib import Path


def _prefer_installed_pyspark() -> None:
    """Spark puts a zip of PySpark first on the path, which Python compiles anew at every start."""
    for entry in list(sys.path):
        archive = Path(entry)
        is_twin = archive.name == "pyspark.zip" and (archive.parents[2] / "__init__.py").is_file()
        if is_twin or archive.suffix == ".jar":
            sys.path.remove(entry)
            sys.path_importer_cache.pop(entry, None)
        if is_twin:
            sys.path.append(str(archive.parents[3]))


def main() -> None:
    _prefer_installed_pyspark()
    gc.disable()
    import numpy as np
    import pyspark.daemon
    import pyspark.worker

    import novrec.data.assembly
    import novrec.data.scan
    import novrec.evaluation.measure
    import novrec.ranking.rank
    import novrec.ranking.top

    novrec.ranking.top.best(np.zeros((1, 1), np.float32), 1)  # Numba sets itself up on the first call
    gc.freeze()  # a worker collects garbage after every task, and need not look through the libraries
    gc.enable()
    pyspark.daemon.manager()


if __name__ == "__main__":
    main()
