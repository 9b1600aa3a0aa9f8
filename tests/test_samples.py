"""The real samples, read back with an engine other than Spark."""

import csv
import shutil
from collections import Counter
from datetime import UTC, datetime

from zones import SAMPLES, needs_samples

pytestmark = needs_samples


def test_replicate_sample(zone):
    zone.configure("replicate", landing={"path": str(SAMPLES / "replicate/mbta")})
    result = zone.store()["sample"]

    rows = {row["SAMPLE_ID"]: row for row in zone.records("sample")}
    assert {key: row["SAMPLE_NAME"] for key, row in rows.items()} == {
        1: "Sample 1 🔥",
        2: "Sample 2 🔥🔥",
        3: "Sample 3",
        4: "Sample 4 🔥🔥🔥🔥",
        5: "Sample 5 🔥🔥🔥🔥🔥",
    }
    assert rows[1]["EDW_INSERTED_DTM"] == datetime(2021, 12, 1, 11, 20, 30, 444444, UTC)
    assert rows[4]["stow_changed_at"] == datetime(2021, 10, 8, 14, 12, 31, 320000, UTC)
    assert (result.loaded, result.upserted, result.deleted, result.trimmed_times) == (3, 3, 0, 14)


def test_dms_sample(zone):
    sample = SAMPLES / "dms/hr-employees-header"
    shutil.copytree(sample, zone.landing / "HR/EMPLOYEES", copy_function=shutil.copyfile)
    zone.configure("dms", tables={"employees": {"keys": ["employee_id"]}})

    def rows_of(name, skip):
        lines = list(csv.reader((sample / name).read_text().splitlines()))[1:]
        return {line[skip]: tuple(field or None for field in line[skip:]) for line in lines}

    zone.store(only="load")
    load = rows_of("LOAD00000001.csv", 0)
    assert zone.rows("employees") == Counter(load.values())
    assert (len(load), sum(row[8] is None for row in load.values())) == (1900, 1865)

    zone.store(only="changes")
    changed = load | rows_of("20190118-184518184.csv", 1)
    assert zone.rows("employees") == Counter(changed.values())
    assert (len(changed), sum(row[2] == "Gietzupd2" for row in changed.values())) == (1916, 17)
