import pytest

from novrec.config.loading import parse_config
from novrec.config.secrets import redacted
from novrec.errors import InputError


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("s3a://AKIA:hun/ter+2@bucket/log", "s3a://***@bucket/log"),
        ("postgresql://me:hun@ter2@host:5432/db", "postgresql://***@host:5432/db"),
        ("https://hunter2@host/log.csv", "https://***@host/log.csv"),
        ("https://host/log?sv=1&sig=hunter2&x=1", "https://host/log?sv=1&sig=***&x=1"),
        ("jdbc:sqlserver://host;user=me;password=hunter2;x=1", "jdbc:sqlserver://host;user=me;password=***;x=1"),
        ("-Xmx1g -Dapi.key=hunter2 -Dtoken='a b'", "-Xmx1g -Dapi.key=*** -Dtoken=***"),
    ],
)
def test_a_secret_in_a_text_is_hidden(text, shown):
    assert redacted(f"Cannot read {text} today") == f"Cannot read {shown} today"


@pytest.mark.parametrize(
    "text", ["abfss://logs@shop.dfs.core.windows.net/a", "hdfs://host/home/me@shop/day=1/a", "WHERE design = 1"]
)
def test_other_text_is_left_alone(text):
    assert redacted(text) == text


def test_spark_settings_are_hidden_by_their_names_at_any_depth():
    names = [
        "fs.s3a.secret.key",
        "fs.s3a.access.key",
        "fs.azure.account.key.shop",
        "executorEnv.API_TOKEN",
        "ssl.keyPassword",
    ]
    config = {"spark": {f"spark.{name}": "hunter2" for name in names} | {"spark.driver.memory": "2g"}}
    shown = redacted([config, {"features": {"tokens": "tags"}}])
    assert list(shown[0]["spark"].values()) == ["***"] * len(names) + ["2g"]
    assert shown[1] == {"features": {"tokens": "tags"}}


def test_a_config_error_repeats_no_secret():
    with pytest.raises(InputError) as raised:
        parse_config({"interactions": "a", "output": "s3a://key:hunter2@bucket", "spark": "hunter2"})
    assert "hunter2" not in str(raised.value)
