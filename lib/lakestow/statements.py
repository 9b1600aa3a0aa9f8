"""Marks the statements that change something, so that a failure can name its own and a hang can be noticed."""

from __future__ import annotations

import textwrap
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import Row, SparkSession

_SHOWN_LENGTH = 4000
_here = threading.local()


@dataclass
class Activity:
    """One thread's."""

    since: float = field(default_factory=time.monotonic)  # when it last got on
    failed: str | None = None  # its last statement, if that failed


def activity() -> Activity:
    return _here.activity if hasattr(_here, "activity") else new_activity()


def new_activity() -> Activity:
    _here.activity = fresh = Activity()
    return fresh


@contextmanager
def statement(text: str) -> Iterator[None]:
    mine = activity()
    mine.since = time.monotonic()
    try:
        yield
    except Exception:
        mine.failed = textwrap.dedent(text).strip()[:_SHOWN_LENGTH]
        raise
    finally:
        mine.since = time.monotonic()


def execute(spark: SparkSession, text: str) -> list[Row]:
    with statement(text):
        return spark.sql(text).collect()
