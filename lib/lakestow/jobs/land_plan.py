"""Finds the source database's tables, and works out what to copy of each."""

import time
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cached_property, partial

from lakestow.config.models import Project, TableSettings
from lakestow.config.patterns import matches
from lakestow.database.columns import Column
from lakestow.database.connection import Connection, Database
from lakestow.database.dialects import Relation
from lakestow.database.failures import explain, retried
from lakestow.database.reading import Selection
from lakestow.database.splits import split_bounds, split_count
from lakestow.database.views import ANY_COLUMN, Views
from lakestow.errors import LakestowError, SettingsError, did_you_mean
from lakestow.jobs.choosing import chosen
from lakestow.jobs.erased import with_erased
from lakestow.jobs.survey import find_tables
from lakestow.landing.copies import MANIFEST, Copy, copies_in, read_copy, table_folder
from lakestow.landing.discovery import Discovery, name_sources
from lakestow.landing.source import LandingTable, SourceTable
from lakestow.state.ledger import Ledger, read_ledger

_GENERATIONS = 8  # of inheritance
_TIME_OVERLAP, _NUMBER_OVERLAP = 3600, 10_000


@dataclass(frozen=True)
class CopyPlan:
    name: str  # that the table is stored under
    folder: str
    selection: Selection
    manifest: Copy  # but for its rows and files
    estimate: int
    full: bool
    notes: list[str]
    table: LandingTable


@dataclass
class LandPlan:
    copies: list[CopyPlan] = field(default_factory=list)  # the largest first
    errors: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def plan_land(project: Project, database: Database, patterns: tuple[str, ...], full: bool) -> LandPlan:
    """On one connection, which is closed before any table is read."""
    with database.reserved(1), closing(_Planner(project, database, full)) as planner:
        try:
            found = retried(planner.find_tables, planner.pause)
        except LakestowError:
            raise
        except Exception as error:
            raise LakestowError(f"{database.source.url}: {explain(error, database.source)}") from None
        plan = LandPlan(notes=found.notes)
        others = [
            name for name in project.tables if project.settings_of(name).landing != project.settings_of("").landing
        ]
        gone = _gone_from_source(project, found)
        for name in chosen([*found.tables, *found.clashes, *others, *gone], patterns):
            try:
                if name in gone:
                    raise LakestowError(
                        f"{gone[name]} is no longer in the source, or this user no longer sees it. What is stored of "
                        f"it stays as it is. Bring it back, or add {name} to exclude_tables to stop following it."
                    )
                if name in found.clashes:
                    raise LakestowError(found.clashes[name])
                if name in found.tables:
                    plan.copies.append(retried(partial(planner.plan, found.tables[name]), planner.pause))
            except Exception as error:
                plan.errors[name] = explain(error, database.source)
    plan.copies = sorted({each.folder: each for each in plan.copies}.values(), key=lambda each: -each.estimate)
    return plan


def _gone_from_source(project: Project, found: Discovery) -> dict[str, str]:
    """The source's names for the tables that were copied before, and are still wanted."""
    return {
        name: table.source.full_name
        for name, table in find_tables(project).tables.items()
        if table.source.copied and name not in found.sources
    }


class _Planner:
    def __init__(self, project: Project, database: Database, full: bool) -> None:
        self._project, self._database, self._dialect, self._full = project, database, database.dialect, full
        self._open: Connection | None = None
        self._relations: dict[tuple[str, str], Relation] = {}
        self._sensitive: dict[tuple[str, str], set[str]] = {}

    @property
    def _connection(self) -> Connection:
        self._open = self._open or self._database.connect()
        return self._open

    def close(self) -> None:
        if self._open:
            self._open.close()
        self._open = None

    def pause(self, seconds: float) -> None:
        self.close()
        time.sleep(seconds)

    def find_tables(self) -> Discovery:
        connection = self._connection
        heirs = self._dialect.heirs(connection)
        parts = {heir.table for heir in heirs if heir.is_partition}
        listed = (relation for schema in self._schemas() for relation in connection.relations(schema))
        self._relations = {(r.schema, r.name): r for r in listed if (r.schema, r.name) not in parts}
        found = name_sources(self._project, [SourceTable(*name) for name in self._relations])
        self._sensitive = defaultdict(set, found.sensitive)
        for heir in heirs * _GENERATIONS:
            self._sensitive[heir.table] |= self._sensitive[heir.parent]
        return found

    def _schemas(self) -> list[str]:
        source, present = self._database.source, self._connection.schemas()
        if not source.schemas:
            own = self._dialect.default_schemas(self._connection)
            if own == [""] and present:
                raise SettingsError("source.url names no database. Add one, or set source.schemas.")
            return own
        found = []
        for name in source.schemas:
            spellings = [name] if name in present else [each for each in present if each.lower() == name.lower()]
            if not spellings:
                raise SettingsError(f"source.schemas: this user sees no schema {name}{did_you_mean(name, present)}")
            found += spellings
        return found

    def plan(self, table: LandingTable) -> CopyPlan:
        place, settings, connection = (table.source.schema, table.source.name), table.settings, self._connection
        relation, folder = self._relations[place], f"{self._project.landing.path}/{table_folder(*place)}"
        last, notes = _last_copy(folder), []
        ledger = read_ledger(self._project.state_path, table.name) or Ledger()
        columns, withheld = self._columns(relation, self._sensitive[place])
        if "VIEW" in relation.kind and any(self._sensitive.values()):
            self._check_view(relation)
        as_text = [column.name for column in columns if last and column.name in last.as_text]
        keys = connection.keys(relation)
        if set(keys) & set(withheld):
            keys, notes = [], ["Its primary key is sensitive, so it is copied as a table with no keys."]
        manifest = Copy(
            started=time.time(),
            full_at=time.time(),
            rows=0,
            files={},
            columns={},
            keys=keys,
            withheld=withheld,
            as_text=as_text,
        )
        by_name = {column.name.lower(): column for column in columns}
        by_name |= {new.lower(): by_name[old.lower()] for old, new in settings.rename.items() if old.lower() in by_name}
        keys = keys if settings.keys is None else settings.keys
        numbers = [column for key in keys if (column := by_name.get(key.lower())) and column.is_number]
        columns = [column.landed_as_text() if column.name in as_text else column for column in columns]
        manifest.columns = {column.name: column.type for column in columns}

        selection, full = Selection(relation, columns), True
        if settings.incremental_column:
            column = _incremental_column(table, by_name, keys)
            manifest.incremental_column, manifest.highest = column.name, self._highest(relation, column)
            is_recent = last and time.time() - last.full_at < settings.full_every
            if last and last.highest and is_recent and not self._full and _continues(manifest, last):
                manifest.full_at = last.full_at
                since = self._since(column, last.highest, settings)
                newer = f"{column.quoted} >= {since} OR {column.quoted} IS NULL"
                selection, full = replace(selection, where=newer), False
        # Sizing a view may cost as much as reading it.
        estimate = (
            self._dialect.estimate(connection, relation, selection.where) if numbers or relation.kind != "VIEW" else 0
        )
        for key in (column.quoted for column in numbers):  # the first may be the same in most rows, as a tenant is
            if 2 * (len(selection.bounds) + 1) <= split_count(self._database, estimate):
                bounds = split_bounds(self._database, connection, relation, key, selection.where, estimate)
                selection = (
                    replace(selection, split_on=key, bounds=bounds)
                    if len(bounds) > len(selection.bounds)
                    else selection
                )
        return CopyPlan(
            table.name, folder, selection, manifest, estimate, full, notes, with_erased(self._project, table, ledger)
        )

    def _check_view(self, view: Relation) -> None:
        leaks = self._views.leaks((view.schema, view.name))
        allow = f"If it holds nothing sensitive, add {view.name} to source.allowed_views"
        if ANY_COLUMN in leaks:
            raise LakestowError(
                f"The view {view.full_name} was not copied, since it may hold a sensitive column's values. Its "
                "definition does not show where, or is hidden from this user (MySQL needs SHOW VIEW). "
                f"{allow}. Otherwise add it to exclude_tables."
            )
        if leaks:
            named = ", ".join(f"{view.name}.{name}" for name in sorted(leaks))
            raise LakestowError(
                f"The view {view.full_name} was not copied, since it selects a sensitive column. To copy the rest of "
                f"it, add {named} to sensitive_columns. {allow}."
            )

    @cached_property
    def _views(self) -> Views:
        try:
            listed = self._connection.rows(self._dialect.views, 3)
        except Exception:
            if self._dialect.parsed_as:
                raise
            listed = []  # this database keeps its views' definitions elsewhere, so each counts as hidden
        allowed = self._database.source.allowed_views
        return Views(
            {(schema or "", str(name)): text or "" for schema, name, text in listed},
            self._dialect.parsed_as,
            dict(self._sensitive),
            lambda name: self._connection.column_names(Relation(*name, "VIEW", self._connection.quoted(*name))),
            lambda name: matches(allowed, [name[1], ".".join(name)]),
        )

    def _columns(self, relation: Relation, sensitive: set[str]) -> tuple[list[Column], list[str]]:
        """Those to select, and the names of the sensitive ones."""
        names = self._connection.column_names(relation)
        lowered = [name.lower() for name in names]
        for name in sorted(sensitive.difference(lowered)):
            raise LakestowError(
                f"sensitive_columns names {name}, which {relation.full_name} does not have"
                f"{did_you_mean(name, lowered)} Nothing was copied, since a typo or a rename would leak the column."
            )
        wanted = [name for name in names if name.lower() not in sensitive]
        if not names:  # the database says why
            self._connection.value(f"SELECT 1 FROM {relation.quoted} WHERE 1 = 0")
        if not wanted or len(set(lowered)) < len(names):
            fault = "two columns whose names differ only in case" if wanted else "no column that may be copied"
            raise LakestowError(f"{relation.full_name} has {fault}. Copy a view of it, or add it to exclude_tables.")
        described = self._connection.describe(relation, wanted)
        return list(map(self._dialect.column, described)), [name for name in names if name not in wanted]

    def _highest(self, relation: Relation, column: Column) -> str | None:
        """Asked before the rows are read. One row dated far ahead must not hide all that come before that date."""
        now = self._dialect.time_literal(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}")
        where = "" if column.is_number else f" WHERE {column.quoted} <= {now}"
        highest = column.selected.replace(column.quoted, f"max({column.quoted})")
        text = self._connection.value(f"SELECT {highest} FROM {self._dialect.rows_of(relation)}{where}") or ""
        with suppress(ValueError, ArithmeticError):  # no rows, or only zero dates: the next copy is a full one
            return str(int(Decimal(text)) if column.is_number else datetime.fromisoformat(text[:19]))
        return None

    def _since(self, column: Column, highest: str, settings: TableSettings) -> str:
        overlap = settings.incremental_overlap
        if overlap is not None and isinstance(overlap, int) != column.is_number and overlap:
            unit = "a number" if column.is_number else "a duration, such as 1h,"
            raise LakestowError(f"incremental_overlap must be {unit} for {column.name}, which is a {column.type}.")
        if column.is_number:
            return str(int(highest) - int(_NUMBER_OVERLAP if overlap is None else overlap))
        latest, before = (
            datetime.fromisoformat(highest),
            timedelta(seconds=_TIME_OVERLAP if overlap is None else overlap),
        )
        since = latest - min(before, latest - datetime.min)
        return self._dialect.time_literal(since.isoformat(" ", "seconds"))


def _last_copy(folder: str) -> Copy | None:
    complete = [name for name, is_complete in copies_in(folder).items() if is_complete]
    has_full = any(name.endswith("full") for name in complete)
    copy = read_copy(f"{folder}/{complete[-1]}/{MANIFEST}") if complete else None
    return copy and (copy if has_full else copy.model_copy(update={"highest": None}))


def _continues(new: Copy, last: Copy) -> bool:
    """After a change of shape, the rows that were not touched have changed too."""
    same = {"columns", "keys", "withheld", "incremental_column"}
    went_back = not new.highest or _as_value(new.highest) < _as_value(last.highest or "")
    return new.model_dump(include=same) == last.model_dump(include=same) and not went_back


def _as_value(highest: str) -> tuple[int, str]:
    return (0, highest) if ":" in highest else (int(highest), "")


def _incremental_column(table: LandingTable, by_name: dict[str, Column], keys: list[str]) -> Column:
    setting, name = table.setting("incremental_column"), str(table.settings.incremental_column)
    if not (column := by_name.get(name.lower())):
        raise LakestowError(f"{setting}: no column {name} is copied{did_you_mean(name, by_name)}")
    if not column.is_number and column.type not in ("date", "timestamp"):
        raise LakestowError(f"{setting}: {name} must be a time, a date or a number, and is a {column.type}.")
    if not keys:
        raise LakestowError(f"{setting} needs keys, or the overlap would double rows. Set {table.setting('keys')}.")
    return column
