import uuid

import pytest

from novrec.storage import Folder


@pytest.fixture
def hadoop_folder(spark, tmp_path):
    """A local folder behind Hadoop's mount table, so that it is reached by the calls that reach HDFS."""
    cluster = uuid.uuid4().hex
    link = f"fs.viewfs.mounttable.{cluster}.link./data"
    spark.conf.set(link, tmp_path.as_uri())
    yield Folder(f"viewfs://{cluster}/data/out", spark)
    spark.conf.unset(link)
