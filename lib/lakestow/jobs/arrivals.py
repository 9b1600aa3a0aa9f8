"""When a table's change files first landed, which the ledger remembers after a copy has given them other times."""

import re
from dataclasses import replace

from lakestow.landing.clocks import HOUR, FileTimes, named_in_repeated_hour
from lakestow.landing.source import LandingFile, LandingTable, name_order, name_time
from lakestow.state.ledger import FileRecord

NAMED_BY_TIME = ("replicate", "dms")  # these producers put the time in the names of their change files


def with_arrivals(table: LandingTable, records: dict[str, FileRecord]) -> LandingTable:
    """The table, where each change file knows when it first landed, and whether the clocks had gone back."""
    if table.settings.landing.producer not in NAMED_BY_TIME:
        return table
    new = [file for file in table.source.files if not file.is_load and file.name not in records]
    new_hours = {time // HOUR for file in new if (time := name_time(file.name))}
    times = change_times(table, records) if new_hours else []
    repeated = named_in_repeated_hour(each for each in times if each.own // HOUR in new_hours)

    def remembered(file: LandingFile) -> LandingFile:
        record = records.get(file.name)
        if record and not file.is_load and record.first_modified != file.info.modified:
            file = replace(file, landed=record.first_modified)
        if file.name in repeated or (record and record.in_repeated_hour):
            file = replace(file, in_repeated_hour=True, order=_at_end_of_hour(file))
        return file

    return replace(table, source=replace(table.source, files=[remembered(file) for file in table.source.files]))


def stored_out_of_turn(table: LandingTable, records: dict[str, FileRecord]) -> str | None:
    """A file that was stored before anything showed that its hour had come round again."""
    repeated = (file.name for file in table.source.files if file.in_repeated_hour)
    return next((name for name in repeated if name in records and not records[name].in_repeated_hour), None)


def change_times(table: LandingTable, records: dict[str, FileRecord]) -> list[FileTimes]:
    """Of the change files that have a time in their names, including those that are gone."""
    landed = {file.name: file.first_modified for file in table.source.files if not file.is_load}
    landed |= {name: record.first_modified for name, record in records.items() if not record.is_load}
    return [FileTimes(name, own, time) for name, time in landed.items() if (own := name_time(name))]


def _at_end_of_hour(file: LandingFile) -> str:
    """An order after every name of the file's hour, and before those of the next."""
    day_and_hour, minutes_on = re.findall(r"(\d{8}-\d\d)(\d*)", file.name.rpartition("/")[2])[0]
    return f"{name_order(day_and_hour + '9' * len(minutes_on))},{file.order}"
