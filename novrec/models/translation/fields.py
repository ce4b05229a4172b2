"""Each feature of the catalogue as sequences of numbered tokens."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from icu4py.breakers import WordBreaker
from pyspark import SparkContext

from novrec.data.catalogue import Catalogue, Feature
from novrec.data.exchange import shared_out
from novrec.data.rows import Rows, offsets_of
from novrec.models.ranges import item_ranges

ID = "item_id"

# A text is read up to its share of the catalogue's segments: words, and the spaces and marks between them.
CATALOGUE_SEGMENTS = 60_000_000  # about 120 MB of tokens a field
FEWEST_SEGMENTS, MOST_SEGMENTS = 40, 2_000
BYTES_A_PIECE = 2 << 20  # of text, which takes about half a second


@dataclass(frozen=True)
class Field:
    name: str
    kind: str  # text, tags or category
    tokens: Rows  # for each item: words in reading order, or tags in sorted order
    vocabulary: int  # how many distinct tokens there are


def fields_of(context: SparkContext, catalogue: Catalogue) -> list[Field]:
    """The genres and the named features, leaving out any that is empty for every item."""
    genres = catalogue.genres.vectors
    fields = {"genres": Field("genres", "tags", Rows(genres.indptr, genres.indices), genres.shape[1])}
    fields |= {name: _field(context, name, feature) for name, feature in catalogue.features.items() if name != ID}
    return [field for field in fields.values() if field.vocabulary]


def words(texts: pa.Array, segments: int = MOST_SEGMENTS) -> pa.Array:
    """Each text's case-folded words. ICU finds them, by dictionary in scripts that are written without spaces."""
    folded = (unicodedata.normalize("NFKC", text or "").casefold() for text in texts.to_pylist())
    pieces = pa.array([list(islice(WordBreaker(text, ""), segments)) for text in folded], pa.list_(pa.string()))
    is_word = np.asarray(pc.match_substring_regex(pieces.values, r"[\pL\pN]"))
    return pa.ListArray.from_arrays(offsets_of(is_word)[pieces.offsets], pieces.values.filter(is_word))


def _field(context: SparkContext, name: str, feature: Feature) -> Field:
    values, size = feature.values, len(feature.values)
    if feature.kind == "text":
        segments = int(np.clip(CATALOGUE_SEGMENTS // size, FEWEST_SEGMENTS, MOST_SEGMENTS))
        edges = item_ranges(np.asarray(pc.binary_length(values).fill_null(0)), BYTES_A_PIECE)
        pieces = [values.take(np.arange(*each)) for each in pairwise(edges)]  # a slice would be pickled whole
        values = pa.chunked_array(shared_out(context, partial(words, segments=segments), (), pieces))
    if feature.kind == "category":
        owners, mentions = np.arange(size), values
    else:
        owners, mentions = np.asarray(pc.list_parent_indices(values)), pc.list_flatten(values)

    vocabulary = pc.unique(mentions).sort()
    vocabulary = vocabulary.filter(pc.not_equal(vocabulary, ""))
    tokens = np.asarray(pc.index_in(mentions, vocabulary).fill_null(-1))
    owners, tokens = owners[tokens >= 0], tokens[tokens >= 0]
    if feature.kind == "text":
        return Field(name, "text", Rows(offsets_of(np.bincount(owners, minlength=size)), tokens), len(vocabulary))
    return Field(name, feature.kind, Rows.grouped(owners, tokens, size), len(vocabulary))
