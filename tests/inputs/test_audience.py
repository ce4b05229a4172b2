"""[users], allow and deny as they are read. tests/test_contract.py shows what they do to lists."""

import pytest
from chispa import assert_df_equality

from novrec.errors import InputError
from novrec.inputs import Reader
from tests.inputs.reading import config_of, saved

USERS = "User ID,Country,Tier\na,DE,gold\nb,FR,gold\nc,,gold\n"


@pytest.fixture
def reader(spark, tmp_path):
    def reader(name, content, users=USERS, **keys):
        rule = {"path": saved(tmp_path / "rule.csv", content), **keys}
        return Reader(spark, config_of(users=saved(tmp_path / "users.csv", users), lists={name: rule}))

    return reader


def assert_rows(frame, schema, rows):
    expected = frame.sparkSession.createDataFrame(rows, schema)
    assert_df_equality(frame, expected, ignore_nullable=True, ignore_row_order=True, ignore_metadata=True)


def test_a_rule_with_a_user_column_is_per_user(reader):
    rule = reader("deny", "userId;country;itemId\na;DE;1\n").rule("deny")
    assert_rows(rule.select("user_id", "item_id"), "user_id string, item_id string", [("a", "1")])
    assert "segment" not in rule.columns


def test_the_columns_shared_with_users_make_a_segment(reader, caplog):
    read = reader("allow", "sku,tier,country,price\n1,Gold,de,9\n", item="sku")
    assert_rows(read.rule("allow"), "item_id string, segment string", [("1", "gold / de")])
    assert_rows(read.segments("allow"), "user_id string, segment string", [("a", "gold / de"), ("b", "gold / fr")])
    assert "does not bind 1 users" in caplog.text


def test_a_rule_binds_everyone_if_it_shares_no_column_or_by_is_empty(reader, caplog):
    assert reader("allow", "item_id,country\n1,DE\n", by=[]).rule("allow").columns == ["item_id"]
    assert reader("allow", "item_id,land\n1,DE\n").rule("allow").columns == ["item_id"]
    assert "applies to every user" in caplog.text


def test_an_empty_allow_list_is_an_error_and_an_empty_deny_list_is_not(reader):
    assert reader("deny", "item_id\n").rule("deny").count() == 0
    with pytest.raises(InputError, match="would allow nothing"):
        reader("allow", "item_id\n").rule("allow")


@pytest.mark.parametrize(
    ("country", "users", "message"),
    [
        ("Germany", USERS, r"binds no user.*'germany'.*'de'"),
        ("DE", USERS + "a,FR,gold\n", "user 'a' more than one country"),
    ],
)
def test_segments_that_would_silently_fail_to_bind_are_refused(reader, country, users, message):
    read = reader("allow", f"item_id,country\n1,{country}\n", users)
    read.rule("allow")
    with pytest.raises(InputError, match=message):
        read.segments("allow")


def test_a_deny_list_is_not_unbound_by_a_column_that_users_happen_to_share(reader):
    read = reader("deny", "item_id,name\n1,Dune\n", users="user_id,name\na,first\n")
    read.rule("deny")
    with pytest.raises(InputError, match="binds no user"):
        read.segments("deny")
