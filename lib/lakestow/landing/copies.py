"""The copies of database tables that `land` writes: `<schema>.<table>/<time>-<kind>/`, with a manifest.

A copy is there once its manifest is, which is written last. So no folder is renamed, and S3 will do.
"""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

from pydantic import Field

from lakestow import sql
from lakestow.documents import Document, read_document
from lakestow.files import files_at

MANIFEST = "_copy.json"
COPY_NAME = re.compile(r"\d{8}T\d{12}Z-(full|newer)")
_TIME = "%Y%m%dT%H%M%S%fZ"


class Copy(Document):
    started: float
    full_at: float  # when the last full copy began
    rows: int
    files: dict[str, int]  # with their sizes
    columns: dict[str, str]
    keys: list[str]
    withheld: list[str] = Field(default_factory=list)  # sensitive columns
    as_text: list[str] = Field(default_factory=list)  # columns that have held a value which their type cannot
    incremental_column: str | None = None
    highest: str | None = None  # of that column; every row below it had been copied, or was not yet committed


def is_full(name: str) -> bool:
    """Whether a snapshot holds every row, as all do but a copy of the newer ones."""
    return not (COPY_NAME.fullmatch(name) and name.endswith("newer"))


def table_folder(schema: str, name: str) -> str:
    """What a path or discovery would read in another way is spelled as in a URL."""

    def escaped(part: str) -> str:
        return re.sub(
            r"^_|[^\w $-]",
            lambda match: quote(match[0], safe="") if match[0] not in "_.~" else f"%{ord(match[0]):02X}",
            part,
        )

    return ".".join(escaped(part) for part in (schema, name) if part)


def read_copy(manifest_path: str) -> Copy | None:
    return read_document(Copy, manifest_path, "Delete its folder, and run land --full")


def copies_in(folder: str) -> dict[str, bool]:
    """Their names in order, and whether each is complete."""
    files = files_at(folder)
    return {
        name: files.exists(f"{folder}/{name}/{MANIFEST}")
        for name in files.children(folder)
        if COPY_NAME.fullmatch(name)
    }


def new_copy_name(after: str | None, full: bool) -> str:
    """Copies go by name, so one follows the last even if the clock has gone back."""
    time = datetime.now(UTC).replace(tzinfo=None)
    if after:
        time = max(time, datetime.strptime(after.partition("-")[0], _TIME) + timedelta(microseconds=1))
    return f"{time:{_TIME}}-{'full' if full else 'newer'}"


def remove_copy(folder: str) -> None:
    files_at(folder).delete(f"{folder}/{MANIFEST}")  # first, so that what is left of it is never read
    files_at(folder).delete(folder)


def source_columns(stored: list[str], copied: list[str], rename: dict[str, str]) -> list[str] | None:
    """What a copy calls some stored columns, in SQL; None if it lacks one."""
    renamed = {old.lower(): new.lower() for old, new in rename.items()}
    names = {renamed.get(name.lower(), name.lower()): sql.name(name) for name in copied}
    return [names[name.lower()] for name in stored] if all(name.lower() in names for name in stored) else None
