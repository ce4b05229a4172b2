"""What a benchmark runs on: a config's tables, and the events that came after its log."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomli_w

SIZE = 20
IDS = ["user_id", "item_id"]


@dataclass(frozen=True)
class Job:
    tables: dict[str, Any]  # the log's id columns are `user_id` and `item_id`, and its ratings, if any, `rating`
    test: Path | None

    @property
    def log(self) -> Path:
        return Path(self.tables["interactions"]["path"])

    @property
    def repeats(self) -> bool:
        return not self.tables.get("lists", {}).get("exclude_seen", True)

    def write_config(self, scratch: Path, **tables: Any) -> Path:
        config = self.tables | {"output": {"path": str(scratch / "out")}} | tables
        (scratch / "novrec.toml").write_text(tomli_w.dumps(config), encoding="utf-8")
        return scratch / "novrec.toml"

    def ndcg(self, lists: Path) -> float:
        """nDCG@20 over the listed users with test events, worked out apart from novrec. NaN without a test."""
        if self.test is None:
            return np.nan
        listed = pd.read_parquet(lists, columns=[*IDS, "rank"])
        test = pd.read_parquet(self.test, columns=IDS).drop_duplicates().astype(listed.dtypes[IDS])
        test = test[test["user_id"].isin(listed["user_id"])]
        hits, relevant = listed[listed["user_id"].isin(test["user_id"])].merge(test), test.groupby("user_id").size()
        gains = (1 / np.log2(hits["rank"] + 1)).groupby(hits["user_id"]).sum()
        best = np.cumsum(1 / np.log2(np.arange(SIZE) + 2))[np.minimum(relevant, SIZE) - 1]
        return float((gains / pd.Series(best, relevant.index)).fillna(0).mean())
