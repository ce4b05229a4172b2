import pytest

from novrec.errors import InputError
from novrec.runs.folders import Output
from novrec.runs.publishing import roll_back
from novrec.runs.table import check_table
from tests.runs.nights import config_for, night


def test_the_table_follows_publishing_and_rollback_without_being_dropped(spark, tmp_path):
    config = config_for(tmp_path / "it's [a] `folder`", table="default.published_lists")

    def rows():
        return [tuple(row) for row in spark.table("published_lists").collect()]

    night(config, 1, spark=spark)
    spark.sql("ALTER VIEW published_lists SET TBLPROPERTIES ('team' = 'home page')")
    night(config, 2, spark=spark)
    assert rows() == [("ann", 2, "n2")]
    roll_back(Output(config.output.path, spark), config.output)
    assert rows() == [("ann", 1, "n1")]
    assert spark.sql("SHOW TBLPROPERTIES published_lists ('team')").first().value == "home page"


def test_a_name_that_is_taken_or_has_no_database_is_bad_config(spark):
    spark.sql("CREATE VIEW someones_orders AS SELECT 1 AS id")
    for name, words in [("someones_orders", "did not create"), ("nowhere.lists", "no database nowhere")]:
        with pytest.raises(InputError, match=words):
            check_table(spark, name)
