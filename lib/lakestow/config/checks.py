"""What can be wrong with a project whose settings are each right alone."""

from collections.abc import Iterator
from pathlib import Path

from lakestow.config import stored_checks
from lakestow.config.models import STATE_FOLDER, Project, TableSettings
from lakestow.config.source import source_complaints
from lakestow.config.stored import ACTION_SETTINGS, MANAGED
from lakestow.files import is_local, real_path

Complaint = tuple[tuple[str, ...], str]


def complaints(project: Project) -> Iterator[Complaint]:
    yield from _of_folders(project)
    if project.source:
        yield from ((("source", setting), text) for setting, text in source_complaints(project.source).items())
        if project.settings_of("").landing.producer != "files":
            yield ("landing", "producer"), "must be left out with a source. Give other tables a landing of their own"
    for setting, text in stored_checks.complaints(project.control_settings, project.storage.database, False, False):
        yield ("control_tables", *setting.split(".")), text
    storage = project.storage
    if storage.database and not storage.is_by_name and ":///" in storage.path:
        yield ("storage", "path"), "must name its host, as the catalog will: hdfs://host:port/folder"
    for name in ("", *project.tables):
        yield from _of_table(project, name)
    for setting in ("source_table", "create_statement", "drop_statement", "truncate_statement"):
        if getattr(project.defaults, setting):
            yield ("defaults", setting), "belongs to one table"
    if project.defaults.location not in (None, MANAGED):
        yield ("defaults", "location"), "belongs to one table; storage.path holds them all"


def _of_table(project: Project, name: str) -> Iterator[Complaint]:
    settings, own = project.settings_of(name), project.tables.get(name, project.defaults)
    place = ("tables", name) if name else ("defaults",)
    if settings.snapshots and (settings.landing.producer != "files" or settings.op_column):
        yield (*place, "snapshots"), "is for the files producer, without op_column"
    if own.incremental_column and not project.source:
        yield (*place, "incremental_column"), "is for tables that land copies, which needs a source"
    if own.incremental_overlap is not None and name and not settings.incremental_column:
        yield (*place, "incremental_overlap"), "needs incremental_column"
    # A default may be meant for only some of the tables.
    users = [settings] if name else map(project.settings_of, ("", *project.tables))
    for setting in own.model_fields_set.intersection(*map(stored_checks.unused, users)):
        serde = " and a named serde" * bool(settings.serde and setting == "text")
        yield (*place, setting), f"does not apply to the format {settings.format}{serde}"
    if own.retention is not None and name and settings.keep == ["current"]:
        yield (*place, "retention"), "is for history and changes, which keep leaves out"
    if settings.landing.archive and settings.landing.retention is None:
        yield (*(place if own.landing.archive else ()), "landing", "archive"), "needs retention"
    if own.history_ignore and name and "history" not in settings.keep:
        yield (*place, "history_ignore"), "needs history under keep"
    if name and "current" not in settings.keep:
        for setting in own.model_fields_set.intersection(ACTION_SETTINGS):
            yield (*place, setting), "is for the current table, which keep leaves out"

    def of_storage(settings: TableSettings) -> Iterator[stored_checks.Complaint]:
        keyed = bool(settings.keys)
        return stored_checks.complaints(
            settings,
            project.storage.database,
            keyed and "current" in settings.keep,
            keyed and settings.keep != ["changes"],
        )

    shared = set(of_storage(project.settings_of("")))
    for setting, text in of_storage(settings):
        if not name or (setting, text) not in shared:
            yield (*place, *setting.split(".")), text


def _of_folders(project: Project) -> Iterator[Complaint]:
    landings = {project.landing.path, *(table.landing.path for table in project.tables.values())} - {""}
    locations: dict[tuple[str, ...], str] = {
        ("tables", name, "location"): table.location
        for name, table in project.tables.items()
        if table.location and table.location != MANAGED
    }
    written = {("storage", "path"): project.storage.path, ("state", "path"): project.state.path or "", **locations}
    archives: dict[tuple[str, ...], str] = {
        ("tables", name, "landing", "archive"): table.landing.archive or "" for name, table in project.tables.items()
    }
    written |= {("landing", "archive"): project.landing.archive or "", **archives}
    for place, folder in {("landing", "path"): project.landing.path, **written}.items():
        if folder and is_local(folder) and Path(folder).is_file():
            yield place, "is a file; it must be a folder"
    for place, folder in written.items():
        for landing in landings:
            if folder and _overlap(folder, landing):
                yield place, f"overlaps the landing zone {landing}; keep them apart"
    for place, folder in locations.items():
        others = [other for at, other in locations.items() if at != place]
        others += [
            f"{project.storage.path}/{name}" for name in project.tables if ("tables", name, "location") not in locations
        ]
        for other in (project.state_path, f"{project.storage.path}/{STATE_FOLDER}", *others):
            if _overlap(folder, other):
                yield place, f"overlaps {other}; a table needs a folder of its own"


def _overlap(one: str, other: str) -> bool:
    first, second = real_path(one), real_path(other)
    return first.is_relative_to(second) or second.is_relative_to(first)
