"""What the driver reads of a landing file to tell whether, and how, it has changed."""

import codecs

from lakestow.files import FileInfo, files_at

_GZIP_HEADER = 10
_GZIP_NAMED = 0x08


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
