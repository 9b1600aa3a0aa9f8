"""The one way in which the driver reaches files."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO, Protocol

from lakestow.errors import SettingsError


@dataclass(frozen=True, slots=True)
class FileInfo:
    path: str
    size: int
    modified: float


class Files(Protocol):
    def walk(self, folder: str) -> Iterator[tuple[str, FileInfo]]:
        """Every file below a folder, with its relative name. Names that begin with a dot are left out."""

    def children(self, folder: str) -> list[str]:
        """The names in a folder; none if it is missing."""

    def exists(self, path: str) -> bool: ...

    def info(self, path: str) -> FileInfo | None:
        """None unless it is a file."""

    def open(self, path: str) -> BinaryIO: ...

    def write(self, path: str, content: bytes) -> None:
        """Replaces a file in one step."""

    def create(self, path: str, content: bytes) -> bool:
        """Writes a file whole, unless it exists. Of several contenders exactly one gets True."""

    def make_folder(self, path: str) -> None: ...

    def move(self, source: str, target: str) -> None:
        """Moves one file, over any that is there."""

    def link(self, source: str, target: str) -> None:
        """Gives a file that never changes a second name."""

    def delete(self, path: str) -> None:
        """Removes a file or a folder, if it is there."""


class PosixFiles:
    """Local disks and mounts."""

    def walk(self, folder: str, prefix: str = "") -> Iterator[tuple[str, FileInfo]]:
        with suppress(FileNotFoundError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.name.startswith("."):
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

    def write(self, path: str, content: bytes) -> None:
        with _staged(Path(path), content) as staged:
            staged.replace(path)

    def create(self, path: str, content: bytes) -> bool:
        with _staged(Path(path), content) as staged:
            try:
                os.link(staged, path)
            except FileExistsError:
                return False
        return True

    def make_folder(self, path: str) -> None:
        Path(path).mkdir(parents=True, exist_ok=True)

    def move(self, source: str, target: str) -> None:
        Path(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source, target)

    def link(self, source: str, target: str) -> None:
        os.link(source, target)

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


def files_at(path: str) -> Files:
    if not path.startswith("/"):
        raise SettingsError(f"{path}: only local and mounted paths are supported.")
    return PosixFiles()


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
