import pytest

from tests.cluster import shop
from tests.cluster.standalone import NEWEST_SPARK, standalone


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with standalone(NEWEST_SPARK, tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    return shop.written(tmp_path_factory.mktemp("shop"), users=600)
