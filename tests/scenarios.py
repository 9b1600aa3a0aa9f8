"""Runs many small stories at once, each as one table of a shared landing zone. All input is synthetic.

A story is a generator. It lands files, and each `yield` is a run, which gives back the table's result.
To pass options to that run, it yields them.
"""

import json
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta, timezone

import pytest

from lakestow import api
from zones import Zone, bag

MINUTE, HOUR, DAY = 60, 3600, 86400
NOW = int(time.time())
HEADERLESS = {"column_names": ["id", "v"]}


def story(producer, **settings):
    def described(function):
        function.producer, function.settings = producer, {"keys": ["id"], **settings}
        return function

    return described


def stories_in(namespace, portable=()):
    """Their names, as a test's parameters. Those that begin with slow_ are left to make test-slow."""
    names = (name for name, each in namespace.items() if hasattr(each, "producer"))
    params = []
    for name in names:
        marks = [pytest.mark.slow] if name.startswith("slow_") else []
        params.append(pytest.param(name, marks=[*marks, pytest.mark.portable] if name in portable else marks))
    return params


def stamp(age, zone=0, pattern="%Y%m%d-%H%M%S000"):
    return datetime.fromtimestamp(NOW - age, timezone(timedelta(hours=zone))).strftime(pattern)


def committed(age, zone=0):
    return stamp(age, zone, "%Y-%m-%d %H:%M:%S")


def event(op, key, value, age, sent=None, **source):
    """Committed `age` seconds ago, and sent by Debezium then or `sent` seconds ago."""
    row = {"id": key, "v": value}
    images = {"before": row, "after": None} if op == "d" else {"before": None, "after": None if op == "t" else row}
    source = {"snapshot": "false", "ts_ms": (NOW - age) * 1000, **source}
    return {**images, "op": op, "ts_ms": (NOW - (age if sent is None else sent)) * 1000, "source": source}


def postgres(op, key, value, age, lsn, **more):
    return event(op, key, value, age, connector="postgresql", lsn=lsn, **more)


def mysql(op, key, value, age, binlog, pos, row=0, **more):
    return event(op, key, value, age, connector="mysql", file=f"bin.{binlog:06}", pos=pos, row=row, **more)


def snapshot(rows, age, lsn):
    marks = ["first", *["true"] * (len(rows) - 2), "last"]
    return [postgres("r", *row, age, lsn, snapshot=mark) for row, mark in zip(rows.items(), marks, strict=False)]


class Table:
    """A story's view of the zone. In a file's name, {t} is its table."""

    def __init__(self, zone, name):
        self.zone, self.name, self.stored = zone, name, zone.storage / name

    def put(self, name, *lines, age=HOUR):
        text = "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines)
        return self.zone.land(name.replace("{t}", self.name), text, at=NOW - age)

    def load(self, *lines, age=HOUR):
        return self.put("S/{t}/LOAD00000001.csv", *lines, age=age)

    def changes(self, named, *lines, landed=None, zone=0):
        """A DMS change file, whose name says that it was written `named` seconds ago."""
        return self.put(f"S/{{t}}/{stamp(named, zone)}.csv", *lines, age=named if landed is None else landed)

    def events(self, offset, *events, age=HOUR):
        return self.put(f"topics/db.public.{{t}}/partition=0/db.public.{{t}}+0+{offset:010}.json", *events, age=age)

    def holds(self, result, *rows):
        assert result.error is None
        self.still_holds(*rows)

    def still_holds(self, *rows):
        assert bag(*(tuple(map(str, row)) for row in self.zone.rows(self.name).elements())) == bag(
            *(tuple(map(str, row)) for row in rows)
        )

    def versions(self, key):
        """Each value that a key has had, and how many seconds ago it began."""
        rows = sorted(self.zone.records(f"{self.name}_history"), key=lambda row: row["stow_position"])
        now = datetime.fromtimestamp(NOW, UTC)
        return [(row["v"], (now - row["stow_valid_from"]).total_seconds()) for row in rows if row["id"] == key]

    def status(self):
        return api.status(self.zone.project, tables=self.name).tables[0]

    def is_verified(self):
        (verdict,) = api.verify(self.zone.project, self.zone.spark, tables=self.name).tables
        return verdict.state == "Same"


def play(stories, folder, spark):
    """Gives what each story raised, or None."""
    faults = {}
    for producer in sorted({each.producer for each in stories.values()}):
        own = {name: each for name, each in stories.items() if each.producer == producer}
        zone = Zone(folder / producer, spark).configure(producer, tables={n: each.settings for n, each in own.items()})
        going, results = {name: each(Table(zone, name)) for name, each in own.items()}, {}
        while going:
            runs = defaultdict(list)
            for name, steps in list(going.items()):
                try:
                    options = steps.send(results.get(name)) or {}
                    runs[tuple(options.items())].append(name)
                except Exception as end:
                    faults[name] = None if isinstance(end, StopIteration) else end
                    del going[name]
            for options, names in runs.items():
                results |= zone.run(tables=tuple(names), **dict(options))
    return faults
