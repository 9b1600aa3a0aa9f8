"""A run that wakes after its lease was taken over changes nothing."""

import pytest

from lakestow.files import PosixFiles, read_bytes
from lakestow.state import lease
from lakestow.storage import delta
from lakestow.storage.delta_transaction import Transaction
from lakestow.storage.hive.publishing import Publisher
from zones import bag

HIVE = {"format": "parquet", "partition": {"by": ["p"]}}
# The settings, and the call before which the run sleeps. By then it has checked its lease for the last time.
PAUSES = {
    "merge": ({"deletion_vectors": False}, delta, "execute", lambda spark, text: "MERGE INTO" in text),
    "transaction": ({}, Transaction, "commit_changes", lambda *_: True),
    "manifest": (HIVE, PosixFiles, "replace", lambda files, source, target: b'"publication":{' in read_bytes(source)),
    "catalog": (HIVE, Publisher, "_point", lambda *_: True),
}


@pytest.mark.slow
@pytest.mark.parametrize("pause", PAUSES)
def test_a_row_that_the_new_holder_deleted_stays_deleted(zone, monkeypatch, pause):
    """The sleeper inserts a row. For the new holder that insert and its delete cancel out, so it may write nothing."""
    settings, owner, name, is_the_commit = PAUSES[pause]
    (zone.configure_with_catalog if settings is HIVE else zone.configure)("dms", defaults={"keys": ["id"]} | settings)
    zone.land("S/t/LOAD00000001.csv", "id,p\n1,a\n")
    zone.store()
    zone.land("S/t/20270102-000000000.csv", "Op,id,p\nI,2,a\n")
    call, slept = getattr(owner, name), []

    def after_a_takeover(*arguments, **more):
        if not slept and is_the_commit(*arguments):
            slept.append(True)
            zone.land("S/t/20270102-000000001.csv", "Op,id,p\nD,2,\n")
            with monkeypatch.context() as patch:
                patch.setattr(lease, "EXPIRES_AFTER", 0)
                zone.store()
        return call(*arguments, **more)

    monkeypatch.setattr(owner, name, after_a_takeover)
    assert "took this table over" in zone.run()["t"].error
    if pause != "catalog":  # nothing can refuse a statement to the catalog, so the next run puts that right
        assert zone.rows("t") == bag(("1", "a"))
    zone.land("S/t/20270102-000000002.csv", "Op,id,p\nI,3,b\n")
    zone.store()
    assert zone.rows("t") == bag(("1", "a"), ("3", "b"))
