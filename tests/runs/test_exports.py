"""What can be said of exports without a server. tests/cluster/test_exports.py has the rest."""

import sys

import pytest

from novrec.config.publishing import ExportSettings
from novrec.errors import InputError
from novrec.exports.steps import check_exports


@pytest.mark.parametrize(("extra", "library"), [("postgresql", "psycopg"), ("redis", "redis")])
def test_a_missing_extra_is_named(monkeypatch, extra, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"novrec.exports.{extra}", raising=False)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        check_exports([ExportSettings(url=f"{extra}://127.0.0.1:1")], spark=None)
