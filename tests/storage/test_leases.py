import os
import time
from types import SimpleNamespace

import pytest

from novrec.runs import locks
from novrec.runs.locks import BusyError, lock_at


def test_a_live_lease_turns_others_away_until_it_is_released(hadoop_folder, monkeypatch):
    first, second = lock_at(hadoop_folder / "a.lock"), lock_at(hadoop_folder / "a.lock")
    # The two take turns, since Hadoop's rename on a local disk, unlike HDFS's, leaves a gap with no file.
    monkeypatch.setattr(locks, "time", SimpleNamespace(time=time.time, sleep=lambda _: first._renew()))
    with first.holding(wait=False), pytest.raises(BusyError), second.holding(wait=False):
        pass
    assert not second.is_held()


def test_a_holder_keeps_renewing_its_lease(hadoop_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "RENEWALS_PER_LEASE", 90)
    lease, deadline = lock_at(hadoop_folder / "a.lock"), time.monotonic() + 30
    with lease.holding(wait=False):
        os.utime(tmp_path / "out/a.lock", (0, 0))
        while not lease.is_held():
            assert time.monotonic() < deadline
            time.sleep(0.1)


def test_a_lapsed_lease_is_taken_over_and_its_holder_finds_out(hadoop_folder, tmp_path):
    stalled, next_one = lock_at(hadoop_folder / "a.lock"), lock_at(hadoop_folder / "a.lock")
    with stalled.holding(wait=False):
        assert next_one.is_held()
        os.utime(tmp_path / "out/a.lock", (0, 0))
        with next_one.holding(wait=False):
            next_one.check()
            with pytest.raises(BusyError, match="took over"):
                stalled.check()
