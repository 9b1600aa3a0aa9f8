"""Which format a file has."""

from collections import defaultdict
from collections.abc import Callable

from lakestow.files import FileInfo, files_at
from lakestow.landing.formats import parquet, text
from lakestow.landing.formats.rows import Piece, Reading, Rows, check_count

FileFormat = Callable[[Reading, list[Piece]], list[Rows]]

FORMATS: dict[str, FileFormat] = {"text": text.read, "parquet": parquet.read}
LINE_FORMATS = {"text"}
_EXTENSIONS = {"csv": "text", "tsv": "text", "txt": "text", "parquet": "parquet"}
_SIGNATURES = {b"PAR1": "parquet"}


def format_of(info: FileInfo, setting: str | None) -> str:
    """By the setting, else by the extension, else by the first bytes: Hive's files have no extension."""
    extensions = info.path.rpartition("/")[2].lower().split(".")[1:]
    if named := setting or next((_EXTENSIONS[e] for e in reversed(extensions) if e in _EXTENSIONS), None):
        return named
    with files_at(info.path).open(info.path) as stream:
        head = stream.read(256)
    return next((name for signature, name in _SIGNATURES.items() if head.startswith(signature)), "text")


def read_rows(reading: Reading, pieces: list[Piece], setting: str | None) -> list[Rows]:
    groups: dict[tuple[bool, str], list[Piece]] = defaultdict(list)
    for piece in pieces:
        name = format_of(piece.file.info, setting)
        if piece.end or name == "text":
            groups[piece.file.is_load, name].append(piece)
        else:
            check_count(piece, 0)
    return [rows for (_, name), members in groups.items() for rows in FORMATS[name](reading, members)]
