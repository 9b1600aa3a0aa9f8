"""Each table's list of erased keys. It lies with the data, apart from the ledger, which only knows that it exists."""

import secrets

from pydantic import Field

from lakestow.config.models import STATE_FOLDER, Project
from lakestow.documents import Document, read_document
from lakestow.errors import LakestowError
from lakestow.files import files_at

_RESTORE = "Restore it from a backup, since without it erased rows would come back"


class ErasedList(Document):
    source: str = ""  # the table that the rows came from
    version: int = 0  # rises with every change
    grew_at: int = 0  # the last version that added keys
    keys: dict[str, str] = Field(default_factory=dict)
    hashes: list[str] = Field(default_factory=list)


class _Secret(Document):
    secret: str


def erased_path(project: Project, table: str) -> str:
    return f"{project.storage.path}/{STATE_FOLDER}/erased/{table}.json"


def read_erased(project: Project, table: str, seen: int = 0) -> ErasedList:
    """`seen` is the version that the table's ledger knows of."""
    path = erased_path(project, table)
    found = read_document(ErasedList, path, _RESTORE) or ErasedList()
    if found.version < seen:
        raise LakestowError(
            f"The list of erased keys, {path}, is {'out of date' if found.version else 'gone'}. {_RESTORE}."
        )
    return found


def check_not_erased_elsewhere(project: Project, table: str, source: str) -> None:
    """For a table with no list. Storing its source under another name must not bring erased rows back."""
    folder = erased_path(project, table).rpartition("/")[0]
    for name in (name.removesuffix(".json") for name in files_at(folder).children(folder) if name.endswith(".json")):
        if (other := read_erased(project, name)).hashes and other.source.lower() == source.lower():
            raise LakestowError(
                f"Keys of {source} were erased from the table {name}. To keep them out of this one too, "
                f"copy {name}.json and {name}.secret in {folder} to {table}.json and {table}.secret."
            )


def erasure_secret(project: Project, table: str, make: bool = False) -> str:
    """In a file of its own, so that a list which is copied or shown gives nothing away."""
    path = erased_path(project, table).removesuffix(".json") + ".secret"
    if make:
        _Secret(secret=secrets.token_hex(32)).save_new(path)
    if not (found := read_document(_Secret, path, _RESTORE)):
        raise LakestowError(f"The secret of the list of erased keys, {path}, is gone. {_RESTORE}.")
    return found.secret
