"""A full disk leaves a table in Error, and the next run goes on at once."""

import errno
import subprocess
from contextlib import suppress

import pytest

from databases import wait_for
from lakestow import api, files
from lakestow.jobs import table_job
from zones import bag


@pytest.fixture
def small_disk(zone):
    zone.storage.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", zone.storage], capture_output=True).returncode:
        pytest.skip("this user cannot mount a tmpfs")
    yield zone.storage
    subprocess.run(["umount", "--lazy", zone.storage], check=True)


def fails_while_loading(zone, monkeypatch, fill):
    """Gives the table's status after a run in which the disk fills."""
    zone.configure("files", tables={"t": {"keys": ["id"]}}, state={"lease_wait": "0s"}).land("t/1.csv", "id\n1\n")
    update = table_job.update_table

    def on_a_full_disk(*arguments):
        wait_for(lambda: api.status(zone.project).tables[0].state == "Loading")
        fill()
        update(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(table_job, "update_table", on_a_full_disk)
        assert "No space left" in zone.run()["t"].error
    return api.status(zone.project).tables[0]


@pytest.mark.slow
def test_on_a_real_disk(zone, small_disk, monkeypatch):
    def fill():
        with suppress(OSError):
            (small_disk / "filler").write_bytes(bytes(8 << 20))

    status = fails_while_loading(zone, monkeypatch, fill)
    assert (status.state, "No space left" in status.error) == ("Error", True)
    (small_disk / "filler").unlink()
    zone.store()
    assert (zone.rows("t"), api.status(zone.project).tables[0].state) == (bag(("1",)), "Completed")


@pytest.mark.slow
def test_where_others_take_all_the_space_that_is_freed(zone, monkeypatch):
    def refuse(path, content):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    with monkeypatch.context() as patch:
        status = fails_while_loading(zone, monkeypatch, lambda: patch.setattr(files, "_staged", refuse))
    assert (status.state, "the disk may be full" in status.error) == ("Error", True)
    zone.store()
    assert (zone.rows("t"), api.status(zone.project).tables[0].state) == (bag(("1",)), "Completed")
