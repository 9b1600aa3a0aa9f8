"""Landing zones for tests. Apart from the samples, all input is synthetic."""

import gzip
import io
import json
import os
import subprocess
import sys
import zlib
from collections import Counter
from pathlib import Path

import fastavro
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest
import yaml
from deltalake import DeltaTable, QueryBuilder
from pyspark.sql.pandas.types import to_arrow_schema

from lakestow.changes.record import Schema
from lakestow.config.loader import load_project
from lakestow.jobs.failures import explain
from lakestow.jobs.options import StoreOptions
from lakestow.jobs.plan import plan_table
from lakestow.jobs.query import query
from lakestow.jobs.store import compact, store
from lakestow.jobs.tables import Tables
from lakestow.landing.batch import read_batch
from lakestow.landing.columns import Columns
from lakestow.landing.discovery import discover
from lakestow.state.ledger import Ledger, read_ledger

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
SAMPLES = ROOT.parent / "shared" / "samples"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the sample landing files are not here")

HEADERS = [("header__change_seq", "STRING"), ("header__change_oper", "STRING")]


def csv_line(values):
    """As Replicate writes it: text in quotes, and nothing for NULL."""
    return ",".join(
        "" if value is None else '"' + value.replace('"', '""') + '"' if isinstance(value, str) else str(value)
        for value in values
    )


class Zone:
    def __init__(self, folder, spark):
        self.folder, self.spark = Path(folder), spark
        self.landing, self.storage = self.folder / "landing", self.folder / "storage"
        self.config = self.folder / "lakestow.yaml"
        self.landing.mkdir(parents=True, exist_ok=True)

    def configure(self, producer, landing=None, **settings):
        landing = {"path": "landing", "producer": producer, **(landing or {})}
        document = {"project": "test", "landing": landing, "storage": {"path": "storage"}, **settings}
        self.config.write_text(yaml.safe_dump(document))
        return self

    def configure_with_catalog(self, producer, landing=None, **settings):
        return self.configure(producer, landing, storage={"path": "storage", "database": self.database}, **settings)

    @property
    def database(self):
        return f"z{zlib.crc32(bytes(self.folder))}"

    def sql(self, statement):
        """Runs a statement in which {db} is the zone's database."""
        self.spark.sql(f"CREATE DATABASE IF NOT EXISTS {self.database}")
        self.spark.catalog.clearCache()
        return [tuple(row) for row in self.spark.sql(statement.replace("{db}", self.database)).collect()]

    @property
    def project(self):
        return load_project(self.config)

    def land(self, name, content, at=None):
        path = self.landing / name
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content if isinstance(content, bytes) else content.encode()
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") and isinstance(content, str) else data)
        if at is not None:
            os.utime(path, (at, at))
        return path

    def grow(self, name, text):
        with (self.landing / name).open("ab") as stream:
            stream.write(text.encode())

    def land_described(self, name, columns, rows, keys=(), count=None, at=None):
        """A Replicate file with its .dfm. A column is a name and a type, and for NUMERIC a precision and scale."""
        described = [
            dict(zip(("name", "type", "precision", "scale"), column, strict=False))
            | {"ordinal": number, "primaryKeyPos": list(keys).index(column[0]) + 1 if column[0] in keys else 0}
            for number, column in enumerate(columns, start=1)
        ]
        info = {"recordCount": len(rows) if count is None else count}
        self.land(name, "".join((row if isinstance(row, str) else csv_line(row)) + "\n" for row in rows), at)
        folder, _, base = name.rpartition("/")
        self.land(
            f"{folder}/{base.partition('.')[0]}.dfm", json.dumps({"fileInfo": info, "dataInfo": {"columns": described}})
        )

    def run(self, **options):
        return {table.name: table for table in store(self.project, StoreOptions(**options), self.spark).tables}

    def store(self, **options):
        """A run in which no table may fail."""
        results = self.run(**options)
        errors = [f"{name}: {result.error}" for name, result in results.items() if result.error]
        assert not errors, "\n".join(errors)
        return results

    def compact(self, **options):
        results = compact(self.project, spark=self.spark, **options).tables
        assert not [result.error for result in results if result.error]
        return {result.name: result.compaction for result in results}

    def table(self, name):
        return discover(self.project, {}).tables[name]

    def plan(self, name, **options):
        ledger = read_ledger(self.project.state_path, name) or Ledger()
        return plan_table(Tables(self.project, self.table(name)), ledger.state, StoreOptions(**options))

    def parse(self, name):
        """The values that a table's files hold, in their order, or the error's message. Nothing is written."""
        table = self.table(name)
        try:
            plan = self.plan(name)
            batch = read_batch(self.spark, table, plan.loads + plan.changes, Columns(Schema({}, []), []), 0)
            frame = as_arrow(batch.changes(batch.records)).sort_by("stow_position")
        except Exception as error:
            return explain(error, table)
        return [tuple(row[name] for name in batch.columns.schema.columns) for row in frame.to_pylist()]

    def records(self, table):
        """The table's rows, read by delta-rs and not by Spark. A Hive table's come from Spark's catalog."""
        if not (self.storage / table / "_delta_log").exists():
            return as_arrow(self.spark.table(f"{self.database}.{table}")).to_pylist()
        reader = QueryBuilder().register("t", DeltaTable(self.storage / table)).execute("SELECT * FROM t")
        return pa.table(reader.read_all()).to_pylist()

    def rows(self, table):
        """How often each row is there, without lakestow's own columns."""
        return Counter(
            tuple(v for name, v in row.items() if not name.startswith(("stow_", "partition_name")))
            for row in self.records(table)
        )

    def written_bytes(self):
        """All that lakestow wrote, with Parquet, ORC, Avro and gzip decoded."""
        files = [path for path in self.storage.rglob("*") if path.is_file()]
        assert files, "nothing was written, so there is nothing to search"
        return b"".join(path.read_bytes() + _decoded(path) for path in files)


def _decoded(path):
    """By its first bytes, since Hive's files need have no extension."""
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        return str(pyarrow.parquet.ParquetFile(path).read().to_pylist()).encode()
    if content.startswith(b"ORC"):
        return str(pyarrow.orc.read_table(path).to_pylist()).encode()
    if content.startswith(b"Obj\x01"):
        return str(list(fastavro.reader(io.BytesIO(content)))).encode()
    return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else b""


def as_arrow(frame):
    if hasattr(type(frame), "toArrow"):
        return frame.toArrow()
    batches = frame._collect_as_arrow()  # Spark 3.5
    return pa.Table.from_batches(batches, None if batches else to_arrow_schema(frame.schema))


def bag(*rows):
    return Counter(rows)


def parquet(columns):
    sink = pa.BufferOutputStream()
    pyarrow.parquet.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


def command(*arguments, cwd, **environment):
    return subprocess.run(arguments, cwd=cwd, env=os.environ | environment, capture_output=True, text=True, timeout=600)


def select(zone, statement):
    """As `lakestow sql` answers."""
    return [tuple(row) for row in query(zone.project, statement, zone.spark).rows]


def tree(folder):
    """Enough to tell whether anything in a folder has changed."""
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}
