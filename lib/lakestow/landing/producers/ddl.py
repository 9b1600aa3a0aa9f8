"""Replicate's attrep_ddl_history: the truncates and renames that change files do not show."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lakestow.changes.ddl import DdlEvent
from lakestow.config.models import TableLanding, TableSettings
from lakestow.errors import LakestowError
from lakestow.landing.source import LandingTable, SourceTable

DDL_TABLE = "attrep_ddl_history"
DDL_COLUMNS = [
    "SERVER_NAME", "TASK_NAME", "TABLE_OWNER", "TABLE_NAME", "CHANGE_SEQ", "TIMESTAMP",
    "TABLE_VERSION", "DDL_TYPE", "DETAILS",
]  # fmt: skip


def history_table(source: SourceTable, landing: TableLanding, load_settle: float) -> LandingTable:
    """The history as a table of inserts, so that it is read like any other."""
    files = [replace(file, is_load=False) for file in source.files]
    settings = TableSettings(keys=[], column_names=[DDL_COLUMNS], columns={"TIMESTAMP": "timestamp"})
    settings = settings.model_copy(update={"landing": landing, "load_settle": load_settle})
    return LandingTable(DDL_TABLE, replace(source, files=files), settings)


def event_of(row: Mapping[str, Any], change_suffix: str) -> DdlEvent:
    """`row` has the history's columns in lower case, with the timestamp in seconds."""
    try:
        details = json.loads(row["details"] or "{}")
        renames = [
            (old, column["columnNewName"])
            for old, column in (details.get("columns") or {}).items()
            if column.get("columnNewName") not in (None, "", old)
        ]
        new_name = (details.get("tableNewName") or "").lower().removesuffix(change_suffix.lower())
        # A change table gets an entry of its own for the same statement.
        table = row["table_name"].lower().removesuffix(change_suffix.lower())
        sequence, kind = str(row["change_seq"] or "").strip().zfill(35), row["ddl_type"].strip().upper()
    except (ValueError, AttributeError) as error:
        raise LakestowError(
            f"{DDL_TABLE}: the entry for {row['table_name']} cannot be read ({error}). Correct its file."
        ) from None
    owner = (row["table_owner"] or "").lower()
    return DdlEvent(
        sequence, owner, table, kind, row["timestamp"], new_name if new_name != table else "", tuple(renames)
    )


def follow(sources: list[SourceTable], stored: Iterable[str], events: Sequence[DdlEvent]) -> list[SourceTable]:
    """Gives each table its events. A renamed one keeps its first name, and takes the files of the later ones.

    `stored` names the sources of stored tables, whose first folders may be gone.
    """
    if not events:
        return sources
    by_name = {source.full_name.lower(): source for source in sources}
    for full_name in stored:
        schema, _, name = full_name.rpartition(".")
        by_name.setdefault(full_name.lower(), SourceTable(schema, name))
    followed, taken = {}, set()
    for key, source in by_name.items():
        names, own, reused = [source.name.lower()], [], False
        for event in (each for each in events if source.schema.lower() in ("", each.owner)):
            if event.table == names[-1]:
                own.append(event)
                names += filter(None, [event.new_name])
            elif event.new_name or event.kind == "CREATE_TABLE":
                reused |= (event.new_name or event.table) in names[:-1]
        later = {SourceTable(source.schema, name).full_name.lower() for name in names if not reused} - {key}
        files = [file for name in sorted(later & by_name.keys()) for file in by_name[name].files]
        followed[key] = replace(source, files=source.files + files, ddl=own, name_reused=reused)
        taken |= later if key not in taken else set()
    return [source for key, source in followed.items() if key not in taken]
