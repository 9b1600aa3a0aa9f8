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

from lakestow import api
from lakestow.jobs.query import session
from lakestow.jobs.session import SMALL_WORK
from model import Event, replay
from zones import BIN, Zone, csv_line

TABLES = {
    "keyed": {"keys": ["id"], "keep": ["current", "history"]},
    "keyless": {},
    "hive": {"keys": ["id"], "format": "parquet"},
}


def stream(zone, events, done, rng):
    while not done.wait(2):
        new = [
            Event(len(events) + n, rng.choice("UUD"), (str(rng.randrange(50)),), (str(len(events) + n),))
            for n in range(5)
        ]
        for table in TABLES:
            text = "".join(csv_line(("I" if table == "keyless" else e.op, *e.key, *e.values)) + "\n" for e in new)
            zone.land(f"{table}/.new", f"op,id,v\n{text}").rename(zone.landing / f"{table}/{len(events)}.csv")
        events += new


def kill_once(zone, rng):
    """At a random time after one of its next few writes of a ledger, so that starting Spark does not take them all."""
    ledgers, wanted, seen = zone.storage / "_lakestow/ledger", rng.randint(1, 7), set()
    begun = time.time()
    with (zone.folder / "output").open("a") as output:
        process = subprocess.Popen(
            [BIN / "lakestow", "run", "--watch"], cwd=zone.folder, stdout=output, stderr=output, start_new_session=True
        )
    try:
        while len(seen) < wanted:
            assert process.poll() is None and time.time() - begun < 300, (zone.folder / "output").read_text()[-2000:]
            seen |= {(path.name, at) for path in ledgers.glob("*.json") if (at := path.stat().st_mtime) > begun}
            time.sleep(0.05)
        time.sleep(rng.uniform(0, 2))
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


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
        for number in range(1, arguments.kills + 1):
            kill_once(zone, rng)
            print(
                f"kill {number}: " + ", ".join(f"{t.name} {t.stored_files}" for t in api.status(zone.project).tables),
                flush=True,
            )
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
