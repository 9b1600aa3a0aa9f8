"""`--tables`."""

from collections.abc import Iterable

from lakestow.config.patterns import matches
from lakestow.errors import SettingsError, did_you_mean
from lakestow.landing.discovery import Discovery


def chosen(names: Iterable[str], patterns: tuple[str, ...], strict: bool = True) -> list[str]:
    known = sorted(set(names))
    for pattern in patterns if strict else ():
        if pattern != "%" and not matches([pattern], known):
            listed = ", ".join(known[:30]) or "none"
            raise SettingsError(f"No table matches {pattern}{did_you_mean(pattern, known)} The tables are: {listed}.")
    return [name for name in known if matches(patterns, [name])]


def chosen_tables(found: Discovery, patterns: tuple[str, ...]) -> list[str]:
    return chosen([*found.tables, *found.clashes], patterns)


def selected(found: Discovery, patterns: tuple[str, ...]) -> list[str]:
    return chosen([*found.tables, *found.clashes], patterns, strict=False)
