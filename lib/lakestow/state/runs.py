"""Results of runs: what the commands print, and what `status` remembers."""

import secrets
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, get_args

from pydantic import BaseModel, Field

from lakestow.documents import DamagedError, Document, read_document
from lakestow.files import files_at

State = Literal["Queued", "Loading", "Completed", "Error", "Canceled"]
STATES: tuple[State, ...] = get_args(State)
Stage = Literal["land", "store"]


def now() -> datetime:
    return datetime.now(UTC)


def new_run_id() -> str:
    """Ids sort as their runs began."""
    return f"{now():%Y%m%dT%H%M%S-%f}"[:-3] + secrets.token_hex(2)


class Compaction(BaseModel):
    """The first four are of the files that were rewritten, and of those that they became."""

    files_before: int = 0
    bytes_before: int = 0
    files_after: int = 0
    bytes_after: int = 0
    log_files: int = 0  # how many fewer the change log and the quarantine have
    trimmed_changes: int = 0
    expired_rows: int = 0
    deleted_files: int = 0
    landing_files: int = 0  # archived or deleted

    def __bool__(self) -> bool:
        return any(self.model_dump().values())

    def __str__(self) -> str:
        parts = {
            f"{self.files_before:,} files compacted into {self.files_after:,}": self.files_before,
            f"{self.log_files:,} fewer files in the change log": self.log_files,
            f"{self.trimmed_changes:,} changes trimmed from the log": self.trimmed_changes,
            f"{self.expired_rows:,} rows past retention removed": self.expired_rows,
            f"{self.deleted_files:,} replaced files deleted": self.deleted_files,
            f"{self.landing_files:,} landing files retired": self.landing_files,
        }
        return ", ".join(text for text, count in parts.items() if count)

    def __add__(self, other: "Compaction") -> "Compaction":
        return Compaction(**{name: count + getattr(other, name) for name, count in self})


class Gaps(BaseModel, frozen=True):
    """Signs that changes never reached the landing zone, counted since the table was last loaded."""

    offset_gaps: int = 0  # places where a sink's file does not begin at the offset after the one before it
    missing_values: int = 0  # changes that left out a value that no earlier change had
    unseen_updates: int = 0  # updates of keys that had no row

    def __str__(self) -> str:
        parts = {
            "gaps in the sink's offsets": self.offset_gaps,
            "rows stored with NULL for a value that never came": self.missing_values,
            "updates of keys never seen before": self.unseen_updates,
        }
        return "; ".join(f"{text}: {count:,}" for text, count in parts.items() if count)


class TableResult(BaseModel):
    name: str
    state: State = "Completed"
    doing: str | None = None
    started: datetime | None = None  # these two stay None if it had nothing to do
    ended: datetime | None = None
    landed: int | None = None  # rows copied from the source database
    connections: int = 0  # that the copy was allowed
    files: int = 0
    loaded: int = 0
    upserted: int = 0
    deleted: int = 0
    trimmed_times: int = 0  # values whose digits past the microsecond were dropped
    quarantined: int = 0
    quarantined_in_all: int = 0
    waiting: int = 0  # changes that are logged, and whose apply is deferred
    gaps: Gaps = Gaps()
    compaction: Compaction = Field(default_factory=Compaction)
    stalled: bool = Field(False, exclude=True)  # it has work that only time can make ready
    seconds: float = 0
    error: str | None = None
    statement: str | None = None  # that failed
    notes: list[str] = Field(default_factory=list)

    @property
    def changed_rows(self) -> int:
        return self.loaded + self.upserted + self.deleted

    @property
    def summary(self) -> str:
        counts = {"copied": self.landed, "files": self.files, "loaded": self.loaded}
        counts |= {"inserted or updated": self.upserted, "deleted": self.deleted}
        counts |= {"set aside": self.quarantined, "waiting": self.waiting}
        parts = [f"{name} {count:,}" for name, count in counts.items() if count] + [str(self.compaction)]
        return f"{', '.join(filter(None, parts)) or 'no rows'} ({self.seconds:.1f} s)"

    def after(self, earlier: "TableResult") -> "TableResult":
        """This result, with the counts of an earlier one added."""
        counts = ("files", "loaded", "upserted", "deleted", "trimmed_times", "quarantined", "seconds")
        sums = {name: round(getattr(self, name) + getattr(earlier, name), 2) for name in counts}
        landed = [each.landed for each in (self, earlier) if each.landed is not None]
        sums |= {"landed": sum(landed) if landed else None, "connections": self.connections or earlier.connections}
        sums["started"] = earlier.started or self.started
        sums["ended"] = None if self.state == "Loading" else self.ended or earlier.ended
        return self.model_copy(update=sums | {"compaction": self.compaction + earlier.compaction})

    def after_landing(self, landing: "TableResult") -> "TableResult":
        failed = landing.model_dump(include={"state", "error", "statement"}) if landing.error else {}
        return self.after(landing).model_copy(update={"notes": landing.notes + self.notes, **failed})

    def count_puts(self, rows: int, load_rows: int, trimmed: int) -> None:
        """Counts rows that were put from the log, where load rows and changes are mixed."""
        self.loaded += min(load_rows, rows)
        self.upserted += rows - min(load_rows, rows)
        self.trimmed_times += trimmed


class RunResult(Document):
    run: str
    project: str
    command: str = "compact"
    state: Literal["Running", "Completed", "Error", "Canceled", "Dead"] = "Running"
    error: str | None = None  # that stopped the run as a whole
    started: datetime
    seconds: float = 0
    tables: list[TableResult] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    log: str | None = None
    interrupted: bool = Field(False, exclude=True)  # by Ctrl-C

    @property
    def ok(self) -> bool:
        return not self.error and all(table.state == "Completed" for table in self.tables)


class LastResult(Document):
    """A table's part in the last run that had work for it."""

    run: str
    at: datetime
    command: str = "store"
    result: TableResult


def record_table(
    state_path: str, run: str, result: TableResult, stage: Stage = "store", command: str = "store"
) -> None:
    LastResult(run=run, at=now(), command=command, result=result).save(
        f"{state_path}/status/{result.name}.{stage}.json"
    )


def last_result(state_path: str, table: str, stage: Stage = "store") -> LastResult | None:
    with suppress(DamagedError):
        return read_document(LastResult, f"{state_path}/status/{table}.{stage}.json")
    return None


def tables_with_results(state_path: str, stage: Stage) -> list[str]:
    names = files_at(state_path).children(f"{state_path}/status")
    return [name.removesuffix(f".{stage}.json") for name in names if name.endswith(f".{stage}.json")]


def forget_result(state_path: str, table: str, stage: Stage) -> None:
    files_at(state_path).delete(f"{state_path}/status/{table}.{stage}.json")
