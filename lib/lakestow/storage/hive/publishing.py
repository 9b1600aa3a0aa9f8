"""Makes staged files part of a table: planned as data, committed in the manifest, then carried out."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.files import files_at
from lakestow.statements import execute
from lakestow.storage.catalog import CatalogName
from lakestow.storage.hive import ddl, folders
from lakestow.storage.hive.bulk import relocate
from lakestow.storage.hive.manifest import Contents, Folder, Manifest, Publication, manifest_path, read_manifest
from lakestow.storage.hive.strays import stamp_of
from lakestow.storage.shapes import missing
from lakestow.storage.table import Target

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_PARTITIONS_A_STATEMENT = 500


def plan_publication(
    before: Contents | None,
    after: Contents,
    staged_at: str,
    staged: dict[str, Folder],
    replaced: Collection[str],
    define: bool,
) -> Publication:
    """The `replaced` partitions become what was staged for them. Other staged files are added to theirs."""
    old = before.folders if before else {}
    kept = {each: folder for each, folder in old.items() if each not in replaced}
    moves = []
    for each, folder in staged.items():
        inside = folder.path.removeprefix(staged_at)
        path = after.root + inside if after.pinned else f"{after.root}/{staged_at.rpartition('/')[2]}{inside}"
        # Only tables with no keys are added to, and those need no key range.
        kept[each] = (
            replace(kept[each], lowest=None, highest=None)
            if each in kept
            else replace(folder, path=path, width=len(after.columns))
        )
        if kept[each].path != folder.path:
            moves += [
                (info.path, f"{kept[each].path}/{name}") for name, info in folders.data_files(folder.path).items()
            ]

    deletes = []
    if before and (before.pinned or after.pinned):  # no reader can be left with the old folder, so it is not kept
        going = (old[each].path for each in replaced if each in old and (old[each].ours or before.pinned))
        targets = {target for _, target in moves} | {source for source, _ in moves}
        listings = (folders.data_files(path, only_ours=not before.layout.database) for path in going)
        found = (info.path for listing in listings for name, info in listing.items() if "/" not in name)
        deletes = [path for path in found if path not in targets]
    return Publication(replace(after, folders=kept), define, moves, list(staged), deletes)


class Publisher:
    def __init__(self, spark: SparkSession, target: Target) -> None:
        self._spark = spark
        self._target = target
        self._files = files_at(target.storage_path)

    def save(self, manifest: Manifest) -> None:
        """The new manifest is itself the permit, so one that has been revoked cannot be moved into place."""
        permit = self._target.permits.issue(manifest.model_dump_json().encode())
        try:
            self._files.replace(permit, manifest_path(self._target))
        except FileNotFoundError:
            self._target.check_lease()
            raise

    def commit(self, manifest: Manifest, publication: Publication) -> None:
        manifest.publication, manifest.staging_table = publication, None
        self.save(manifest)
        self.roll_forward()

    def roll_forward(self) -> int:
        """Also sweeps, and counts the files that it deletes."""
        self._target.permits.revoke(self._point_again)
        manifest = read_manifest(self._target)
        was = manifest.model_copy(deep=True)
        if manifest.publication:
            self._publish(manifest, manifest.publication)
        if manifest.staging_table and (database := self._target.layout.database):
            for suffix in ("", "_empty"):
                CatalogName(self._spark, database, manifest.staging_table + suffix).drop()
        manifest.staging_table = None
        deleted = self.sweep(manifest, self._target.settings.grace_period)
        if manifest != was:
            self.save(manifest)
        return deleted

    def sweep(self, manifest: Manifest, grace: float) -> int:
        """Deletes replaced folders whose time is up, and the folders of writes that nothing points into."""
        live = [folder.path for folder in manifest.contents.folders.values()] if manifest.contents else []
        due = [path for path, since in manifest.retired.items() if time.time() - since >= grace]
        manifest.retired = {path: since for path, since in manifest.retired.items() if path not in due}
        needed = {parent for path in (*live, *manifest.retired) for parent in _lineage(path)}
        if going := [path for path in (*due, *manifest.written) if path not in needed]:
            self._target.check_lease()
        deleted = 0
        for path in going:
            deleted += 0 if self._files.info(path) else len(folders.data_files(path))
            self._files.delete(path)
        manifest.written = [path for path in manifest.written if path in needed]
        return deleted

    def _point_again(self) -> None:
        """A run that woke after a takeover may have pointed the catalog at folders that have since been replaced."""
        manifest = read_manifest(self._target)
        contents = manifest.contents
        if not contents or contents.foreign or not (name := self._name(contents)) or not name.exists():
            return
        under_way = manifest.publication.after.folders if manifest.publication else contents.folders
        if not (manifest.publication and manifest.publication.define):
            settled = [each for each, folder in contents.folders.items() if under_way.get(each) == folder]
            self._point(name, contents, contents, settled, fresh=False)

    def _publish(self, manifest: Manifest, publication: Publication) -> None:
        before, after = manifest.contents, publication.after
        name = self._name(after)
        if publication.define:
            self._define(before, after)
            # Dropping a managed table again would take the files that are about to be moved into it.
            manifest.publication = replace(publication, define=False)
            self.save(manifest)
        for source, target in publication.moves:
            if self._files.exists(source):
                self._files.move(source, target)
        for path in publication.deletes:
            self._files.delete(path)
        if name:
            self._point(name, before, after, publication.partitions, fresh=publication.define)
        paths = {folder.path for folder in after.folders.values()}
        if before and not before.pinned:
            gone = (folder.path for folder in before.folders.values() if folder.ours and folder.path not in paths)
            manifest.retired |= dict.fromkeys(gone, time.time())
        manifest.contents, manifest.publication = after, None
        self._note_files(manifest, publication)

    def _note_files(self, manifest: Manifest, publication: Publication) -> None:
        """A folder that was there before gains only the files moved into it, or others' would pass for ours."""
        moved: dict[str, set[str]] = defaultdict(set)
        for _, target in publication.moves:
            moved[target.rpartition("/")[0]].add(target.rpartition("/")[2])
        changed = moved.keys() | {path.rpartition("/")[0] for path in publication.deletes}
        files, stamps = {}, {}
        for path in (folder.path for folder in publication.after.folders.values() if folder.ours):
            files[path], stamps[path] = manifest.files.get(path, []), manifest.stamps.get(path, {})
            if path in manifest.files and path not in changed:
                continue
            present = folders.data_files(path)
            new = moved[path] & present.keys() if path in manifest.files else set(present)
            files[path] = sorted((present.keys() & files[path]) | new)
            stamps[path] = {name: stamp for name, stamp in stamps[path].items() if name in present}
            stamps[path] |= {name: stamp_of(present[name]) for name in new}
        manifest.files, manifest.stamps = files, stamps

    def _define(self, before: Contents | None, after: Contents) -> None:
        name = self._name(after)
        for each in filter(None, (self._name(before) if before else None, name)):
            each.drop()
        if not name:
            return
        name.make_database()
        location: str | None = after.root
        if after.layout.is_managed:
            location = None
            if before and before.root == after.root:
                self._files.delete(after.root)  # Spark makes a managed table only in an empty folder
        elif before and not after.partition_columns:  # the root holds older folders too
            location = after.folders[""].path
        execute(self._spark, ddl.create(name.quoted, after, location))

    def _point(
        self, name: CatalogName, before: Contents | None, after: Contents, partitions: list[str], fresh: bool
    ) -> None:
        """Setting a partition's location also gives it the table's columns, so that is done after an append too."""
        table, by = name.quoted, after.partition_columns
        if not before or after.columns != before.columns:
            self._spark.catalog.refreshTable(table)
            if added := missing(ddl.file_columns(after), self._spark.table(table).columns):
                execute(self._spark, ddl.add_columns(table, added))
        old = before.folders if before and before.partition_columns == by and not fresh else {}
        paths = {each: after.folders[each].path for each in partitions}
        if not by and paths and not after.pinned:
            execute(self._spark, f"ALTER TABLE {table} SET LOCATION {sql.literal(paths[''])}")
        if by:
            for some in _in_parts(
                [f"{ddl.partition(by, each)} LOCATION {sql.literal(path)}" for each, path in paths.items()]
            ):
                execute(self._spark, f"ALTER TABLE {table} ADD IF NOT EXISTS {' '.join(some)}")
            relocate(name, by, {each: path for each, path in paths.items() if each in old})
            for some in _in_parts([ddl.partition(by, each) for each in old if each not in after.folders]):
                execute(self._spark, f"ALTER TABLE {table} DROP IF EXISTS {', '.join(some)}")
        self._spark.catalog.refreshTable(table)

    def _name(self, contents: Contents) -> CatalogName | None:
        database = contents.layout.database
        return CatalogName(self._spark, database, self._target.name) if database else None


def _in_parts(items: Sequence[str]) -> Iterator[Sequence[str]]:
    return (items[at : at + _PARTITIONS_A_STATEMENT] for at in range(0, len(items), _PARTITIONS_A_STATEMENT))


def _lineage(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]
