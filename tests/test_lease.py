import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lakestow.errors import LakestowError
from lakestow.state import lease as leases
from lakestow.state.lease import Lease

HOLD = """
import sys, time
from lakestow.state.lease import Lease
with Lease(sys.argv[1], "t").held("first", 0, print):
    print("held", flush=True)
    time.sleep(60)
"""


def test_a_contender_names_the_holder_and_takes_over_once_it_is_dead(tmp_path):
    lease, waited = Lease(str(tmp_path), "t"), []
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], stdout=subprocess.PIPE) as holder:
        try:
            holder.stdout.readline()
            with (
                pytest.raises(LakestowError, match=rf"run first \(process {holder.pid} on"),
                lease.held("b", 0.3, waited.append),
            ):
                pass
        finally:
            holder.kill()
        with lease.held("second", 5, waited.append):
            assert lease.holder().pid == os.getpid()
    assert waited[0].run == "first"
    assert lease.holder() is None


def test_a_holder_that_was_overtaken_can_tell(tmp_path, monkeypatch):
    paused = Lease(str(tmp_path), "t")
    with paused.held("paused", 0, print):
        monkeypatch.setattr(leases, "EXPIRES_AFTER", -1)
        with (
            Lease(str(tmp_path), "t").held("next", 0, print),
            pytest.raises(LakestowError, match="took this table over"),
        ):
            paused.check()


def test_holders_never_overlap(tmp_path):
    inside, seen = [], []

    def contend(number):
        with Lease(str(tmp_path), "t").held(str(number), 30, lambda holder: None):
            inside.append(number)
            time.sleep(0.01)
            seen.append(list(inside))
            inside.remove(number)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(contend, range(12)))
    assert sorted(seen) == [[number] for number in range(12)]
