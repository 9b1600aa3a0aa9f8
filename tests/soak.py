"""Kills `lakestow run --watch` at random moments under a live stream, then compares its tables with the model."""

import argparse
import os
import random
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter

from databases import wait_for
from lakestow import api
from lakestow.jobs.query import session
from lakestow.jobs.spark_settings import SMALL_WORK
from lakestow.state.ledger import read_ledger
from model import Event, replay
from zones import BIN, Zone, csv_line

TABLES = {
    "keyed": {"keys": ["id"], "keep": ["current", "history"]},
    "keyless": {},
    "hive": {"keys": ["id"], "format": "parquet"},
}


def stream(zone, events, done, rng):
    while not done.wait(5):
        new = [
            Event(len(events) + n, rng.choice("UUD"), (str(rng.randrange(50)),), (str(len(events) + n),))
            for n in range(5)
        ]
        for table in TABLES:
            text = "".join(csv_line(("I" if table == "keyless" else e.op, *e.key, *e.values)) + "\n" for e in new)
            zone.land(f"{table}/.new", f"op,id,v\n{text}").rename(zone.landing / f"{table}/{len(events)}.csv")
        events += new


def kill_once(zone, rng):
    """At a random time after one of its next few writes of a ledger, so that starting Spark does not take them all.

    It has one table, or it would seldom get past the change log. Gives that table's name.
    """
    table = rng.choice(["keyed", "keyed", "keyless", "hive", "hive"])
    ledgers, wanted, seen = zone.storage / "_lakestow/ledger", rng.randint(1, 7), set()
    begun = time.time()
    with (zone.folder / "output").open("a") as output:
        process = subprocess.Popen(
            [BIN / "lakestow", "run", "--watch", "--tables", table],
            cwd=zone.folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        while len(seen) < wanted:
            assert process.poll() is None and time.time() - begun < 300, (zone.folder / "output").read_text()[-2000:]
            seen |= {(path.name, at) for path in ledgers.glob("*.json") if (at := path.stat().st_mtime) > begun}
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 3))
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return table


def stage_of(zone, table):
    """What the ledger shows to have been under way."""
    ledger = read_ledger(zone.project.state_path, table)
    if ledger.open:
        return f"a write to the {'log' if ledger.open.target == 'log' else 'table'}"
    if ledger.state.logged > ledger.state.applied:
        return "an apply"
    return "the history" if ledger.state.behind else "between batches, or compacting"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    arguments, events, done = parser.parse_args(), [], threading.Event()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TMPDIR"] = folder  # a killed Spark leaves its scratch folders
        zone, rng = Zone(folder, None), random.Random(arguments.seed)
        spark = SMALL_WORK | {"spark.local.dir": folder}
        zone.configure_with_catalog("files", defaults={"op_column": "op"}, tables=TABLES, spark=spark)
        writer = threading.Thread(target=stream, args=(zone, events, done, random.Random(arguments.seed)), daemon=True)
        writer.start()
        wait_for(lambda: events)
        subprocess.run([BIN / "lakestow", "store"], cwd=zone.folder, check=True, capture_output=True)
        stages = Counter()
        for number in range(1, arguments.kills + 1):
            stages[stage_of(zone, kill_once(zone, rng))] += 1
            print(f"kill {number}: {dict(stages)}", flush=True)
        done.set()
        writer.join()
        assert api.run(zone.project).ok
        with session(zone.project, small=True, metastore=True) as zone.spark:
            expected = replay({}, events)
            assert zone.rows("keyed") == zone.rows("hive") == expected
            assert zone.rows("keyless") == Counter(event.key + event.values for event in events)
            assert Counter(row[:2] for row in zone.rows("keyed_history").elements()) == Counter(
                e.key + e.values for e in events if e.op == "U"
            )
            assert api.verify(zone.project, zone.spark).ok
    print(f"After {arguments.kills} kills and {len(events):,} changes, every table equals the model.")


if __name__ == "__main__":
    main()
