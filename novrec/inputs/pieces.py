"""Large text files, cut at line ends into pieces whose bytes Spark's Python workers parse."""

import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial, reduce
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from novrec.inputs.files import File, reading_file

PIECE_BYTES = 16 << 20
BATCH_ROWS = 65_536  # the JVM holds a batch at once, and a piece may be a whole file
TASK_BYTES = 128 << 20  # as in Spark
UNCUT_BYTES = 32 << 20  # on another store, where the JVM passes on a whole file much faster than its lines
SCHEME_AND_HOST = re.compile(r"^[^/]*(//[^/]*)?")

Piece = tuple[int, bytes, bool]
"""A file's place in the list, some whole lines of it, and whether they are its first."""
Route = tuple[DataFrame, Callable[[Iterable[pa.RecordBatch]], Iterator[Piece]]]
"""A frame, and how a task gets pieces from its share of it."""


def parsed_in_tasks(splits: Mapping[File, bool], parse: Callable[..., pa.Table], shape: pa.Schema) -> DataFrame:
    """The rows that `parse` makes of each `Piece`. `splits` says of each file whether it may be cut into several."""
    place = next(iter(splits)).place
    assert place.spark
    work, pieces = (_from_disk if place.is_local else _through_hadoop)(place.spark, splits)

    def parsed(share: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (rows for piece in pieces(share) for rows in parse(*piece).to_batches(BATCH_ROWS))

    return work.mapInArrow(parsed, from_arrow_schema(shape))


def _from_disk(spark: SparkSession, splits: Mapping[File, bool]) -> Route:
    """The workers read for themselves, which saves the JVM half of its time."""
    ranges = [
        (number, partial(_lines_of, file.place.path, file.compression, start, PIECE_BYTES if split else -1), not start)
        for number, (file, split) in enumerate(splits.items())
        for start in range(0, file.bytes if split and not file.compression else 1, PIECE_BYTES)
    ]

    def pieces(share: Iterable[pa.RecordBatch]) -> Iterator[Piece]:
        for number, read, is_first in (ranges[place] for batch in share for place in batch[0].to_pylist()):
            yield from ((number, data, is_first and not count) for count, data in enumerate(read()))

    tasks = max(spark.sparkContext.defaultParallelism, sum(file.unpacked_bytes for file in splits) // TASK_BYTES)
    return spark.range(len(ranges), numPartitions=min(len(ranges), tasks)), pieces


def _lines_of(path: str, compression: str | None, start: int, size: int) -> Iterator[bytes]:
    """The lines that begin in the `size` bytes after `start`. A packed file gives all its lines, that much at once."""
    with reading_file(path), io.BufferedReader(pa.input_stream(path, compression)) as file:
        if compression or size < 0:
            yield from iter(lambda: file.read(size) + file.readline(), b"")
        elif (left := start + size - file.seek(start) - len(file.readline(-1 if start else 0))) >= 0:
            yield file.read(left) + file.readline()


def _through_hadoop(spark: SparkSession, splits: Mapping[File, bool]) -> Route:
    """Only the JVM reaches the store. It hands the workers lines or whole files, with where each came from."""
    numbers = {SCHEME_AND_HOST.sub("", file.place.uri): number for number, file in enumerate(splits)}
    is_whole = {file: not split or file.unpacked_bytes <= UNCUT_BYTES for file, split in splits.items()}

    def rows(whole: bool) -> DataFrame:
        paths = [file.place.pattern for file in splits if is_whole[file] == whole]
        lines = spark.read.text(paths, wholetext=whole, recursiveFileLookup=True)
        return lines.select("_metadata.file_path", "_metadata.file_block_start", F.col("value").cast("binary"))

    def pieces(share: Iterable[pa.RecordBatch]) -> Iterator[Piece]:
        begun = set()
        for batch in share:
            runs = pa.table(batch).group_by(batch.schema.names[:2], use_threads=False).aggregate([("value", "list")])
            texts = pc.binary_join(runs["value_list"], b"\n")
            for path, start, data in zip(runs[0].to_pylist(), runs[1].to_pylist(), texts.to_pylist(), strict=True):
                yield numbers[SCHEME_AND_HOST.sub("", unquote(path))], data, not start and (path, start) not in begun
                begun.add((path, start))

    return reduce(DataFrame.union, map(rows, set(is_whole.values()))), pieces
