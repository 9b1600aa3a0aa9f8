"""Whole processes, from start to exit: one large table, many small ones, and a run with nothing to do."""

import os
import shutil
import subprocess
import sys
from functools import partial, reduce
from pathlib import Path

import pyspark
import yaml

from lakestow import api
from lakestow.jobs.spark_settings import DELTA_SETTINGS
from lakestow.versions import delta_package
from peers import Merge
from timing import check_equal, in_turn, medians
from workload import COLUMNS, base_rows, batch_rows, digest, parts

ROOT, BIN = Path(__file__).parent.parent, Path(sys.executable).parent
_SETTINGS = DELTA_SETTINGS | {
    "spark.jars.ivySettings": ROOT / "lib/lakestow/ivysettings.xml",
    "spark.driver.memory": "2g",
}
_SUBMIT = [BIN / "spark-submit", "--packages", delta_package(pyspark.__version__)]
_SUBMIT += [part for key, value in _SETTINGS.items() for part in ("--conf", f"{key}={value}")]
_PEERS = ("stock", "tuned")
_OURS = {
    "command": [BIN / "lakestow", "store"],
    "Python": [
        sys.executable,
        "-c",
        "from lakestow import api; assert api.store(api.load_project('lakestow.yaml')).ok",
    ],
    "spark-submit": [*_SUBMIT, ROOT / "jobs/store.py"],
}
_START = "from pyspark.sql import SparkSession; SparkSession.builder.getOrCreate().stop()"


def run(spark, folder, rows, batches):
    every, small = (*_PEERS, *_OURS), rows // 250
    _race(spark, folder / "first", ("command",), 1000, 0.01, 1, 1, 4)  # jars are fetched, and classes archived
    _show("One table, 3% changed", _race(spark, folder / "one", every, rows * 4 // 5, 0.03, 1, 16, 3))
    _show("20 small tables, 1% changed", _race(spark, folder / "some", every, small, 0.01, 20, 1, 3))
    _show("200 small tables", _race(spark, folder / "many", ("tuned", "command"), small, 0.01, 200, 1, 1))


def idle(spark, folder, rows, batches):
    base_rows(spark, 100, files=1).write.option("maxRecordsPerFile", 1).parquet(str(folder / "base"))
    _load(spark, folder, "command", 200)
    ways = {"starting Spark": [sys.executable, "-c", _START], "command": _OURS["command"]}
    ways = {name: partial(_process, command, folder / "command") for name, command in ways.items()}
    _show("Nothing to do, 200 tables and 20,000 files", medians([in_turn(ways, turn) for turn in range(5)]))


def _race(spark, folder, names, rows, share, tables, files, turns):
    base_rows(spark, rows, files).write.parquet(str(folder / "base"))
    paths = {name: _load(spark, folder, name, tables) for name in names}
    seconds = []
    for turn in range(turns):
        batch_rows(spark, rows, int(rows * share), turn, "uniform").write.parquet(str(folder / f"batch{turn}"))
        file, ways = parts(folder / f"batch{turn}")[0], {}
        for name in names:
            for table in (folder / name).glob("landing/S/*"):
                os.link(file, table / f"20270102-000000{turn:03d}.parquet")
            command = _OURS.get(name) or [*_SUBMIT, ROOT / "benchmarks/recipe_job.py", name, file, *paths[name]]
            ways[name] = partial(_process, command, folder / name)
        seconds.append(in_turn(ways, turn))
    sampled = {
        name: [spark.read.format("delta").load(str(path)).select(*COLUMNS) for path in each[:: tables // 20 + 1]]
        for name, each in paths.items()
    }
    check_equal({name: digest(reduce(lambda one, other: one.union(other), each)) for name, each in sampled.items()})
    shutil.rmtree(folder)
    return medians(seconds)


def _load(spark, folder, name, tables):
    """Gives the tables' paths."""
    home, files = folder / name, parts(folder / "base")
    paths = [home / f"storage/t{number}" for number in range(tables)]
    if name in _PEERS:
        Merge(spark, paths[0], tuned=name == "tuned").load(files)
        return [paths[0], *(shutil.copytree(paths[0], path) for path in paths[1:])]
    for path in paths:
        (home / "landing/S" / path.name).mkdir(parents=True)
        for number, file in enumerate(files):
            os.link(file, home / "landing/S" / path.name / f"LOAD{number:08X}.parquet")
    project = {"project": "bench", "landing": {"path": "landing", "producer": "dms"}, "storage": {"path": "storage"}}
    (home / "lakestow.yaml").write_text(yaml.safe_dump(project | {"defaults": {"keys": ["id"]}}))
    assert api.store(api.load_project(home / "lakestow.yaml"), spark).ok
    return paths


def _process(command, folder):
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr[-2000:])


def _show(title, seconds):
    print(f"\n{title}; seconds for the whole process\n\n| Way | Seconds | Over lakestow's command |\n|---|---|---|")
    for name, time in seconds.items():
        print(f"| {name} | {time:.2f} | {time / seconds['command']:.2f}x |", flush=True)
