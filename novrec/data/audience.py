"""Who gets a list, and what they may be offered: `[users]`, and the allow and deny lists."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.types import DataType

from novrec.arrays import Flags, Ints
from novrec.config.lists import MAIN, is_deny
from novrec.data.assembly import SharedRestriction
from novrec.data.catalogue import Catalogue, positions_in
from novrec.data.exchange import coded
from novrec.data.rows import Rows
from novrec.data.scan import Scan, Summary
from novrec.inputs import Reader, check_ids_match
from novrec.inputs.problems import Origin
from novrec.inputs.segments import check_segments
from novrec.progress import log


@dataclass
class Audience:
    scans: dict[str, Scan] = field(default_factory=dict)  # the rows that go to each user's block
    rules: dict[str, SharedRestriction | None] = field(default_factory=dict)  # that differ between users
    common_rules: dict[str, Ints] = field(default_factory=dict)  # the items of those that bind everyone
    skipped: dict[str, dict[str, Any]] = field(default_factory=dict)
    user_type: DataType | None = None
    segments: pa.Array | None = None  # the values of `users.segments`, sorted

    @classmethod
    def read(cls, reader: Reader, catalogue: Catalogue, logged: Summary, log_scan: Scan) -> Audience:
        """`logged` sums up the rows that are learned from, and `log_scan` has all of them."""
        audience = cls()
        if (users := reader.users()) is not None:
            audience.scans["users"] = audience._checked(users, reader.origins["users"])
            audience.user_type = users.schema["user_id"].dataType
        if (segments := reader.user_segments()) is not None:
            scan = audience.scans["segments"] = Scan.of(segments)
            found = scan.chunks.map(lambda chunk: pc.unique(chunk["segment"])).collect()
            audience.segments = pc.unique(pa.chunked_array(found, pa.string())).sort()
        for key in reader.config.restrictions:
            audience._add_rule(key, reader, catalogue)
        for key, scan in audience.scans.items():
            if key in reader.origins and "user_id" in reader.origins[key].columns:
                ours, theirs = (reader.origins[each].place("user_id") for each in ("interactions", key))
                check_ids_match(ours, logged.some_users, theirs, scan.summary.some_users, spelling_only=True)
                if is_deny(key):  # a sample is not enough: a user who is not recognised is offered the item
                    log_scan.check_every_user(ours, scan, theirs)
        return audience

    def listable(self, catalogue_size: int, key: str = MAIN) -> Flags:
        """The items that pass the rules that bind everyone: those of `[lists]`, and of the placement or arm `key`."""
        passes = np.ones(catalogue_size, bool)
        for name, items in self.common_rules.items():
            if name.rpartition(".")[0] in (MAIN, key):
                passes &= np.isin(np.arange(catalogue_size), items, invert=is_deny(name))
        return passes

    def _checked(self, frame: DataFrame, origin: Origin) -> Scan:
        scan = Scan.of(frame, origin)
        self.skipped |= {origin.name: scan.summary.report} if scan.summary.problems else {}
        return scan

    def _add_rule(self, key: str, reader: Reader, catalogue: Catalogue) -> None:
        rule, origin = reader.rule(key), reader.origins[key]
        scan = self._checked(rule, origin)
        self._check_items(key, origin, scan.summary.items, catalogue)
        if "user_id" in rule.columns:
            self.scans[key], self.rules[key] = scan, None
            return
        chunks = scan.chunks.collect()
        scan.cached.unpersist()
        codes = (coded(chunk, "item_id") for chunk in chunks)
        items = np.concatenate([np.empty(0, np.int32), *(catalogue.positions(ids)[places] for ids, places in codes)])
        if "segment" not in rule.columns:
            self.common_rules[key] = items
            return
        shared = self.rules[key] = _by_segment(chunks, items)
        by = [column for role, column in origin.columns.items() if role != "item_id"]
        segments, sizes = reader.segments(f"{key}.by", by)
        check_segments(key, origin.label, by, sizes, shared.segments.to_pylist())
        self.scans[key] = Scan.of(segments)

    def _check_items(self, key: str, origin: Origin, ids: pa.Array, catalogue: Catalogue) -> None:
        # One id of a deny list that is spelled otherwise would be listed.
        strict, place = is_deny(key), origin.place("item_id")
        check_ids_match("the catalogue", catalogue.ids, place, ids, spelling_only=strict, each=strict)
        unknown = ids.filter(catalogue.positions(ids) < 0).sort()
        if len(unknown):
            examples = unknown[:3].to_pylist()
            self.skipped[f"{key} items"] = {"not in the catalogue": {"rows": len(unknown), "examples": examples}}
            log.warning("%s names %d items that are not in the catalogue, such as %r", key, len(unknown), examples)


def _by_segment(chunks: list[pa.Table], items: Ints) -> SharedRestriction:
    of_rows = pa.chunked_array([part for chunk in chunks for part in chunk["segment"].chunks], pa.string())
    segments = pc.unique(of_rows).sort()
    groups = positions_in(segments, of_rows)
    return SharedRestriction(Rows.grouped(groups[items >= 0], items[items >= 0], len(segments)), segments)
