"""Finds the tables in a landing zone, and matches them with the project's names and settings."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from lakestow import limits
from lakestow.changes.ddl import DdlEvent
from lakestow.config.models import (
    CONTROL_NAMES,
    LIVE_SUFFIX,
    QUARANTINE_SUFFIX,
    SUFFIXES,
    Project,
    TableLanding,
    TableSettings,
)
from lakestow.config.patterns import matches
from lakestow.errors import SettingsError, did_you_mean
from lakestow.files import files_at
from lakestow.landing.producers.base import Producer
from lakestow.landing.producers.ddl import DDL_TABLE, follow, history_table
from lakestow.landing.producers.debezium import Debezium
from lakestow.landing.producers.dms import Dms
from lakestow.landing.producers.files import PlainFiles
from lakestow.landing.producers.replicate import Replicate
from lakestow.landing.source import LandingTable, SourceTable

PRODUCERS: dict[str, Producer] = {"replicate": Replicate(), "dms": Dms(), "debezium": Debezium(), "files": PlainFiles()}


@dataclass
class Discovery:
    tables: dict[str, LandingTable] = field(default_factory=dict)
    clashes: dict[str, str] = field(default_factory=dict)  # why a name cannot be given to one table
    ddl_histories: list[LandingTable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sensitive: dict[tuple[str, str], set[str]] = field(default_factory=dict)  # by each source's schema and name
    sources: dict[str, list[SourceTable]] = field(default_factory=dict)  # all, whether they are wanted or not


def discover(project: Project, stored: dict[str, str], history: Sequence[DdlEvent] = ()) -> Discovery:
    """`stored` gives the source of each table that is already stored, whose files may be gone."""
    if not project.source and not files_at(project.landing.path).exists(project.landing.path):
        raise SettingsError(f"landing.path: {project.landing.path} does not exist.")
    found = Discovery()
    candidates = _candidates(project, stored, history, found)
    for name, full_name in stored.items():
        schema, _, table = full_name.rpartition(".")
        candidates.setdefault(name, [SourceTable(schema, table, copied=_is_landed(project, name))])
    # With a source, `land` checks sensitive_columns against all the tables there are, landed or not.
    _take_wanted(project, candidates, found, "" if project.source else "the landing zone")
    for name in project.tables.keys() - candidates.keys():
        found.notes.append(f"tables.{name} has no files in the landing zone{did_you_mean(name, candidates)}")
    if not candidates:
        fault = f"holds no tables as the {project.landing.producer} producer lays them out"
        found.notes.append(f"{project.landing.path} {'is empty; land fills it' if project.source else fault}.")
    return found


def name_sources(project: Project, sources: list[SourceTable]) -> Discovery:
    """Names a database's tables as `discover` will once they have landed."""
    found, shared = Discovery(), project.settings_of("").landing
    candidates: dict[str, list[SourceTable]] = defaultdict(list)
    claimed: set[str] = set()
    for name in project.tables:
        settings = project.settings_of(name)
        if settings.landing.path != shared.path:
            candidates[name] = []
        elif settings.source_table and (named := _named(name, settings, sources)):
            candidates[name] = named
            claimed.update(source.full_name for source in named)
    for source in sources:
        if source.full_name not in claimed:
            candidates[stored_name(source)].append(source)
    _take_wanted(project, candidates, found, "the source")
    for name in project.tables.keys() - candidates.keys():
        found.notes.append(f"tables.{name} is not in the source{did_you_mean(name, candidates)}")
    if not sources:
        found.notes.append("The source has no tables that this user can see.")
    return found


def _is_landed(project: Project, name: str) -> bool:
    return bool(project.source) and project.settings_of(name).landing.path == project.landing.path


def _take_wanted(project: Project, candidates: dict[str, list[SourceTable]], found: Discovery, place: str) -> None:
    count = (
        sum(any(_is_wanted(project, name, each) for each in sources) for name, sources in candidates.items())
        if len(candidates) > limits.TABLES
        else 0
    )
    if count > limits.TABLES:
        raise SettingsError(
            f"There are {count:,} tables, past the limit of {limits.TABLES:,}. Choose fewer with include_tables."
        )
    sensitive, found.sources = _sensitive(project, candidates, place), candidates
    for name, sources in sorted(candidates.items()):
        for source in sources:
            found.sensitive.setdefault((source.schema, source.name), set()).update(sensitive[name])
        wanted = [source for source in sources if _is_wanted(project, name, source)]
        if len(wanted) > 1:
            listed = " and ".join(sorted(source.full_name for source in wanted))
            found.clashes[name] = (
                f"{listed} would both be stored as {name}. Give each a name under tables, with source_table, "
                "or leave one out with exclude_tables."
            )
        elif wanted and project.control_tables and name in CONTROL_NAMES:
            found.clashes[name] = f"{name} is a control table's name. Give the table another, with source_table."
        elif wanted:
            settings = project.settings_of(name)
            settings = settings.model_copy(update={"snapshots": True}) if wanted[0].copied else settings
            found.tables[name] = LandingTable(name, wanted[0], settings, frozenset(sensitive[name]))
    _refuse_shared_names(found)
    if candidates and not found.tables and not found.clashes:
        found.notes.append("include_tables and exclude_tables leave no table.")


def _named(name: str, settings: TableSettings, sources: list[SourceTable]) -> list[SourceTable]:
    """The sources that an entry under `tables` means. Case is ignored, unless that alone tells them apart."""
    if not settings.source_table:
        return [source for source in sources if stored_name(source) == name]
    spelled = settings.source_table.replace("/", ".")
    exact = [source for source in sources if settings.source_table in (source.full_name, source.name)]
    alike = [source for source in sources if spelled.lower() in (source.full_name.lower(), source.name.lower())]
    return exact if len({source.full_name.lower() for source in alike}) <= 1 and exact else alike


def _refuse_shared_names(found: Discovery) -> None:
    for name, table in list(found.tables.items()):
        if shared := next((suffix for suffix in _suffixes(table.settings) if name + suffix in found.tables), None):
            for each in (name, name + shared):
                found.clashes[each] = (
                    f"The {shared[1:].replace('live', 'live view')} of {name} and the source table {name}{shared} "
                    "would share a name. Give one of the tables another, with source_table."
                )
        elif table.source.holds_tables:
            found.clashes[name] = (
                f"{table.source.holds_tables} looks like a table. Set landing.path to a folder further down."
            )
        elif table.source.name_reused and not table.settings.source_table:
            found.clashes[name] = (
                f"The source renamed {table.source.full_name} and gave its name to another table. "
                f"Reload it from the source, set {table.setting('source_table')}, and run store --reload-from TIME."
            )
    for name in found.clashes:
        found.tables.pop(name, None)


def _suffixes(settings: TableSettings) -> list[str]:
    """Of the other tables and views that a table has."""
    suffixes = [SUFFIXES[kind] for kind in settings.keep if kind != "current"]
    return (
        suffixes
        + [QUARANTINE_SUFFIX] * (settings.on_bad_rows == "quarantine")
        + [LIVE_SUFFIX] * bool(settings.apply_when)
    )


def stored_name(source: SourceTable) -> str:
    return re.sub(r"\W", "_", source.name.lower()).lstrip("_") or "table"


def _candidates(
    project: Project, stored: dict[str, str], history: Sequence[DdlEvent], found: Discovery
) -> dict[str, list[SourceTable]]:
    listings: dict[tuple[str, ...], list[SourceTable]] = {}

    def listing(landing: TableLanding) -> list[SourceTable]:
        key = (landing.path, landing.producer, landing.change_suffix)
        if key not in listings:
            sources = PRODUCERS[landing.producer].discover(landing)
            if landing.producer == "replicate":
                settle = project.defaults.load_settle
                found.ddl_histories += [
                    history_table(s, landing, settle) for s in sources if s.name.lower() == DDL_TABLE
                ]
                sources = follow([s for s in sources if s.name.lower() != DDL_TABLE], stored.values(), history)
            listings[key] = sources
        return listings[key]

    shared = project.settings_of("").landing
    candidates: dict[str, list[SourceTable]] = defaultdict(list)
    claimed: set[str] = set()
    for name in project.tables:
        settings = project.settings_of(name)
        spelled, sources = settings.source_table, _named(name, settings, listing(settings.landing))
        if settings.landing.path != shared.path and (
            not sources or (settings.landing.producer == "files" and not spelled)
        ):
            sources = [own] if (own := PRODUCERS[settings.landing.producer].table_at(settings.landing)).files else []
        if sources:
            candidates[name] = sources
        if spelled or settings.landing != shared:
            claimed.update(file.info.path for source in sources for file in source.files)

    # A table that the project names keeps only the sources that no other table asked for by name.
    for name, sources in candidates.items():
        if len(sources) > 1 and not project.tables[name].source_table:
            candidates[name] = [source for source in sources if not _is_claimed(source, claimed)] or sources
    for source in listing(shared):
        known = candidates.get(stored_name(source), [])
        if (
            (source.files or source.ddl)
            and not _is_claimed(source, claimed)
            and not any(source is each for each in known)
        ):
            candidates[stored_name(source)].append(source)
    return dict(candidates)


def _is_claimed(source: SourceTable, claimed: set[str]) -> bool:
    return bool(claimed) and any(file.info.path in claimed for file in source.files)


def _is_wanted(project: Project, name: str, source: SourceTable) -> bool:
    names = (name, source.name, source.full_name)
    return matches(project.include_tables, names) and not matches(project.exclude_tables, names)


def _sensitive(project: Project, candidates: dict[str, list[SourceTable]], place: str) -> dict[str, set[str]]:
    columns: dict[str, set[str]] = defaultdict(set)
    for entry in project.sensitive_columns:
        owners = [
            (name, entry[len(spelling) + 1 :].lower())
            for name, sources in candidates.items()
            for spelling in {name, *(s.name for s in sources), *(s.full_name for s in sources)}
            if entry.lower().startswith(spelling.lower() + ".")
        ]
        if not owners and place:
            raise SettingsError(
                f"sensitive_columns: {entry} names no table in {place}"
                f"{did_you_mean(entry.rpartition('.')[0], candidates)} "
                "Nothing was stored, since a typo would leak the column."
            )
        shortest = min((len(column) for _, column in owners), default=0)  # sales.orders.card is not the table sales's
        for name, column in owners:
            if len(column) == shortest:
                columns[name].add(column)
    return columns
