"""What a version wrote, every later version opens and continues."""

import json
import tarfile
from decimal import Decimal

import pytest

from lakestow import api
from stored_data import HOME, move_home
from zones import ROOT, bag, select

ARCHIVES = sorted((ROOT / "tests/stored").glob("*.tar.gz"))


def unpack(zone, archive):
    with tarfile.open(archive) as packed:
        packed.extractall(zone.folder, filter="data")
    move_home(zone.folder, HOME, str(zone.folder))


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
@pytest.mark.slow
def test_a_stored_zone_is_continued(zone, archive):
    unpack(zone, archive)
    assert [table.state for table in api.status(zone.project).tables] == ["Completed", "Completed"]
    for table in ("orders", "audit"):
        zone.land(f"S/{table}/20270102-000000001.csv", "Op,id,amount\nU,2,2.75\n")
        zone.land(f"S/{table}/20270102-000000009.csv", "Op,id,amount\nU,3,3.75\nI,5,5.50\n")
    assert [result.files for result in zone.store().values()] == [2, 2]
    assert zone.rows("orders") == bag((1, Decimal("1.75")), (4, Decimal("4.50")), (5, Decimal("5.50")))
    assert select(zone, "SELECT id, amount FROM audit ORDER BY id") == [
        ("1", "1.75"),
        ("3", "3.75"),
        ("4", "4.50"),
        ("5", "5.50"),
    ]
    assert [row[:2] for row in sorted(zone.rows("orders_history")) if row[0] == 2] == [
        (2, Decimal("2.50")),
        (2, Decimal("2.75")),
    ]
    assert (zone.rows("orders_changes").total(), zone.rows("orders_quarantine").total()) == (7, 1)


@pytest.mark.parametrize("document", ["owner.json", "ledger/orders.json", "erased/orders.json", "tables/audit.json"])
def test_a_newer_format_is_refused(dry_zone, document):
    unpack(dry_zone, ARCHIVES[0])
    path = dry_zone.storage / "_lakestow" / document
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    try:
        errors = [
            table.error
            for table in api.store(dry_zone.project, tables="audit" if "audit" in document else "orders").tables
        ]
    except api.LakestowError as error:
        errors = [str(error)]
    assert any("written by a newer lakestow" in (error or "") for error in errors)
