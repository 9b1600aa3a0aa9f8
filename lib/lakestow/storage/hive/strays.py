"""Tells the files that lakestow put in a Hive table's folders from what others have done there."""

from collections.abc import Iterable

from lakestow.errors import LakestowError
from lakestow.files import FileInfo, files_at, is_local
from lakestow.storage.hive.folders import data_files
from lakestow.storage.hive.manifest import Manifest, Stamp, read_manifest
from lakestow.storage.table import Target

_REMOTE_BYTES = 64 << 10  # of a remote file only the end is read, which is where footers and checksums are


def stamp_of(file: FileInfo) -> Stamp:
    start = 0 if is_local(file.path) else max(0, file.size - _REMOTE_BYTES)
    return Stamp(file.size, file.modified, files_at(file.path).digest(file.path, start, file.size)[:16])


def strays(manifest: Manifest, folder: str, only_ours: bool = False) -> tuple[list[str], list[str]]:
    """The paths that were added to a folder, and those that were removed. One that was replaced is in both."""
    if folder not in manifest.files:
        return [], []
    present, known, stamps = data_files(folder), set(manifest.files[folder]), manifest.stamps.get(folder, {})
    replaced = {name for name in present.keys() & stamps.keys() if not _is_same(present[name], stamps[name])}
    added = {name for name in present.keys() - known if not only_ours or name.startswith("part-")}
    removed = known - present.keys()
    return [f"{folder}/{n}" for n in sorted(added | replaced)], [f"{folder}/{n}" for n in sorted(removed | replaced)]


def check_untouched(target: Target, partitions: Iterable[str] | None = None) -> None:
    """Lists these partitions, or all. Rewriting one that others have changed would make their change lakestow's."""
    manifest = read_manifest(target)
    if target.is_reloading or not (contents := manifest.contents):
        return
    for partition in sorted(contents.folders if partitions is None else contents.folders.keys() & partitions):
        # A folder with no catalog entry may hold notes and the like too.
        added, removed = strays(manifest, contents.folders[partition].path, only_ours=not contents.layout.database)
        if added or removed:
            path = (removed or added)[0]
            how = "added" if not removed else "replaced" if path in added else "removed"
            raise LakestowError(
                f"Someone else {how} the file {path}. Nothing was written on top of that. Undo it, or run "
                "store --reload to make the table again from its landing files."
            )


def _is_same(file: FileInfo, stamp: Stamp) -> bool:
    return file.size == stamp.size and (file.modified == stamp.modified or stamp_of(file).digest == stamp.digest)
