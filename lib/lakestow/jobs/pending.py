"""Compares a table's landing files with its ledger: what is new, what grew, and what was rewritten."""

import re
import time
from dataclasses import dataclass, field, replace

from lakestow import limits
from lakestow.errors import BadInputError
from lakestow.files import files_at
from lakestow.landing import content
from lakestow.landing.discovery import PRODUCERS
from lakestow.landing.formats import parquet
from lakestow.landing.formats.choice import LINE_FORMATS, format_of
from lakestow.landing.formats.lines import is_compressed
from lakestow.landing.formats.rows import Piece, unreadable
from lakestow.landing.producers.sink_names import sink_name
from lakestow.landing.source import LandingFile, LandingTable, name_time
from lakestow.state.ledger import FileRecord

_ABANDONED_AFTER = 3600  # seconds after which a growing file's unended last line is taken as whole


@dataclass
class Pending:
    pieces: list[Piece] = field(default_factory=list)
    touched: dict[str, FileRecord] = field(default_factory=dict)  # same content, new modification time
    misread: str | None = None  # why what was stored from a file has turned out wrong
    grown: set[str] = field(default_factory=set)  # load files that begin as they did, and have more
    notes: list[str] = field(default_factory=list)


def may_have_changed(file: LandingFile, record: FileRecord | None) -> bool:
    if record is None or record.end < record.size:
        return True
    return (file.info.size, file.info.modified, bool(file.twin) or record.twin) != (
        record.size,
        record.modified,
        record.twin,
    )


def find_pending(table: LandingTable, records: dict[str, FileRecord], loads_grow: bool = False) -> Pending:
    """`loads_grow` says that a load file with more at its end was stored before it was whole, and is no reload."""
    pending = Pending()
    # A reload writes the first load file again. While that is untouched, the others can only have been finished.
    first = min((file for file in table.source.files if file.is_load), key=lambda file: file.order, default=None)
    loads_grow |= bool(first and not may_have_changed(first, records.get(first.name)) and not table.settings.snapshots)
    has_twins = any(file.twin for file in table.source.files) or any(each.twin for each in records.values())
    for file in sorted(table.source.files, key=lambda file: (not file.is_load, file.order)):
        record = records.get(file.name)
        if not may_have_changed(file, record):
            continue
        if has_twins and not file.twin and not is_settled(file.info.modified, table):
            pending.notes.append(f"{file.name} waits for its .dfm, or for load_settle to pass.")
            continue
        if re.search("[\\ud800-\\udfff]", file.name):
            raise BadInputError(ascii(file.name), "the name is not UTF-8", "Rename it")
        try:
            _compare(table, file, record, pending, loads_grow)
        except OSError as error:
            raise unreadable(file.name, error.strerror) from None
    if repeated := next((name for name in table.source.repeats if name in records), None):
        pending.misread = f"the change folder has appeared, and repeats {repeated}"
    if corrected := next((name for name, record in records.items() if record.corrected), None):
        pending.misread = f"{corrected} was corrected"
    return pending


def is_settled(modified: float, table: LandingTable) -> bool:
    settle = table.settings.load_settle
    return not settle or time.time() - modified >= settle


def record_of(piece: Piece) -> FileRecord:
    file = piece.file
    return FileRecord(
        *(file.info.size, file.info.modified, piece.end, piece.fingerprint, piece.version, piece.written),
        is_load=file.is_load,
        open_line=piece.open_line,
        twin=bool(file.twin),
        landed=file.landed,
        in_repeated_hour=file.in_repeated_hour,
        events=piece.events,
    )


def whole_piece(table: LandingTable, file: LandingFile, version: int) -> Piece:
    """All of a file that can be read now."""
    piece = _unread_piece(table, file, version)
    return replace(piece, fingerprint=content.fingerprint(file.info, piece.end), events=_events_in(table, file))


def _events_in(table: LandingTable, file: LandingFile) -> int | None:
    """Of a file that is named for its first offset, so that the next one's can be foreseen."""
    landing = table.settings.landing
    if landing.producer != "debezium" or not sink_name(file.name):
        return None
    kind = format_of(file.info, landing.format)
    if kind == "parquet":
        return parquet.count_rows(file.info)
    return content.count_lines(file.info) if kind in LINE_FORMATS else None


def _unread_piece(table: LandingTable, file: LandingFile, version: int) -> Piece:
    landing = table.settings.landing
    description = PRODUCERS[landing.producer].describe(file, table.settings)
    written = description.written if file.is_load else description.written or name_time(file.name)
    piece = Piece(file, description, version, 0, file.info.size, "", written or file.info.modified)
    if _can_grow(table, file):
        # Replicate appends to the text files that it writes for Hadoop, which have no .dfm.
        by_default = landing.producer == "replicate" and not file.twin
        grows = by_default if landing.growing_files is None else landing.growing_files
        if content.has_long_line(file.info, _line_end(piece)):
            fault = f"it has a line of more than {limits.LINE_BYTES >> 20} MB, which is past lakestow's limit"
            raise BadInputError(file.name, fault, "If its lines end in another way, set landing.text.record_delimiter")
        end = content.last_line_end(file.info, _line_end(piece))
        if not grows or time.time() - file.info.modified > _ABANDONED_AFTER:
            piece = replace(piece, open_line=end < file.info.size)
        else:
            piece = replace(piece, end=end)
        piece = replace(piece, may_grow=grows, mark=content.mark_size(file.info))
    return piece


def stored_piece(table: LandingTable, file: LandingFile, record: FileRecord) -> Piece | None:
    """The bytes that were stored, if the file still has them."""
    if may_have_changed(file, record) and not _starts_as_stored(table, file, record):
        return None
    piece = _unread_piece(table, file, record.version)
    return replace(piece, end=record.end, written=record.written, open_line=record.open_line)


def changed_as_read(table: LandingTable, piece: Piece) -> bool:
    """Spark compares a file with its listing when it plans a read, and the file may change after that."""
    file = piece.file
    now = files_at(file.info.path).info(file.info.path)
    if now is None or now == file.info:
        return False
    has_an_end = piece.may_grow or not piece.whole  # at which the read stopped
    same_start = _starts_as_stored(table, replace(file, info=now), record_of(piece))
    return not (same_start and (has_an_end or now.size == file.info.size))


def _compare(
    table: LandingTable, file: LandingFile, record: FileRecord | None, pending: Pending, loads_grow: bool
) -> None:
    if record and not record.end and not record.version:  # it was empty, as a file is when its writer has only begun
        record = None
    same_start = bool(record and _starts_as_stored(table, file, record))
    version = 0 if record is None else record.version + (not same_start)
    piece = whole_piece(table, file, version)
    is_grown_load = same_start and file.is_load and record and piece.end > record.end
    if record and is_grown_load and not _is_still_arriving(table, piece, record, loads_grow):
        same_start, piece = False, replace(piece, version=version + 1)
        if piece.description.rows is None:
            pending.grown.add(file.name)
    if piece.end < file.info.size:
        pending.notes.append(f"The last line of {file.name} has no line end yet, and waits for it.")
    if record is None or not same_start:
        if piece.end or not file.info.size:
            pending.pieces.append(piece)
        return
    if file.twin and not record.twin:
        pending.misread = f"the .dfm of {file.name} came after the file was stored"
    elif record.overread:
        pending.misread = f"{file.name} grew while it was read"
    elif piece.end <= record.end:
        pending.touched[file.name] = replace(
            record, size=file.info.size, modified=file.info.modified, landed=record.first_modified, expired=False
        )
    elif record.open_line and not _line_ended_at(piece, record.end):
        pending.misread = f"the last line of {file.name} was stored, and then grew"
    else:
        # The name of a change file may be ahead of its modification time, and so then are the lines that are added.
        added_at = file.info.modified + max(0, piece.written - file.first_modified)
        pending.pieces.append(replace(piece, start=record.end, written=record.written if file.is_load else added_at))


def _is_still_arriving(table: LandingTable, piece: Piece, record: FileRecord, loads_grow: bool) -> bool:
    """A table that is only inserted into is reloaded as its old load with more at the end."""
    if piece.description.rows is not None:  # it was whole when it was stored
        return False
    is_soon_after = piece.file.info.modified - record.modified < table.settings.load_settle
    return loads_grow or piece.may_grow or record.open_line or is_soon_after


def _starts_as_stored(table: LandingTable, file: LandingFile, record: FileRecord) -> bool:
    if not _can_grow(table, file):
        return content.fingerprint(file.info, file.info.size) == record.fingerprint
    return file.info.size >= record.end and content.fingerprint(file.info, record.end) == record.fingerprint


def _can_grow(table: LandingTable, file: LandingFile) -> bool:
    return not is_compressed(file.name) and format_of(file.info, table.settings.landing.format) in LINE_FORMATS


def _line_end(piece: Piece, before: str = "") -> bytes:
    text = piece.description.text
    ending = "\n" if text.record_delimiter == "\r\n" else text.record_delimiter
    return (before + ending).encode("utf-16-le" if text.encoding == "utf-16" else text.encoding)


def _line_ended_at(piece: Piece, offset: int) -> bool:
    endings = (_line_end(piece), _line_end(piece, before="\r"))
    return content.bytes_at(piece.file.info, offset, len(endings[1])).startswith(endings)
