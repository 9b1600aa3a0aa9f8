"""Which format a file has."""

import re
from collections import defaultdict
from collections.abc import Callable

from lakestow.config.models import TableLanding
from lakestow.files import FileInfo, files_at
from lakestow.landing.formats import hive, json, parquet, text, typed
from lakestow.landing.formats.rows import Piece, Reading, Rows, check_count

FileFormat = Callable[[Reading, list[Piece], TableLanding], list[Rows]]

FORMATS: dict[str, FileFormat] = {
    "text": lambda reading, pieces, _: text.read(reading, pieces),
    "json": lambda reading, pieces, _: json.read(reading, pieces),
    "parquet": lambda reading, pieces, _: parquet.read(reading, pieces),
    "orc": lambda reading, pieces, _: typed.read_orc(reading, pieces),
    "avro": lambda reading, pieces, _: typed.read_avro(reading, pieces),
    "sequencefile": lambda reading, pieces, _: hive.read_sequence_files(reading, pieces),
    "rcfile": hive.read_rcfiles,
}
LINE_FORMATS = {"text", "json"}
_EXTENSIONS = {"csv": "text", "tsv": "text", "json": "json", "jsonl": "json", "ndjson": "json"} | {
    name: name for name in ("parquet", "orc", "avro")
}
_SIGNATURES = {
    rb"PAR1": "parquet",
    rb"ORC[^\w ,]": "orc",
    rb"Obj\x01": "avro",
    rb"RCF\x01|SEQ\x06.[\w.]+RCFile\$": "rcfile",
    rb"SEQ\x06": "sequencefile",
    rb'\s*\{\s*"': "json",
}


def format_of(info: FileInfo, setting: str | None) -> str:
    """By the setting, else by the extension, else by the first bytes: Hive's files have no extension."""
    extensions = info.path.rpartition("/")[2].lower().split(".")[1:]
    if named := setting or next((_EXTENSIONS[e] for e in reversed(extensions) if e in _EXTENSIONS), None):
        return named
    with files_at(info.path).open(info.path) as stream:
        head = stream.read(256)
    return next((name for signature, name in _SIGNATURES.items() if re.match(signature, head, re.S)), "text")


def read_rows(reading: Reading, pieces: list[Piece], landing: TableLanding) -> list[Rows]:
    groups: dict[tuple[bool, str], list[Piece]] = defaultdict(list)
    for piece in pieces:
        name = format_of(piece.file.info, landing.format)
        if piece.end or name == "text":
            groups[piece.file.is_load, name].append(piece)
        else:
            check_count(piece, 0)
    return [rows for (_, name), members in groups.items() for rows in FORMATS[name](reading, members, landing)]
