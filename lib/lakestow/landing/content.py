"""What the driver reads of a landing file to tell whether, and how, it has changed."""

import bz2
import codecs
import gzip
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

from lakestow import limits
from lakestow.errors import BadInputError
from lakestow.files import FileInfo, files_at
from lakestow.landing.formats.lines import first_bytes, is_compressed

_STEP = 1 << 20
_GZIP_HEADER = 10
_GZIP_NAMED = 0x08
_UNPACKERS: dict[str, Callable[[BinaryIO], Any]] = {"gz": gzip.open, "bz2": bz2.open}


def fingerprint(info: FileInfo, end: int) -> str:
    """A digest of a file's first bytes. A gzip header is left out: it holds when the file was packed."""
    start = 0
    if info.path.endswith(".gz"):
        head = bytes_at(info, 0, 1024)
        named = len(head) > _GZIP_HEADER and head[3] & _GZIP_NAMED
        start = min(end, head.find(b"\0", _GZIP_HEADER) + 1 if named else _GZIP_HEADER)
    return files_at(info.path).digest(info.path, start, end)[:32]


def bytes_at(info: FileInfo, start: int, count: int) -> bytes:
    with files_at(info.path).open(info.path) as stream:
        stream.seek(start)
        return stream.read(count)


def both_ends(name: str, info: FileInfo) -> bytes:
    """The start and the end of a file, where every format has its fields' names."""
    with suppress(BadInputError):  # the run that stores the file reports that
        return first_bytes(name, info) + bytes_at(info, max(0, info.size - _STEP), _STEP)
    return b""


def count_lines(info: FileInfo) -> int | None:
    """None where that would take Spark, and for a damaged file."""
    unpack = _UNPACKERS.get(info.path.rpartition(".")[2])
    if is_compressed(info.path) and not unpack:
        return None
    with suppress(OSError, EOFError, zlib.error), files_at(info.path).open(info.path) as raw:
        stream, lines, last = unpack(raw) if unpack else raw, 0, b"\n"
        while chunk := stream.read(_STEP):
            lines, last = lines + chunk.count(b"\n"), chunk
        return lines if last.endswith(b"\n") else lines + 1
    return None


def mark_size(info: FileInfo) -> int:
    return len(codecs.BOM_UTF8) if bytes_at(info, 0, len(codecs.BOM_UTF8)) == codecs.BOM_UTF8 else 0


def last_line_end(info: FileInfo, ending: bytes) -> int:
    """Where the last whole line ends."""
    span = 4096
    while True:
        start = max(0, info.size - span)
        found = bytes_at(info, start, info.size - start).rfind(ending)
        if found >= 0 or start == 0:
            return start + found + len(ending) if found >= 0 else 0
        span *= 16


def has_long_line(info: FileInfo, ending: bytes) -> bool:
    """Looks back from each place at which the line that it last found would pass the limit, so it reads little."""
    start = 0
    while info.size - start > limits.LINE_BYTES:
        end = start + limits.LINE_BYTES + len(ending)
        for back in range(end, start, -_STEP):
            begins = max(start, back - _STEP - len(ending))
            if (found := max(map(bytes_at(info, begins, back - begins).rfind, (ending, b"\r")))) >= 0:
                start = begins + found + 1
                break
        else:
            return True
    return False
