"""Files of lines, plain or compressed: a look at their first bytes, and their lines in Spark."""

from __future__ import annotations

import bz2
import codecs
import gzip
import zlib
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.errors import BadInputError
from lakestow.files import files_at
from lakestow.landing.formats.rows import FILE_FACTS, NAME, ROW, Piece, Reading, load, unreadable
from lakestow.landing.problems import Problem

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

LINE = "stow_line"
IN_FILE_ORDER = f"PARTITION BY {NAME} ORDER BY stow_block, stow_index"
_HEAD_BYTES = 1 << 18
_COMPRESSED = (".gz", ".bz2", ".snappy", ".deflate")
_SET_ENCODING = "Set landing.text.encoding to the file's encoding, such as cp1252 or utf-16"


def is_compressed(name: str) -> bool:
    return name.lower().endswith(_COMPRESSED)


def first_bytes(piece: Piece, reading: Reading) -> bytes:
    """The start of a file, decompressed."""
    path = piece.file.info.path
    suffix = "." + path.rpartition(".")[2]
    if is_compressed(path) and suffix not in _COMPRESSED:
        remedy = f"Rename it to end in {suffix.lower()}, the only spelling that Spark decompresses"
        raise BadInputError(piece.file.name, f"the name ends in {suffix}", remedy)
    if suffix in (".snappy", ".deflate"):  # Hadoop frames these in its own way
        reader = reading.spark.read.format("text").option("lineSep", "\n")
        lines = load(reader, [piece], "CAST(value AS binary) AS line").select("line").take(20)
        return b"".join(bytes(line[0]) + b"\n" for line in lines)
    try:
        with files_at(path).open(path) as raw:
            if suffix not in _COMPRESSED:
                return raw.read(min(_HEAD_BYTES, piece.end))
            return (gzip.open(raw) if suffix == ".gz" else bz2.open(raw)).read(_HEAD_BYTES)
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(piece.file.name, error) from None


def first_text(piece: Piece, reading: Reading) -> tuple[str, str]:
    """The start of a file as text, and its encoding with the byte order settled."""
    head, encoding = first_bytes(piece, reading), piece.description.text.encoding
    if head.startswith((b"\x1f\x8b", b"BZh9", b"PK\x03\x04")):
        remedy = "Give a gzip file the extension .gz and a bzip2 file .bz2; unpack a zip file or a workbook"
        raise BadInputError(piece.file.name, "the file is compressed, not text", remedy)
    if encoding == "utf-16":
        encoding = "utf-16-be" if head.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
    elif not encoding.startswith("utf-16") and head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInputError(piece.file.name, f"the file is UTF-16, not {encoding}", _SET_ENCODING)
    return head.decode(encoding, errors="replace").removeprefix("\ufeff"), encoding


def read_lines(reading: Reading, pieces: list[Piece], ending: str, encoding: str) -> tuple[DataFrame, Problem]:
    """Each line as text. An exact read also gives its number and offset, and stops at the piece's end."""
    charset = encoding.replace("-le", "le").replace("-be", "be")
    reader = reading.spark.read.format("text").options(lineSep=ending, encoding=charset)
    place = ["_metadata.file_block_start AS stow_block", "monotonically_increasing_id() AS stow_index"]
    frame = load(reader, pieces, "CAST(value AS binary) AS stow_bytes", *(place if reading.exact else []))
    frame = frame.selectExpr("*", f"decode(stow_bytes, {sql.literal(charset)}) AS stow_text")

    # A byte that the encoding does not have is decoded as U+FFFD, which is not encoded back to that byte.
    replaced = f"contains(stow_text, '\ufffd') AND encode(stow_text, {sql.literal(charset)}) != stow_bytes"
    line = (
        "stow_text"
        if encoding == "utf-8"
        else "IF(startswith(stow_text, '\ufeff'), substring(stow_text, 2), stow_text)"
    )
    columns = [
        *FILE_FACTS,
        f"{line} AS {LINE}",
        f"{replaced} AS stow_garbled",
        "length(stow_bytes) AS stow_length",
    ]
    garbled = Problem(
        "stow_garbled", sql.literal(f"the row is not {encoding} text"), f"Correct the file. {_SET_ENCODING}"
    )
    if not reading.exact:
        return frame.selectExpr(*columns, f"CAST(NULL AS bigint) AS {ROW}"), garbled

    size = f"stow_length + {len(ending.encode(encoding))}"
    before = f"coalesce(sum({size}) OVER ({IN_FILE_ORDER} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0)"
    numbered = frame.selectExpr(*columns, "stow_block", "stow_index").selectExpr(
        "*", f"row_number() OVER ({IN_FILE_ORDER}) AS {ROW}", f"{before} AS stow_offset"
    )
    return numbered.where("stow_end IS NULL OR stow_offset < stow_end"), garbled
