"""[users], allow and deny as they are read. tests/test_contract.py shows what they do to lists."""

import pyarrow as pa
import pytest

from novrec.data.audience import Audience
from novrec.data.catalogue import Catalogue
from novrec.data.scan import Scan, Summary
from novrec.errors import InputError
from novrec.inputs import Reader
from novrec.inputs.segments import check_segments
from tests.inputs.reading import config_of, saved

USERS = "User ID,Country,Tier\na,DE,gold\nb,FR,gold\nc,,gold\n"
ITEMS = pa.array(map(str, range(100, 200)))


@pytest.fixture
def reader(spark, tmp_path):
    def reader(name, content, users=USERS, user_keys=(), **keys):
        tables = {"lists": {name: {"path": saved(tmp_path / "rule.csv", content), **keys}}}
        if users:
            tables["users"] = {"path": saved(tmp_path / "users.csv", users), **dict(user_keys)}
        return Reader(spark, config_of(**tables))

    return reader


def audience_of(reader, log_scan=None):
    return Audience.read(reader, Catalogue.of(None, [ITEMS], None), Summary(items=ITEMS), log_scan)


def rows_of(frame):
    return sorted(map(tuple, frame.collect()))


def test_a_rule_with_a_user_column_is_per_user(reader):
    rule = reader("deny", "userId;country;itemId\na;DE;1\n").rule("lists.deny")
    assert [row.asDict() for row in rule.collect()] == [{"user_id": "a", "item_id": "1", "problem": None}]


def test_the_columns_of_by_make_a_segment_in_any_case_or_spelling_of_a_number(reader):
    users = "user_id,country,store\na,ＤＥ,7.0\nb,FR.,7\nc,,7\n"
    read = reader("allow", "sku,store,country,price\n1,7,de,9\n", users, item="sku", by=["store", "country"])
    assert rows_of(read.rule("lists.allow")) == [("1", "7 / de", None)]
    segments, sizes = read.segments("lists.allow.by", ["store", "country"])
    assert (rows_of(segments), sizes) == ([("a", "7 / de"), ("b", "7 / fr")], {"7 / de": 1, "7 / fr": 1})


def test_a_rule_binds_everyone_if_it_shares_only_a_saved_index_or_by_is_empty(reader, caplog):
    everyone = ["item_id", "problem"]
    assert reader("allow", "item_id,country\n1,DE\n", by=[]).rule("lists.allow").columns == everyone
    assert (
        reader("deny", ",Unnamed: 0,item_id\n0,0,1\n", ",Unnamed: 0,user_id\n0,0,a\n").rule("lists.deny").columns
        == everyone
    )
    assert not caplog.text
    assert reader("allow", "item_id,land\n1,DE\n").rule("lists.allow").columns == everyone
    assert "applies to every user" in caplog.text


@pytest.mark.parametrize("name", ["allow", "deny"])
@pytest.mark.parametrize("column", ["country", "id"])
def test_a_column_that_users_also_have_is_not_taken_for_whom_a_rule_binds(reader, name, column):
    read = reader(name, f"item_id,{column}\n1,DE\n", "id,country\na,DE\n", {"id": "id"})
    with pytest.raises(InputError, match=rf'(?s)rule.csv has "{column}".*{name}.by = \["{column}"\].*by = \[\]'):
        read.rule(f"lists.{name}")


def test_an_empty_allow_list_is_an_error_and_an_empty_deny_list_is_not(reader):
    assert audience_of(reader("deny", "item_id\n", None)).listable(100).all()
    with pytest.raises(InputError, match="would allow nothing"):
        audience_of(reader("allow", "item_id\n", None))


@pytest.mark.parametrize(
    ("last_row", "message"),
    [
        ("0199,x", 'has "199" where .*rule.csv .column "item_id". has "0199"'),
        ("199,too old, and torn", "1 of 100 rows"),
    ],
)
def test_one_row_of_a_deny_list_that_would_not_bind_is_refused(reader, last_row, message):
    content = "item_id,reason\n" + "".join(f"{item},x\n" for item in range(100, 199)) + last_row
    with pytest.raises(InputError, match=message):
        audience_of(reader("deny", content, None))


def test_one_user_of_a_deny_list_who_is_spelled_otherwise_is_found_among_all(spark, tmp_path):
    log = saved(tmp_path / "log.csv", "user_id,item_id\n" + "".join(f"{user},100\n" for user in range(2000)))
    deny = saved(tmp_path / "deny.csv", "user_id,item_id\n1,101\n999.0,101\n")
    read = Reader(spark, config_of(interactions=log, lists={"deny": deny}))
    with pytest.raises(InputError, match=r'log.csv .* has "999" where .*deny.csv .* has "999.0"'):
        audience_of(read, Scan.of(read.interactions()))


def test_segments_that_would_silently_fail_to_bind_are_refused_or_reported(caplog):
    sizes = {"de": 2, "fr": 3}
    with pytest.raises(InputError, match=r"stock.csv binds no user.*'germany'.*'de'"):
        check_segments("lists.allow", "stock.csv", ["country"], sizes, ["germany"])
    check_segments("lists.allow", "stock.csv", ["country"], sizes, ["de"])
    assert "does not bind 3 users" in caplog.text
    with pytest.raises(InputError, match=r'has "españa" where banned\.csv has "espan<COMBINING TILDE>a"'):
        check_segments("lists.deny", "banned.csv", ["country"], sizes | {"españa": 1}, ["espan\u0303a"])


def test_a_user_in_two_segments_is_refused(reader):
    read = reader("deny", "item_id\n", USERS + "a,FR,gold\n", {"segments": ["country"]})
    with pytest.raises(InputError, match=r"users\.csv gives user 'a' more than one country"):
        read.user_segments()
