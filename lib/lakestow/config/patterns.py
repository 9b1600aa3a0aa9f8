"""Table patterns: `%` is the only wildcard, and case is ignored."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from glob import escape


def matches(patterns: Iterable[str], names: Iterable[str]) -> bool:
    globs = [escape(pattern.lower()).replace("%", "*") for pattern in patterns]
    return any(fnmatchcase(name.lower(), glob) for name in names for glob in globs)
