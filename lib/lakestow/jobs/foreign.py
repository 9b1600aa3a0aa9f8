"""Compacts a Delta table, a catalog's table or a plain folder that lakestow did not write."""

from __future__ import annotations

import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import psutil

from lakestow import jvm
from lakestow.config.models import Project
from lakestow.errors import LakestowError, SettingsError, cause_of
from lakestow.files import files_at, is_local, real_path
from lakestow.jobs.session import Engine
from lakestow.state.lease import Lease
from lakestow.state.runs import Compaction, RunResult, TableResult, new_run_id, now
from lakestow.storage.catalog import CatalogName
from lakestow.storage.compaction.bins import Compacted, Policy
from lakestow.storage.compaction.delta import compact_delta
from lakestow.storage.compaction.in_place import WORK, InPlace, files_in
from lakestow.storage.compaction.merging import Merge, first_line
from lakestow.storage.delta import DeltaTable, is_delta_table
from lakestow.storage.hive.bulk import partition_folders

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

FORMATS = ("delta", "parquet", "orc", "avro", "textfile", "text", "csv", "json", "sequencefile", "rcfile")
_INPUT_FORMATS = {
    "org.apache.hadoop.mapred.TextInputFormat": "textfile",
    "org.apache.hadoop.mapred.SequenceFileInputFormat": "sequencefile",
    "org.apache.hadoop.hive.ql.io.RCFileInputFormat": "rcfile",
    "org.apache.hadoop.hive.ql.io.avro.AvroContainerInputFormat": "avro",
    "org.apache.hadoop.hive.ql.io.orc.OrcInputFormat": "orc",
    "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat": "parquet",
}
_SHARED = re.compile(r"nfs|cifs|smb|lustre|ceph|gpfs|beegfs|gfs2|ocfs2|afs|fuse($|\.(?!fuse-overlayfs))")
_IF_ALONE = "If nothing else writes there until this ends, run again with --only-writer."
# These list their files elsewhere, so that replacing one would break them.
_LISTED = re.compile(
    r"(^|/)(_delta_log/|_spark_metadata/|_metadata$|_lakestow/|metadata/.*\.metadata\.json$|(base|delta)_\d+(_\d+)*/bucket_)"
)


@dataclass(frozen=True)
class Foreign:
    path: str | None = None
    format: str | None = None
    catalog_table: str | None = None
    header: bool | None = None  # whether each text file begins with one
    target_file_size: int = 128 << 20
    dry_run: bool = False
    only_writer: bool = False  # the user says that nothing else writes the table meanwhile


@dataclass(frozen=True)
class _Found:
    root: str
    like: Merge
    folders: list[str]
    bucketed: bool = False


def compact_foreign(what: Foreign, project: Project | None = None, spark: SparkSession | None = None) -> RunResult:
    """A project serves only to say which metastore has the table."""
    jvm.prepare(project.spark_settings if project else {}, [what.path or ""])
    started, shown = time.monotonic(), str(what.catalog_table or what.path)
    result, table = RunResult(run=new_run_id(), project=shown, started=now()), TableResult(name=shown)
    with tempfile.TemporaryDirectory() as folder:
        storage = {"path": folder, "metastore": "cluster"}
        bare = Project.model_validate(
            {"project": "compact", "landing": {"path": folder, "producer": "files"}, "storage": storage}
        )
        with closing(Engine(project or bare, f"{folder}/spark.log", spark, small=True)) as engine:
            engine.metastore = bool(what.catalog_table)
            try:
                found = _in_catalog(engine.spark(), what.catalog_table) if what.catalog_table else _at_path(what)
                table.compaction = Compaction(**vars(_compact(found, what, engine, result.run, table.notes)))
            except (LakestowError, OSError):
                raise
            except Exception as error:
                raise LakestowError(f"{shown} could not be compacted: {cause_of(error)}. No row was changed.") from None
    table.seconds = result.seconds = round(time.monotonic() - started, 2)
    result.tables = [table]
    return result


def _compact(found: _Found, what: Foreign, engine: Engine, run: str, notes: list[str]) -> Compacted:
    policy = Policy(what.target_file_size, dry_run=what.dry_run)
    if found.like.format == "delta":
        engine.tuning = {}
        if not what.dry_run and not what.only_writer:
            _check_commits_are_exclusive(engine.spark(), found.root)
        policy = replace(policy, cores=jvm.cores_of(engine.spark()))
        return compact_delta(DeltaTable(engine.spark(), found.root), policy, None, lambda: None)
    if not is_local(found.root) or engine.is_connect:
        raise LakestowError("Plain files are compacted in place only on a local or mounted path, and not over Connect.")
    if not what.dry_run and not what.only_writer and (kind := _shared_file_system(found.root)):
        raise LakestowError(
            f"{found.root} is on a shared file system ({kind}), where a file that another machine is still writing "
            f"looks finished, and its later rows would be lost. Nothing was changed. {_IF_ALONE}"
        )
    with _alone(found.root, run, what.dry_run) as check_lease:
        done = InPlace(engine.spark, found.like, found.bucketed, policy, check_lease, notes).compact(found.folders)
    notes[:] = dict.fromkeys(notes)
    return done


def _check_commits_are_exclusive(spark: SparkSession, root: str) -> None:
    """Delta's default log store for S3 lets two processes write the same commit, and one of them is then lost."""
    scheme = root.partition("://")[0].lower()
    if scheme not in ("s3", "s3a", "s3n") or "DATABRICKS_RUNTIME_VERSION" in os.environ:
        return
    setting = f"spark.delta.logStore.{scheme}.impl"
    store = spark.conf.get(setting, None) or spark.conf.get("spark.delta.logStore.class", None) or ""
    if not store.endswith("DynamoDBLogStore"):
        raise LakestowError(
            f"{root} is on S3, where Delta lets a compaction's commit overwrite another writer's. Nothing was changed. "
            f"If the table's writers use S3DynamoDBLogStore, set {setting} as they do. {_IF_ALONE}"
        )


def _shared_file_system(folder: str) -> str | None:
    """The type of the folder's mount, if other machines may write to it."""
    mounts = [each for each in psutil.disk_partitions(all=True) if real_path(folder).is_relative_to(each.mountpoint)]
    kind = max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
    return kind if _SHARED.match(kind) else None


@contextmanager
def _alone(root: str, run: str, dry_run: bool) -> Iterator[Callable[[], None]]:
    if dry_run:
        yield lambda: None
        return
    folder, held = f"{root}/{WORK}-lease", False
    lease = Lease(folder, "compact", f"The folder {root}", "Run again when that ends.")
    try:
        with lease.held(run, 0, lambda holder: None):
            held = True
            yield lease.check
    finally:
        if held and not lease.holder():
            files_at(root).delete(folder)


def _at_path(what: Foreign) -> _Found:
    root = str(what.path).rstrip("/")
    if files_at(root).info(root) or not files_at(root).children(root):
        raise SettingsError(f"--path: {root} is not a folder with files in it.")
    if is_delta_table(root) != (what.format in ("delta", None)):
        fault = (
            "is a Delta table" if is_delta_table(root) else "is not a Delta table. Say with --format what its files are"
        )
        raise SettingsError(f"--path: {root} {fault}.")
    if is_delta_table(root):
        return _Found(root, Merge("delta", [], ""), [])
    names = [name for name, _ in files_at(root).walk(root)]
    _refuse_listed(root, names)
    visible = {root, *(f"{root}/{name}".rpartition("/")[0] for name in names if not re.search(r"(^|/)_[^=/]*/", name))}
    folders = sorted(visible | set(_with_journals(root)))
    bucketed = any(re.search(r"_\d{5}\.c\d{3}", name) for name in names)
    is_text = what.format in ("textfile", "text", "csv")
    if names and not any(files_in(folder, str(what.format)) for folder in folders):
        raise SettingsError(
            f"--path: {root} has no files that are named as {what.format} files are, only such as {names[0]}."
        )
    if is_text and what.header is None and (what.format == "csv" or _may_have_header(folders)):
        raise SettingsError("Say whether each file begins with a header, with --header or --no-header.")
    header = bool(is_text and what.header)
    return _Found(root, Merge(str(what.format), [], "", header_lines=int(header)), folders, bucketed)


def _with_journals(folder: str) -> Iterator[str]:
    """A kill may have left a folder with all of its files moved aside."""
    files = files_at(folder)
    for name in files.children(folder):
        if name == WORK:
            yield folder
        elif not name.startswith(".") and not files.info(f"{folder}/{name}"):
            yield from _with_journals(f"{folder}/{name}")


def _may_have_header(folders: list[str]) -> bool:
    files = [info for folder in folders for info in files_in(folder, "text")[:20]]
    lines = Counter(first_line(info.path) for info in files)
    return any(count > 1 and line for line, count in lines.items()) or any(
        re.search(r"\.[ct]sv\b", f.path.rpartition("/")[2]) for f in files
    )


def _refuse_listed(root: str, names: list[str]) -> None:
    files, upward = files_at(root), [root.rsplit("/", depth)[0] for depth in range(root.count("/"))]
    marks = [f"{folder}/{mark}" for folder in upward for mark in ("_delta_log", "_spark_metadata", ".hoodie")]
    found = [*(name for name in names if _LISTED.search(name)), *filter(files.exists, marks)]
    for folder in (f"{each}/metadata" for each in upward[1:]):
        with suppress(OSError):
            found += (f"{folder}/{name}" for name in files.children(folder) if name.endswith(".metadata.json"))
    if found:
        raise LakestowError(
            f"{root} is not a plain folder: {found[0]} shows that something else keeps track of its files."
        )


def _in_catalog(spark: SparkSession, table: str) -> _Found:
    database, _, bare = table.rpartition(".")
    name = CatalogName(spark, (database or "default").lower(), bare.lower())
    if not re.fullmatch(r"(\w+\.)?\w+", table) or not name.exists():
        raise SettingsError(f"--catalog-table: the catalog has no table {table}.")
    facts = name.facts()
    root, provider = facts["Location"], facts.get("Provider", "").lower()
    kind = _INPUT_FORMATS.get(facts.get("InputFormat", "")) if provider == "hive" else provider
    properties = facts.get("Table Properties", "") + facts.get("Storage Properties", "")
    odd = re.search(
        r"transactional=true|skip\.footer\.line\.count=[1-9]|multiLine=true|lineSep=|record\.delimiter=",
        properties,
        re.I,
    )
    if kind not in FORMATS or odd:
        raise LakestowError(
            f"{table} cannot be compacted: it has {odd[0] if odd else 'a format that lakestow does not know'}."
        )
    if kind == "delta":
        return _Found(root, Merge("delta", [], ""), [])
    _refuse_listed(root, [each for each, _ in files_at(root).walk(root)])
    header = re.search(r"skip\.header\.line\.count=(\d+)|\bheader=true", properties, re.I)
    listed = (
        partition_folders(name)
        if any(column.isPartition for column in spark.catalog.listColumns(name.quoted))
        else {root: facts.get("InputFormat", "")}
    )
    folders = [folder for folder, reader in listed.items() if provider != "hive" or reader == facts["InputFormat"]]
    like = Merge(kind, [], "", header_lines=int(header[1] or 1) if header else 0)
    return _Found(root, like, folders, "Num Buckets" in facts)
