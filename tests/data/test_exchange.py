from operator import add

import pytest

from novrec.data.exchange import BYTES_ADDED_ON_DRIVER, added_up, paired, shared_out


@pytest.mark.parametrize("fitting", [1, 2, 100])
def test_large_parts_are_added_in_groups_so_that_few_reach_the_driver(spark, fitting):
    on_driver = []

    def counted(some, more):
        on_driver.append(more)  # a task has its own copy of the list
        return add(some, more)

    parts = spark.sparkContext.parallelize([1, 10, 100, 1000, 10_000], 5)
    assert added_up(parts, counted, BYTES_ADDED_ON_DRIVER // fitting) == 11_111
    assert len(on_driver) == min(fitting, 5) - 1


def test_paired_elements_keep_their_partitions(spark):
    numbers = spark.sparkContext.parallelize([1, 2, 3], 3)
    assert paired(numbers, numbers.map(lambda each: "x" * each)).collect() == [(1, "x"), (2, "xx"), (3, "xxx")]


def test_shared_out_work_comes_back_in_order(spark):
    assert shared_out(spark.sparkContext, pow, (2,), range(12)) == [2**power for power in range(12)]
