import pytest

from novrec.config.loading import load_config
from novrec.errors import InputError
from tests.inputs.reading import saved

SMALLEST = '[interactions]\npath = "café.csv"\n\n[output]\npath = "out"\n'


@pytest.fixture
def load(tmp_path):
    return lambda *overrides, text=SMALLEST: load_config(saved(tmp_path / "job.toml", text), overrides)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_config_reads_the_same_however_it_was_saved(load, encoding, line_end):
    assert load(text=SMALLEST.replace("\n", line_end).encode(encoding)).interactions.path == "café.csv"


def test_an_override_is_toml_or_else_text(load):
    config = load("model.factors=8", "model.kind=bpr", 'interactions.columns=["a", "b"]', "lists.exclude_seen=false")
    assert (config.model.settings().factors, config.model.kind, config.interactions.columns) == (8, "bpr", ["a", "b"])
    assert not config.lists.exclude_seen


def test_an_override_of_a_name_stays_text_and_may_hold_an_equals_sign(load):
    config = load("output.path=2027-01-31", "interactions.user=10", "interactions.path=log/day=1")
    assert (config.output.path, config.interactions.user, config.interactions.path) == ("2027-01-31", "10", "log/day=1")
    named = load("sources.orders.path=2027-01-31", "compare.0.name=2027", text=SMALLEST + '[[compare]]\nname = "x"\n')
    assert (named.sources["orders"].path, named.compare[0].name) == ("2027-01-31", "2027")


def test_an_override_reaches_into_a_bare_path_a_rival_and_spark(load):
    text = SMALLEST + '[lists]\nallow = "a.txt"\n[[compare]]\nname = "x"\n[spark]\nspark.driver.memory = "1g"\n'
    config = load("lists.allow.delimiter=;", "compare.0.kind=als", "spark.driver.memory=2g", text=text)
    assert (config.lists.allow.path, config.lists.allow.delimiter, config.compare[0].kind) == ("a.txt", ";", "als")
    assert config.spark == {"spark.driver.memory": "2g"}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("model.factrs=8", "model.factrs is not a known key. The nearest is model.factors."),
        ("modle.kind=bpr", "The nearest is model."),
        ("model.size=8", "The nearest is lists.size."),
        ("sources.views.pth=a", "The nearest is sources.views.path."),
        ("placements.home.sise=3", "The nearest is placements.home.size."),
        ("lists.cap.brand=1", "\n  lists.cap names"),
        ("lists.deny.qeury=a", "The nearest is lists.deny.query."),
        ("model.kind=bprdist", "'bpr-dist'"),
        ("model.factors=100000", "model.factors is 100000: it should be less than or equal to 1024"),
        ("lists.size=1000000", "lists.size is 1000000: it should be less than or equal to 10000"),
        ("model.learning_rate=nan", "finite"),
        ("interactions.min_rating=4", "min_rating needs `rating`"),
        ("interactions.window_days=30", "need `time`"),
        ("interactions.table=events", "not both"),
        ("interactions.encoding=ansi-ish", "name of an encoding"),
        ("interactions.time_format=dd/MM/yyyy", "%d/%m/%Y"),
        ("model.kind", "section.key=value"),
        ("interactions.path.a.b.c=1", "interactions.path"),
    ],
)
def test_a_bad_setting_is_named_with_its_cause(load, override, message):
    with pytest.raises(InputError) as raised:
        load(override)
    assert message in str(raised.value)


def test_a_missing_broken_or_empty_file_is_explained(load, tmp_path):
    with pytest.raises(InputError, match="No such file"):
        load_config(str(tmp_path / "absent.toml"))
    with pytest.raises(InputError, match=r"(?s)line 2.*single quotes"):
        load(text='[interactions]\npath = "C:\\data\\log.csv"\n')
    with pytest.raises(InputError, match=r"(?s)interactions.path is missing.*output.path is missing"):
        load(text="")
