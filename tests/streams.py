"""Random streams, cut into files that arrive shuffled and repeated over several runs."""

import random
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import UTC, datetime

import pytest

import model
from model import random_stream, replay, second_of
from zones import HEADERS, select

COLUMNS = [("stream", "INT4"), ("part", "STRING"), ("text", "STRING"), ("number", "INT8")]
TIMED_HEADERS = [*HEADERS, ("header__timestamp", "DATETIME")]
ALL = ["current", "history", "changes"]
KEYS = ("stream", "part")
STREAMS, FILES, RUNS = 60, 9, 3


class Source:
    """Many streams in one table. Each stream's events are cut into the same files, at places of its own."""

    def __init__(self, seed, in_order=False, **kinds):
        self.rng, self.partial = random.Random(seed), kinds.get("partial", False)
        self.streams = [random_stream(seed * 1000 + number, 100 * number, **kinds) for number in range(STREAMS)]
        self.cuts = [sorted(self.rng.choices(range(len(events) + 1), k=FILES - 1)) for _, events in self.streams]
        self.arrivals = [*range(FILES), "load 0", "load 1"]
        self.rng.shuffle(self.arrivals)
        self.arrived, self.in_order = [], in_order
        if in_order:  # as RUNS deals them out
            self.arrivals = ["load 0", 0, 5, "load 1", 1, 6, None, 2, 7, None, 3, 8, None, 4, None]

    def arrive(self, run):
        self.arrived += (new := [name for name in self.arrivals[run::RUNS] if name is not None])
        return new

    def events_in(self, stream, file):
        bounds = [0, *self.cuts[stream], None]
        events = self.streams[stream][1][bounds[file] : bounds[file + 1]]
        return [replace(event, sequence=event.sequence + 10_000 * file * self.in_order) for event in events]

    def file(self, number):
        return [event for stream in range(STREAMS) for event in self.events_in(stream, number)]

    def load(self, name):
        rows = [key + values for load, _ in self.streams for key, values in load.items()]
        return rows[int(name[-1]) :: 2]

    def expected(self, model=replay):
        loads = {row[:2]: row[2:] for name in self.arrived if isinstance(name, str) for row in self.load(name)}
        files = sorted(number for number in self.arrived if isinstance(number, int))
        return model(loads, [event for number in files for event in self.file(number)], self.partial)


def replicate_rows(events, timed=True):
    for event in events:
        time = [f"{datetime.fromtimestamp(second_of(event), UTC):%Y-%m-%d %H:%M:%S}"] * timed
        if event.old_key:
            yield (f"{event.sequence:035d}", "B", *time, *event.old_key, None, None)
        yield (f"{event.sequence:035d}", event.op, *time, *event.key, *event.values)


def land_replicate(zone, table, source, run):
    for name in source.arrive(run):
        if isinstance(name, str):
            zone.land_described(f"S.{table}/LOAD0000000{name[-1]}.csv", COLUMNS, source.load(name), KEYS)
            continue
        rows = list(replicate_rows(source.file(name)))
        zone.land_described(f"S.{table}__ct/20270102-0{name}0000000.csv.gz", TIMED_HEADERS + COLUMNS, rows, KEYS)
    # A resumed task delivers the start of a file again, under a later name.
    if not source.in_order and (numbers := [number for number in source.arrived if isinstance(number, int)]):
        again = list(replicate_rows(source.file(source.rng.choice(numbers))))
        zone.land_described(
            f"S.{table}__ct/20270103-0{run}0000000.csv", TIMED_HEADERS + COLUMNS, again[: len(again) * 2 // 3], KEYS
        )


# What a table of each format is tried with. Partitions make rows move, and empty out.
STORED = {
    "delta": {},
    "delta_partitioned": {"partition": {"by": ["text"]}},
    "parquet": {"format": "parquet", "partition": {"by": ["part"]}},
    "textfile": {"format": "textfile", "partition": {"by": ["text"]}},
    "orc": {"format": "orc"},
    "avro": {"format": "avro", "partition": {"by": ["text"]}},
    "sequencefile": {"format": "sequencefile"},
    "rcfile": {"format": "rcfile", "buckets": {"by": ["stream"], "count": 3}},
}
in_every_format = pytest.mark.parametrize(
    "stored",
    [pytest.param(settings, id=name, marks=[pytest.mark.long] * bool(settings)) for name, settings in STORED.items()],
)


def configure(zone, producer, stored, defaults=(), **settings):
    (zone.configure_with_catalog if stored else zone.configure)(producer, defaults=stored | dict(defaults), **settings)


def check_against_the_model(zone, name, source, settings):
    columns, expected = "stream, part, text, number", source.expected()
    if "history" in settings["keep"]:
        versions = defaultdict(list)
        for row in select(
            zone,
            f"SELECT {columns}, unix_seconds(stow_valid_from), unix_seconds(stow_valid_to) FROM {name}_history ORDER BY stow_position",
        ):
            versions[row[:2]].append([row[2:4], *row[4:]])
        assert versions == source.expected(model.history), name
        assert Counter(key + each[-1][0] for key, each in versions.items() if each[-1][2] is None) == expected, name
    if "changes" in settings["keep"] and settings["keep"] != ["changes"] and not source.partial:
        assert Counter(select(zone, f"SELECT {columns}, stow_op FROM {name}_changes")) == source.expected(
            model.changes
        ), name
    if "current" in settings["keep"] or settings["keep"] == ["changes"]:
        assert Counter(select(zone, f"SELECT {columns} FROM {name}")) == expected, name
