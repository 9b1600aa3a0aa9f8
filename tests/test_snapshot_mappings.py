"""Snapshots are compared with the stored rows after `computed` and `where`."""

import pytest

from zones import bag

MAPPINGS = {"computed": {"computed": {"w": "upper(v)"}}, "filtered": {"where": "v != 'out'"}}


@pytest.mark.slow
@pytest.mark.portable
def test_mappings_hold_through_many_snapshots(zone):
    zone.configure("files", defaults={"keys": ["id"], "snapshots": True}, tables=MAPPINGS)
    for number, rows in enumerate(["1,a\n2,b\n3,c\n4,out", "1,x\n2,b\n3,c\n4,out", "1,y\n2,b\n3,out\n4,d\n5,e"]):
        for table in MAPPINGS:
            zone.land(f"{table}/{number}/a.csv", f"id,v\n{rows}\n")
            zone.land(f"{table}/{number}/_SUCCESS", "")
        results = zone.store()
    rows = [("1", "y"), ("2", "b"), ("3", "out"), ("4", "d"), ("5", "e")]
    assert zone.rows("computed") == bag(*((key, value, value.upper()) for key, value in rows))
    assert zone.rows("filtered") == bag(*(row for row in rows if row[1] != "out"))
    assert (results["filtered"].upserted, results["filtered"].deleted) == (3, 1)
