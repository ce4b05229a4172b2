import json

import pytest

from novrec.config.loading import load_config
from novrec.config.secrets import hiding, redacted, storable
from novrec.errors import InputError
from tests.config.test_secrets import SECRET, config_with


@pytest.mark.parametrize(
    ("export", "words"),
    [
        ({"url": f"postgresql://shop:{SECRET}@db/shop"}, "PGPASSWORD"),
        ({"url": f"postgresql://shop:a/b?{SECRET}@db/shop"}, "PGPASSWORD"),
        ({"url": f"postgresql://db/shop?password={SECRET}", "password_env": "SHOP"}, "variable SHOP"),
        ({"url": f"redis://:{SECRET}@cache"}, "REDISCLI_AUTH"),
        ({"url": f"shop:{SECRET}@db"}, "must start with"),
        ({"url": "redis://cache", "password_env": SECRET}, "name of an environment variable"),
        ({"url": "redis://cache", "password": SECRET}, "nearest is export.0.password_env"),
        ({"url": "postgresql://db/shop", "name": 'a"; DROP TABLE orders'}, "schema.table"),
        ({"url": "postgresql://db/shop", "name": "a" * 48}, "up to 47"),
        ({"url": "redis://cache", "name": "shop*"}, "a prefix"),
    ],
)
def test_an_export_that_cannot_be_used_is_refused_without_repeating_its_password(export, words):
    with pytest.raises(InputError, match=words) as raised:
        config_with(export=[export])
    assert SECRET not in str(raised.value)


def test_two_exports_may_not_write_to_one_place():
    config_with(export=[{"url": "redis://cache"}, {"url": "redis://cache", "name": "other"}])
    with pytest.raises(InputError, match="same url and name"):
        config_with(export=[{"url": "redis://cache"}, {"url": "redis://cache", "name": "recommendations"}])


def test_the_password_from_the_environment_is_neither_stored_nor_repeated(monkeypatch):
    monkeypatch.setenv("PGPASSWORD", SECRET)
    config = config_with(export=[{"url": "postgresql://shop@db:5432/shop"}])
    assert config.export[0].password == SECRET
    assert storable(config)["export"][0]["url"] == "postgresql://***@db:5432/shop"
    assert SECRET not in json.dumps(storable(config)) + repr(config)
    with hiding(config):
        assert redacted(f"user shop sent {SECRET}") == "user shop sent ***"


def test_a_stored_url_is_not_used_until_its_gap_is_filled(tmp_path):
    (tmp_path / "tuned.toml").write_text('interactions = "a"\noutput.path = "b"\n[[export]]\nurl = "redis://***@cache"')
    with pytest.raises(InputError, match="Put it back"):
        load_config(str(tmp_path / "tuned.toml"))
