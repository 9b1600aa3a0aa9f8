"""Removes landing files: where the settings ask for that, and the copies that `land` has superseded."""

import time
from collections import defaultdict
from contextlib import suppress

from lakestow.config.models import Project
from lakestow.errors import LakestowError
from lakestow.files import FileInfo, files_at
from lakestow.jobs.pending import may_have_changed
from lakestow.landing.copies import remove_copy
from lakestow.landing.discovery import Discovery
from lakestow.landing.source import LandingFile, LandingTable
from lakestow.state.ledger import read_ledger


def remove_superseded_copies(project: Project, found: Discovery) -> None:
    """Of those that this project landed. One that several tables read goes only when all are done with it."""
    done: dict[str, bool] = {}
    for table in found.tables.values():
        files = [file for file in table.source.files if file.twin] if project.source and table.source.copied else []
        if len({file.twin for file in files}) < 2:
            continue
        ledger = None
        with suppress(LakestowError):
            ledger = read_ledger(project.state_path, table.name)
        records = ledger.state.files if ledger and not ledger.open and table.settings.landing.retention is None else {}
        for file in files:
            folder, record = file.info.path.rpartition("/")[0], records.get(file.name)
            done[folder] = done.get(folder, True) and bool(record and not record.in_force)
    for folder in (folder for folder, is_done in done.items() if is_done):
        remove_copy(folder)


def retire_landing_files(project: Project, found: Discovery, names: list[str], dry_run: bool) -> dict[str, int]:
    """Counts them for each table. A file that several tables read goes only when all are done with it."""
    if all(found.tables[name].settings.landing.retention is None for name in names):
        return {}
    done = {name: _done_with(project, table) if name in names else [] for name, table in found.tables.items()}
    paths = {name: {file.info.path for file in files} for name, files in done.items()}
    needed = {
        f.info.path
        for name, table in found.tables.items()
        for f in table.source.files
        if f.info.path not in paths[name]
    }
    counts: dict[str, int] = defaultdict(int)
    for name, files in done.items():
        for file in files:
            if file.info.path not in needed and (dry_run or _retire(file, found.tables[name])):
                counts[name] += 1
    return counts


def _done_with(project: Project, table: LandingTable) -> list[LandingFile]:
    landing, files = table.settings.landing, table.source.files
    ledger = None
    with suppress(LakestowError):  # that is the table's own failure
        ledger = read_ledger(project.state_path, table.name)
    if landing.retention is None or not ledger or ledger.open or ledger.state.action or not ledger.state.stored:
        return []
    records = ledger.state.files
    # A reload may be made of load files that look as they did.
    if any(file.is_load and may_have_changed(file, records.get(file.name)) for file in files):
        return []
    grows = landing.growing_files if landing.growing_files is not None else landing.producer == "replicate"
    newest = max((file for file in files if not file.is_load), key=lambda file: file.order, default=None)
    return [
        file
        for file in files
        if not may_have_changed(file, records.get(file.name))
        and time.time() - file.info.modified >= landing.retention
        and not (file is newest and grows and not file.twin)  # its writer may not have closed it
        and not (table.settings.snapshots and records[file.name].in_force)  # starting again needs the last snapshot
    ]


def _retire(file: LandingFile, table: LandingTable) -> bool:
    files, landing = files_at(file.info.path), table.settings.landing
    if files.info(file.info.path) != file.info:
        return False
    for info in filter(None, (file.info, file.twin)):
        if landing.archive:
            files.move(info.path, _archived(info, landing.path, landing.archive))
        else:
            files.delete(info.path)
    return True


def _archived(info: FileInfo, landing: str, archive: str) -> str:
    """A name that the archive has already, as after a reload, gets the file's time."""
    path = archive + info.path.removeprefix(landing)
    return f"{path}.{round(info.modified * 1000)}" if files_at(path).exists(path) else path
