"""State documents: JSON, written whole and in one step, with a format version."""

import json
from typing import TypeVar

from pydantic import BaseModel

from lakestow.errors import LakestowError
from lakestow.files import files_at, read_bytes

FORMAT = 2


class Document(BaseModel):
    format: int = FORMAT

    def save(self, path: str) -> None:
        files_at(path).write(path, self.model_dump_json().encode())

    def save_new(self, path: str) -> bool:
        return files_at(path).create(path, self.model_dump_json().encode())


class DamagedError(LakestowError):
    """A state document cannot be read."""


D = TypeVar("D", bound=Document)


def read_document(kind: type[D], path: str, remedy: str = "Delete it") -> D | None:
    content = read_bytes(path)
    if content is None:
        return None
    try:
        fields = json.loads(content)
        if fields["format"] > FORMAT:
            raise LakestowError(f"{path} was written by a newer lakestow. Upgrade this one.")
        return kind.model_validate(fields | {"format": FORMAT})  # what it lacks has defaults, and it is saved anew
    except (ValueError, KeyError, TypeError):
        raise DamagedError(f"{path} is damaged. {remedy}.") from None
