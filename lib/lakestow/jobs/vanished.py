"""Notices that all of a table's stored landing files are gone. lakestow never takes that as a delete by itself."""

import time
from dataclasses import replace

from lakestow.errors import HeldBackError
from lakestow.jobs.options import Reply
from lakestow.jobs.questions import question
from lakestow.landing.source import LandingTable
from lakestow.state.ledger import FileRecord, TableState


def vanished(table: LandingTable, state: TableState) -> dict[str, FileRecord]:
    """The records of the files whose going nothing explains, marked as expired. None go while a stored file stays."""
    landing, source = table.settings.landing, table.source
    if landing.files_expire or source.copied or any(file.name in state.files for file in source.files):
        return {}
    # DMS truncates a table by deleting its files, and goes on writing. With other producers new files are a good sign.
    if source.repeats or (source.files and landing.producer != "dms"):
        return {}
    retired_before = 0 if landing.retention is None else time.time() - landing.retention
    return {
        name: replace(record, expired=True)
        for name, record in state.files.items()
        if not record.expired and record.modified > retired_before
    }


def vanished_question(table: LandingTable) -> HeldBackError:
    is_dms = table.settings.landing.producer == "dms"
    cause = "That is how DMS truncates a table." if is_dms else "Its source may have been dropped or moved."
    seen = (
        f"All the landing files that were stored are gone. {cause} If a job or a lifecycle rule of your own "
        "removes stored files, set landing.files_expire: true, and this is not asked again."
    )
    answers: dict[Reply, str] = {
        "truncated": "If the source table was emptied, so that the stored rows must go",
        "expired": "If only the files were removed, so that the rows stay",
    }
    return question(table.name, seen, answers)
