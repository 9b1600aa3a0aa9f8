"""Random streams against the model."""

import calendar
import json
from collections import Counter

import pytest

from model import Event, replay
from streams import (
    COLUMNS,
    FILES,
    KEYS,
    RUNS,
    STORED,
    STREAMS,
    Source,
    configure,
    in_every_format,
    land_replicate,
    replicate_rows,
)
from zones import HEADERS, csv_line


@in_every_format
def test_replicate_streams_match_the_model(zone, stored):
    sources = {
        "whole": Source(1),
        "moved": Source(2, key_updates=True),
        "partial": Source(3, key_updates=True, partial=True),
    }
    configure(zone, "replicate", stored, tables={"partial": {"partial_updates": True}})
    for run in range(RUNS):
        for table, source in sources.items():
            land_replicate(zone, table, source, run)
        zone.store()
        # With events still missing, a row that moves may meet another under one key, which no source can show.
        for table in sources if run == RUNS - 1 else ("whole", "moved"):
            assert zone.rows(table) == sources[table].expected(), (table, run)


_IN_CI = {"delta": [], "parquet": [pytest.mark.slow]}


@pytest.mark.parametrize(
    "stored", [pytest.param(each, id=name, marks=_IN_CI.get(name, [pytest.mark.long])) for name, each in STORED.items()]
)
def test_dms_streams_match_the_model(zone, stored):
    source, inserts = Source(4, key_updates=True), Counter()
    names = [name for name, _ in COLUMNS]
    shared = {"column_names": names, "columns": {"stream": "int", "number": "bigint"}}
    keyed = shared | {"keys": list(KEYS), "column_names": [*names, "BI_stream", "BI_part"]}
    configure(zone, "dms", stored, tables={"keyed": keyed, "keyless": shared})
    for run in range(RUNS):
        for name in source.arrive(run):
            if isinstance(name, str):
                file, rows = f"LOAD0000000{name[-1]}.csv", source.load(name)
                keyed_rows, new_rows = rows, rows
            else:
                # These date folders sort against time.
                file, events = f"{20 - name}-01-2027/20270102-0{name}0000000.csv", source.file(name)
                keyed_rows = [(e.op, *e.key, *e.values, *(e.old_key or (None, None))) for e in events]
                rows = [(*event.key, *event.values) for event in events if event.op == "I"] * 2
                new_rows = [("I", *row) for row in rows]
            inserts.update(rows)
            zone.land(f"S/KEYED/{file}", "".join(csv_line(row) + "\n" for row in keyed_rows))
            zone.land(f"S/KEYLESS/{file}", "".join(csv_line(row) + "\r\n" for row in new_rows))
        zone.store()
        assert zone.rows("keyed") == source.expected(), run
        assert zone.rows("keyless") == inserts, run


@in_every_format
def test_truncates_and_reloads_match_the_model(zone, stored):
    """Debezium carries its truncate in the stream. Replicate's table is loaded again from the middle of its own."""
    cleared, reloaded, middle = Source(5), Source(6), FILES // 2
    configure(
        zone,
        "replicate",
        stored,
        defaults={"load_settle": "0s"},
        tables={
            "cleared": {
                "columns": {"stream": "int"},
                "keys": list(KEYS),
                "landing": {"producer": "debezium", "path": "topic"},
            }
        },
    )
    names = [name for name, _ in COLUMNS]
    truncate = Event(100 * STREAMS // 2 + 10, "T")
    start = calendar.timegm((2026, 1, 2, 0, 0, 0))

    def as_json(event):
        row = dict(zip(names, event.key + event.values, strict=True)) if event.key else None
        op = {"I": "c"}.get(event.op, event.op.lower())
        return json.dumps({"op": op, "before" if op == "d" else "after": row, "source": {"lsn": event.sequence}}) + "\n"

    order = list(range(FILES))
    cleared.rng.shuffle(order)
    load = {key: values for rows, _ in reloaded.streams for key, values in rows.items()}
    zone.land_described(
        "S.reloaded/LOAD1.csv", COLUMNS, [key + values for key, values in load.items()], KEYS, at=start - 3600
    )
    for run in range(3):
        for number in order[run::3]:
            zone.land(f"../topic/t+0+{number}.json", "".join(map(as_json, cleared.file(number))))
            rows = list(replicate_rows(reloaded.file(number), timed=False))
            zone.land_described(f"S.reloaded__ct/20260102-0{number}0000000.csv", HEADERS + COLUMNS, rows, KEYS)
        if run == 1:
            zone.land("../topic/t+1+0.json", as_json(truncate))
            # The source has changed unseen, which is why it is reloaded: replaying older changes would show.
            load = {
                row[:2]: ("reloaded", row[3])
                for row in replay(load, [e for n in range(middle) for e in reloaded.file(n)])
            }
            rows = [key + values for key, values in load.items()]
            zone.land_described("S.reloaded/LOAD1.csv", COLUMNS, rows, KEYS, at=start + middle * 3600 - 600)
        zone.store()
    events = sorted(
        [*(event for number in range(FILES) for event in cleared.file(number)), truncate], key=lambda e: e.sequence
    )
    assert zone.rows("cleared") == replay({}, events)
    assert zone.rows("reloaded") == replay(load, [event for n in range(middle, FILES) for event in reloaded.file(n)])
