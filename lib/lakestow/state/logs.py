"""A run's log: `logs/<run>/000001.jsonl` and on. Object stores take no appends, so each part is written whole."""

import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ValidationError

from lakestow.files import files_at, read_bytes
from lakestow.state.runs import now

SPARK_LOG = "spark.log"
_LINES_IN_A_PART = 500
Level = Literal["info", "note", "error"]


class Line(BaseModel):
    at: datetime
    table: str | None
    level: Level
    text: str
    details: str | None = None


def log_folder(state_path: str, run: str) -> str:
    return f"{state_path}/logs/{run}"


class RunLog:
    def __init__(self, state_path: str, run: str) -> None:
        self.folder = log_folder(state_path, run)
        self.is_empty = True
        self._lines: list[str] = []
        self._part, self._saved, self._lock = 1, 0, threading.Lock()

    @property
    def is_saved(self) -> bool:
        return len(self._lines) == self._saved

    def add(self, table: str | None, text: str, level: Level = "info", details: str | None = None) -> None:
        printable = text.encode(errors="backslashreplace").decode()  # a file's name need not be UTF-8
        with self._lock:
            self._lines.append(
                Line(at=now(), table=table, level=level, text=printable, details=details).model_dump_json()
            )
            self.is_empty = False

    def save(self) -> None:
        with self._lock:
            lines = list(self._lines)
        if len(lines) > self._saved:
            files_at(self.folder).write(f"{self.folder}/{self._part:06d}.jsonl", "\n".join(lines).encode())
            self._saved = len(lines)
        if self._saved >= _LINES_IN_A_PART:
            with self._lock:
                self._lines, self._part, self._saved = self._lines[self._saved :], self._part + 1, 0


class LogReader:
    def __init__(self, state_path: str, run: str) -> None:
        self._folder, self._part, self._seen = log_folder(state_path, run), "", 0

    def new_lines(self) -> Iterator[Line]:
        """Those since the last call."""
        for part in files_at(self._folder).children(self._folder):
            if part.endswith(".jsonl") and part >= self._part:
                lines = (read_bytes(f"{self._folder}/{part}") or b"").splitlines()
                for line in lines[self._seen if part == self._part else 0 :]:
                    with suppress(ValidationError):
                        yield Line.model_validate_json(line)
                self._part, self._seen = part, len(lines)
