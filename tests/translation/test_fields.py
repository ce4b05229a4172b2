import pyarrow as pa
import pytest

from novrec.models.translation.fields import fields_of, words
from tests.translation.examples import catalogue_of


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't panic: Excel 3.5!", ["don't", "panic", "excel", "3.5"]),
        ("STRASSE Straße", ["strasse", "strasse"]),
        ("cafe\u0301 Ｃafé", ["café", "café"]),
        ("机器学习入门", ["机器", "学习", "入门"]),
        ("東京で日本語を学ぶ", ["東京", "で", "日本語", "を", "学ぶ"]),
        ("ภาษาไทยง่ายมาก", ["ภาษา", "ไทย", "ง่าย", "มาก"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("تعلم البرمجة", ["تعلم", "البرمجة"]),
        (" … 😀 ", []),
        (None, []),
    ],
)
def test_text_in_any_script_is_split_into_folded_words(text, expected):
    assert words(pa.array([text], pa.string())).to_pylist() == [expected]


def test_words_keep_their_order_and_tags_are_sorted():
    catalogue = catalogue_of(
        3,
        text=("text", ["c a c", None, "b"]),
        tags=("tags", [["z", "y"], None, ["y"]]),
        level=("category", ["very hard", "", "easy"]),
    )
    tokens = {field.name: [field.tokens[item].tolist() for item in range(3)] for field in fields_of(None, catalogue)}
    assert tokens == {"text": [[2, 0, 2], [], [1]], "tags": [[0, 1], [], [0]], "level": [[1], [], [0]]}


def test_genres_are_a_field_and_a_feature_without_values_is_not():
    catalogue = catalogue_of(2, genres=[["drama"], []], blank=("text", [None, "?"]))
    assert [field.name for field in fields_of(None, catalogue)] == ["genres"]


def test_a_very_long_text_is_read_only_in_part():
    [field] = fields_of(None, catalogue_of(1, text=("text", ["word " * 100_000])))
    assert field.tokens.lengths.tolist() == [1000]


def test_texts_are_tokenised_alike_on_the_executors(spark, monkeypatch):
    catalogue = catalogue_of(
        40, text=("text", [f"Word{item % 7} and {item}" if item % 5 else None for item in range(40)])
    )
    [whole] = fields_of(None, catalogue)
    monkeypatch.setattr("novrec.models.translation.fields.BYTES_A_PIECE", 100)
    [spread] = fields_of(spark.sparkContext, catalogue)
    assert [spread.tokens[item].tolist() for item in range(40)] == [whole.tokens[item].tolist() for item in range(40)]
