import json
import traceback
from typing import get_args

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from novrec.config import Config
from novrec.config.loading import load_config, parse_config
from novrec.config.secrets import SAFE_KEYS, _takes_any_text, hiding, redacted, storable
from novrec.errors import InputError, NovrecError

SECRET = "hunter2x9"
SPARK = {
    "spark.cosmos.masterKey": SECRET,
    "spark.redis.auth": SECRET,
    "spark.hadoop.fs.s3a.secret.key": SECRET,
    "spark.sql.catalog.shop.header.X-Auth": f"Bearer {SECRET}",
    "spark.shop.login": json.dumps({"user": "me", "pw": SECRET}),
    "spark.shop.url": f"jdbc:sqlserver://host;user=me;password={{{SECRET}; and more}}",
    "spark.driver.extraJavaOptions": f"-Xss2m -Dpin={SECRET}",
    "spark.master": f"k8s://https://me:{SECRET}@host",
}
INPUTS = [
    {"path": f"s3a://AKIA:a/b+{SECRET}@bucket/log"},
    {"path": f"postgresql://me:a@{SECRET}@host:5432/db"},
    {"path": f"https://{SECRET}@host/log.csv"},
    {"path": f"https://host/log.csv?key={SECRET}"},
    {"path": f"wasbs://logs@shop.blob.core.windows.net/a?sv=1&x={SECRET}"},
    {"path": f"jdbc:oracle:thin:me/{SECRET}@host"},
    {"table": f"parquet.`s3a://me:{SECRET}@bucket/log`"},
    {"query": f"SELECT aes_decrypt(id, '{SECRET}') FROM log"},
    {"query": f'SELECT aes_decrypt(id, "it\\"s {SECRET}") FROM log'},
    {"query": f"SELECT * FROM csv.`https://host/a?k={SECRET}`"},
    {"query": f"SELECT * FROM log -- the key is {SECRET}"},
    {"query": f"SELECT '{SECRET}"},
]


def config_with(**sections):
    return parse_config({"interactions": "log.csv", "output": {"path": "out"}} | sections)


@pytest.mark.parametrize(
    "sections", [*({"spark": {key: value}} for key, value in SPARK.items()), *({"users": each} for each in INPUTS)]
)
def test_a_secret_is_neither_stored_nor_repeated_in_a_message(sections):
    config = config_with(**sections)
    assert SECRET not in json.dumps(storable(config))
    with hiding(config):
        assert SECRET not in redacted(f"Cannot use {sections}")


@given(st.from_regex(r"[a-z]{1,8}\.[a-zA-Z]{1,8}\.x", fullmatch=True), st.text(min_size=6))
def test_the_value_of_any_spark_setting_that_is_not_known_is_hidden(key, value):
    assert storable(config_with(spark={key: value}))["spark"] == {f"spark.{key.removeprefix('spark.')}": "***"}


def test_what_is_known_to_be_safe_is_stored_as_it_is():
    query = "SELECT `user id`, item FROM source WHERE day = '{date}' AND rating >= 4"
    config = config_with(
        interactions={"path": "abfss://logs@shop.dfs.core.windows.net/day=1/*.csv", "query": query, "user": "token"},
        items={"path": "my items/part-?.csv", "features": {"password": "tags"}},
        users={"table": "shop.customers"},
        compare=[{"name": "plain", "kind": "als"}],
        spark={"spark.driver.memory": "2g", "spark.master": "local[2]", "spark.any.switch": True},
    )
    assert storable(config) == config.model_dump(mode="json")


def text_keys(section):
    for name, field in section.model_fields.items():
        kinds = [field.annotation]
        for kind in kinds:
            kinds += get_args(kind)
        inner = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
        yield from (key for each in inner for key in text_keys(each))
        if not inner and _takes_any_text(field.annotation):
            yield name


def test_every_key_that_takes_text_has_been_judged():
    """A new key is hidden until it is added to SAFE_KEYS. If it may hold a secret, list it here instead."""
    assert set(text_keys(Config)) - SAFE_KEYS == {"path", "table", "query", "url", "spark"}


@pytest.mark.parametrize(("raised", "caught"), [(InputError, InputError), (RuntimeError, NovrecError)])
def test_no_exception_carries_a_secret_even_in_its_cause(raised, caught):
    with pytest.raises(caught) as failure, hiding(config_with(spark=SPARK)):
        raise raised("Cannot connect") from ValueError(f"wrong password: {SECRET}")
    shown = "".join(traceback.format_exception(failure.value))
    assert "Cannot connect" in shown
    assert SECRET not in shown


def test_other_exceptions_and_words_are_left_alone():
    with pytest.raises(KeyError), hiding(config_with(users={"query": "SELECT * FROM log WHERE kind = 'purchase'"})):
        assert redacted("No purchase in hdfs://host/me@shop/day=1.") == "No purchase in hdfs://host/me@shop/day=1."
        raise KeyError("user")


@pytest.mark.parametrize("sections", [{"users": each} for each in INPUTS[:4] + INPUTS[6:10]])
def test_a_stored_config_is_not_run_until_its_gaps_are_filled(tmp_path, sections):
    (tmp_path / "tuned.toml").write_text(tomli_w.dumps(storable(config_with(**sections), exclude_unset=True)))
    with pytest.raises(InputError, match="Put it back"):
        load_config(str(tmp_path / "tuned.toml"))


def test_a_config_error_repeats_no_secret():
    with pytest.raises(InputError) as raised:
        parse_config({"interactions": "a", "output": f"s3a://key:{SECRET}@bucket", "spark": SECRET})
    assert SECRET not in str(raised.value)
