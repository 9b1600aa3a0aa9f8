"""Accounts for the files of a landing zone that belong to no table that is stored."""

from collections import defaultdict

from lakestow.config.models import Project
from lakestow.landing.discovery import PRODUCERS, Discovery
from lakestow.landing.source import SourceTable, is_data, landed_files

_NOT_DATA = "its name or folder begins with _, or marks it as temporary"
_EXCLUDED = "include_tables or exclude_tables leaves its table out"
_REPEAT = "it holds inserts that the table's change folder repeats"


def passed_over(project: Project, found: Discovery) -> dict[str, list[str]]:
    """The names of the files that each rule passes over."""
    taken = [table.source for table in [*found.tables.values(), *found.ddl_histories]]
    taken += [source for name in found.clashes for source in found.sources.get(name, [])]  # these are errors
    taken_paths = _paths(taken)
    excluded = _paths([source for sources in found.sources.values() for source in sources])
    repeats = {name for source in taken for name in source.repeats}
    landings = (project.settings_of(name).landing for name in (*project.tables, ""))

    rules: dict[str, list[str]] = defaultdict(list)
    for folder, producer in {landing.path: landing.producer for landing in landings}.items():
        for name, info in landed_files(folder):
            if info.path in taken_paths:
                continue
            if not is_data(name):
                rule = _NOT_DATA
            elif name in repeats:
                rule = _REPEAT
            elif info.path in excluded:
                rule = _EXCLUDED
            else:
                rule = PRODUCERS[producer].why_passed_over(name)
            rules[rule].append(name if folder == project.landing.path else info.path)
    return {rule: sorted(names) for rule, names in rules.items()}


def _paths(sources: list[SourceTable]) -> set[str]:
    return {info.path for source in sources for file in source.files for info in (file.info, file.twin) if info}
