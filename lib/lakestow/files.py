"""The one way in which the driver reaches files."""

import errno
import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from stat import S_ISREG
from typing import BinaryIO, Protocol


@dataclass(frozen=True, slots=True)
class FileInfo:
    path: str
    size: int
    modified: float


class Files(Protocol):
    is_exclusive: bool  # whether `create` really has one winner

    def walk(self, folder: str) -> Iterator[tuple[str, FileInfo]]:
        """Every file below a folder, with its relative name. Names that begin with a dot are left out."""

    def children(self, folder: str) -> list[str]:
        """The names in a folder; none if it is missing."""

    def exists(self, path: str) -> bool: ...

    def info(self, path: str) -> FileInfo | None:
        """None unless it is a file."""

    def open(self, path: str) -> BinaryIO: ...

    def digest(self, path: str, start: int, end: int) -> str:
        """The SHA-256 of some of a file's bytes, in hex."""

    def write(self, path: str, content: bytes) -> None:
        """Replaces a file in one step."""

    def replace(self, source: str, target: str) -> None:
        """Puts one file in another's place. It fails if the source is gone; an object store checks that just before."""

    def create(self, path: str, content: bytes) -> bool:
        """Writes a file whole, unless it exists. Of several contenders exactly one gets True."""

    def make_folder(self, path: str) -> None: ...

    def move(self, source: str, target: str) -> None:
        """Moves one file, over any that is there."""

    def link(self, source: str, target: str) -> None:
        """Gives a file that never changes a second name."""

    def delete(self, path: str) -> None:
        """Removes a file or a folder, if it is there."""

    def prune(self, folder: str) -> None:
        """Removes the folders below one that hold no file."""


class PosixFiles:
    """Local disks and mounts."""

    is_exclusive = True

    def walk(self, folder: str, prefix: str = "") -> Iterator[tuple[str, FileInfo]]:
        with suppress(FileNotFoundError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith("."):
                    continue
                if entry.is_symlink() and _loops(entry.path):
                    continue
                if entry.is_dir():
                    yield from self.walk(entry.path, f"{prefix}{entry.name}/")
                    continue
                with suppress(FileNotFoundError):
                    status = entry.stat()
                    yield prefix + entry.name, FileInfo(entry.path, status.st_size, status.st_mtime)

    def children(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(folder))  # noqa: PTH208 - names, without a Path for each
        except FileNotFoundError:
            return []

    def exists(self, path: str) -> bool:
        return Path(path).exists()

    def open(self, path: str) -> BinaryIO:
        return Path(path).open("rb")

    def digest(self, path: str, start: int, end: int) -> str:
        digest = hashlib.sha256()
        with self.open(path) as stream:
            stream.seek(start)
            while chunk := stream.read(min(1 << 20, end - stream.tell())):
                digest.update(chunk)
        return digest.hexdigest()

    def write(self, path: str, content: bytes) -> None:
        with _staged(Path(path), content) as staged:
            staged.replace(path)

    def replace(self, source: str, target: str) -> None:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        Path(source).replace(target)

    def create(self, path: str, content: bytes) -> bool:
        with _staged(Path(path), content) as staged:
            try:
                self.link(str(staged), path)
            except FileExistsError:
                return False
        return True

    def make_folder(self, path: str) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)

    def move(self, source: str, target: str) -> None:
        if not is_local(target):
            files_at(target).move(source, target)
            return
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)

    def link(self, source: str, target: str) -> None:
        try:
            os.link(source, target)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                raise
            with self.open(source) as stream, Path(target).open("xb") as copy:  # a mount with no links, as a volume is
                shutil.copyfileobj(stream, copy)

    def info(self, path: str) -> FileInfo | None:
        with suppress(FileNotFoundError):
            status = Path(path).stat()
            return FileInfo(path, status.st_size, status.st_mtime) if S_ISREG(status.st_mode) else None
        return None

    def delete(self, path: str) -> None:
        if Path(path).is_dir():
            shutil.rmtree(path)
        else:
            Path(path).unlink(missing_ok=True)

    def prune(self, folder: str) -> None:
        for below, _, _ in os.walk(folder, topdown=False):
            with suppress(OSError):
                if below != folder:
                    Path(below).rmdir()


def _loops(link: str) -> bool:
    """Whether a link leads to itself, or back to a folder on the way to it."""
    try:
        return any(map(Path(link).samefile, Path(link).parents))
    except OSError as error:
        return error.errno == errno.ELOOP


@contextmanager
def _staged(path: Path, content: bytes) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with staged.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        yield staged
    finally:
        staged.unlink(missing_ok=True)


def is_local(path: str) -> bool:
    return "://" not in path


def files_at(path: str) -> Files:
    if is_local(path):
        return PosixFiles()
    from lakestow.hadoop import hadoop_files

    return hadoop_files(path)


def real_path(path: str) -> PurePosixPath:
    """In a form that compares with another."""
    return PurePosixPath(os.path.realpath(path) if is_local(path) else path.replace("s3a:", "s3:", 1))


def read_bytes(path: str) -> bytes | None:
    """A whole file, or None if it is missing."""
    try:
        with files_at(path).open(path) as stream:
            return stream.read()
    except FileNotFoundError:
        return None


def unglobbed(path: str) -> str:
    """A path that Spark's readers take as it is, not as a pattern."""
    return re.sub(r"([\\\[\]{}*?])", r"\\\1", path)


def raw_options(path: str) -> dict[str, str]:
    """For Spark's readers and writers. Hadoop's default for local files trusts stale checksum files, writes one
    beside each file, and refuses names that hold a colon."""
    if not is_local(path) or path.startswith("/Volumes/"):
        return {}
    return {"fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem", "fs.file.impl.disable.cache": "true"}
