"""The commands verify and erase."""

import csv
import io
import re
from argparse import Namespace

from lakestow.cli import render
from lakestow.cli.arguments import output_path, project_of
from lakestow.cli.watching import terminating_as_interrupt
from lakestow.errors import SettingsError
from lakestow.files import read_bytes
from lakestow.jobs import erase as erasing
from lakestow.jobs import verify as verifying
from lakestow.jobs.erase import EraseOptions, Erasure, Key
from lakestow.monitor.control import publish

_SHOWN_FILES = 20


def verify(arguments: Namespace) -> bool:
    project = project_of(arguments)
    with render.progress() as progress, terminating_as_interrupt():
        found = verifying.verify(project, arguments.tables, arguments.source, progress=progress)
    if arguments.json:
        print(found.model_dump_json(indent=2))
        return found.ok
    rows = [
        [
            t.name,
            t.state,
            f"{t.rows:,}",
            f"{sum(each.count for each in t.findings):,}",
            f"{t.unchecked:,}",
            f"{t.seconds:.1f} s",
        ]
        for t in found.tables
    ]
    render.show_table(["Table", "State", "Rows right", "Differences", "Not checked", "Time"], rows, range(2, 6))
    for table in found.tables:
        for each in table.findings:
            columns = f" in {', '.join(each.columns)}" * bool(each.columns)
            render.say(
                f"{each.table}: {each.count:,} {each.kind}{columns}: {', '.join(each.samples)}", "red", stderr=False
            )
        for note in table.notes:
            render.say(f"{table.name}: {note}", "yellow")
        if table.error:
            render.say(f"{table.name}: {table.error}", "red")
    if any(table.findings for table in found.tables):
        render.say("store --reload makes a table again from its landing files.")
    return found.ok


def erase(arguments: Namespace) -> bool:
    project, table = project_of(arguments), arguments.table.lower()
    names = erasing.key_columns(project, table)
    keys = keys_in_file(arguments.keys_from, names) if arguments.keys_from else keys_given(arguments.key, names)
    with render.progress() as progress, terminating_as_interrupt():
        found = erasing.erase(
            project, table, keys, EraseOptions(arguments.yes, arguments.undo), None, progress, publish
        )
    if arguments.json:
        print(found.model_dump_json(indent=2))
    else:
        render.say("\n".join(_told(found)), stderr=False)
    if not found.done:
        render.say("Nothing was changed. Run again with --yes to do it.", "yellow")
    return found.done


def keys_given(texts: list[str], names: list[str]) -> list[Key]:
    """A key of several columns is a=1,b=2, or --key a=1 --key b=2. Any other comma is part of a value."""
    keys: list[Key] = [{}]
    between = re.compile(rf",(?=(?:{'|'.join(map(re.escape, names))})=)" if names[1:] else "(?!)", re.I)
    for pair in (pair for text in texts for pair in between.split(text)):
        name, equals, value = pair.partition("=")
        keys += [{}] * (len(keys[-1]) == len(names))
        if not equals or name.lower() not in set(map(str.lower, names)) - keys[-1].keys():
            raise SettingsError(f"Write each key as --key {','.join(f'{each}=VALUE' for each in names)}.")
        keys[-1][name.lower()] = value
    return keys


def keys_in_file(path: str, names: list[str]) -> list[Key]:
    if (content := read_bytes(output_path(path))) is None:
        raise SettingsError(f"{path} does not exist.")
    try:
        text = content.decode("utf-8-sig")
        delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
        rows = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True))
    except (UnicodeError, csv.Error) as error:
        raise SettingsError(f"{path} is not CSV in UTF-8: {error}.") from None
    numbered = [(number, row) for number, row in enumerate(rows, start=1) if any(map(str.strip, row))]
    header = [name.strip().lower() for name in numbered[0][1]] if numbered else []
    if any(header.count(name.lower()) != 1 for name in names):
        raise SettingsError(f"The first line of {path} must name the key's columns: {','.join(names)}")
    places = {name: header.index(name.lower()) for name in names}
    for number, row in numbered[1:]:
        if len(row) != len(header):
            raise SettingsError(f"{path}, row {number}: it has {len(row)} fields, and the header {len(header)}.")
        if any(row[place] != row[place].strip() for place in places.values()):
            raise SettingsError(f"{path}, row {number}: the key has spaces around it. Remove them, or use --key.")
    return [{name: row[place] for name, place in places.items()} for _, row in numbered[1:]]


def _told(found: Erasure) -> list[str]:
    keys = f"{found.keys:,} key{'s' * (found.keys != 1)} of {found.table}"
    if found.undo:
        lifted = f"{'Lifted' if found.done else 'This lifts'} the erasure of {found.on_the_list:,} of the {keys}."
        return [f"{lifted} Later changes are stored again, and store --reload brings back what the landing files hold."]
    lines = [f"{'Erased' if found.done else 'This erases'} {keys}, and all older versions of its stored tables:"]
    lines += [f"  {name}: {count:,} row{'s' * (count != 1)}" for name, count in found.rows.items()]
    if found.unmatched:
        lines.append(f"No stored row has {found.unmatched:,} of the keys. Check their spelling.")
    if files := found.landing_files:
        lines += [
            "These landing files still hold the data, and are yours to delete:",
            *(f"  {name}" for name in files[:_SHOWN_FILES]),
        ]
        lines += [f"  and {len(files) - _SHOWN_FILES:,} more, which --json lists"] * (len(files) > _SHOWN_FILES)
    return lines + list(dict.fromkeys(found.notes))
