import os

import pytest

from novrec.runs import locks
from novrec.runs.locks import BusyError, lock_at


def test_a_live_lease_turns_others_away_until_it_is_released(hadoop_folder, monkeypatch):
    monkeypatch.setattr(locks, "RENEWALS_PER_LEASE", 300)
    first, second = lock_at(hadoop_folder / "a.lock"), lock_at(hadoop_folder / "a.lock")
    with first.holding(wait=False), pytest.raises(BusyError), second.holding(wait=False):
        pass
    assert not second.is_held()


def test_a_lapsed_lease_is_taken_over_and_its_holder_finds_out(hadoop_folder, tmp_path):
    stalled, next_one = lock_at(hadoop_folder / "a.lock"), lock_at(hadoop_folder / "a.lock")
    with stalled.holding(wait=False):
        assert next_one.is_held()
        os.utime(tmp_path / "out/a.lock", (0, 0))
        with next_one.holding(wait=False):
            next_one.check()
            with pytest.raises(BusyError, match="took over"):
                stalled.check()
