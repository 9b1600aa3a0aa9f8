"""Writes a small storage zone for every later version to open: python tests/stored_data.py tests/stored/format-N.tar.gz

Run it once for each new format. An archive that is committed never changes.
"""

import sys
import tarfile
import tempfile
from pathlib import Path

from lakestow import api
from lakestow.jobs.query import session
from zones import Zone

HOME = "/HOME"  # stands for the zone's folder in the documents that hold whole paths
TABLES = {
    "orders": {
        "keys": ["id"],
        "columns": {"id": "int", "amount": "decimal(9,2)"},
        "keep": ["current", "history", "changes"],
        "on_bad_rows": "quarantine",
    },
    "audit": {"format": "textfile", "keys": ["id"], "partition": {"by": ["amount"]}},
}


def move_home(folder, old, new):
    for path in folder.glob("storage/_lakestow/tables/*.json"):
        path.write_text(path.read_text().replace(old, new))


def write(archive):
    with tempfile.TemporaryDirectory() as folder:
        zone = Zone(folder, None).configure("dms", storage={"path": "storage", "database": "stored"}, tables=TABLES)
        with session(zone.project, small=True, metastore=True) as zone.spark:
            for table in TABLES:
                zone.land(f"S/{table}/LOAD00000001.csv", "id,amount\n1,1.50\n2,2.50\n3,3.50\n4,4.50\n", at=1.7e9)
                zone.land(
                    f"S/{table}/20270102-000000005.csv",
                    "Op,id,amount\nU,1,1.75\nD,2,\n" + "I,9,bad\n" * (table == "orders"),
                    at=1.7e9,
                )
            zone.store()
            api.erase(zone.project, "orders", [{"id": 3}], zone.spark, yes=True)
        move_home(Path(folder), folder, HOME)

        def bare(member):
            member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
            return None if {"leases", "logs", "runs", "running"} & set(member.name.split("/")) else member

        with tarfile.open(archive, "w:gz") as packed:
            packed.add(folder, ".", filter=bare)


if __name__ == "__main__":
    write(sys.argv[1])
