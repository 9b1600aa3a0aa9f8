"""Which columns a computed column was made from."""

import re
from collections.abc import Iterable, Mapping

_EVERY_COLUMN = re.compile(r"[(,]\s*\*\s*(?:[),]|except\b)")  # as in hash(*)


def computed_from(computed: Mapping[str, str], columns: Iterable[str]) -> dict[str, list[str]]:
    """All names are in lower case. Any mention of a column counts, so this errs towards too many."""
    names = {name.lower() for name in (*columns, *computed)}
    found: dict[str, list[str]] = {}
    for name, expression in computed.items():
        text = expression.lower()
        used = {each for each in names if re.search(rf"(?<!\w){re.escape(each)}(?!\w)", text.replace("``", "`"))}
        used = names if _EVERY_COLUMN.search(text) else used
        found[name.lower()] = sorted(used.union(*(found.get(each, ()) for each in used)))
    return found
