"""Work on the catalogue, shared out among tasks by ranges of items."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np
from pyspark import SparkContext
from scipy import sparse

from novrec.arrays import Ints
from novrec.data.exchange import shared_out
from novrec.data.rows import offsets_of
from novrec.kernels.sparse import compact

Job = TypeVar("Job")


def item_ranges(work: Ints, most: int) -> Ints:
    """The edges of consecutive ranges of items, each with about `most` of the work or less."""
    done = offsets_of(work)
    shares = np.linspace(0, done[-1], done[-1] // most + 2)[1:-1]
    return np.unique([0, *np.searchsorted(done, shares), len(work)])


def by_ranges(
    context: SparkContext,
    rows_of: Callable[[Job, slice], sparse.csr_array],
    jobs: Sequence[Job],
    works: Sequence[Ints],
    most: int,
) -> list[sparse.csr_array]:
    """A table for each job, made a range of rows at a time. `works` has the cost of each row, and `most` a task's."""
    if sum(work.sum() for work in works) <= most:  # done before a Spark job would start
        return [rows_of(job, slice(None)) for job in jobs]
    pieces = [(of, slice(*edges)) for of, work in enumerate(works) for edges in pairwise(item_ranges(work, most))]
    done = shared_out(context, lambda jobs, piece: rows_of(jobs[piece[0]], piece[1]), (jobs,), pieces)
    tables = ([rows for (of, _), rows in zip(pieces, done, strict=True) if of == job] for job in range(len(jobs)))
    return [compact(sparse.vstack(parts)) for parts in tables]
