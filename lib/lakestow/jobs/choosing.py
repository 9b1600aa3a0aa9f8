"""`--tables`."""

from collections.abc import Iterable

from lakestow.config.patterns import matches
from lakestow.errors import SettingsError


def chosen(names: Iterable[str], patterns: tuple[str, ...], strict: bool = True) -> list[str]:
    known = sorted(set(names))
    for pattern in patterns if strict else ():
        if pattern != "%" and not matches([pattern], known):
            raise SettingsError(
                f"--tables: {pattern} matches no table. The tables are: {', '.join(known[:30]) or 'none'}."
            )
    return [name for name in known if matches(patterns, [name])]
