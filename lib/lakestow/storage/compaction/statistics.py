"""Delta's statistics for a file that holds the rows of several. What is left out is only not used to skip it."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

_TIME = re.compile(r"[-+]?\d{4,}-\d\d-\d\d(T.*)?")
_SORTS_AS_TEXT = re.compile(r"\d{4}-\d\d-\d\d(T[\d:]{8}\.\d{3}Z?)?")


class _Number(str):
    """A number as it was written, since a decimal has more digits than a float."""


def merged_statistics(texts: list[str | None]) -> str | None:
    if not all(texts):
        return None
    each = [_parsed(str(text)) for text in texts]
    merged = {"numRecords": _merged([one.get("numRecords") for one in each], _sum)}
    for name, pick in (("minValues", _picking(min)), ("maxValues", _picking(max)), ("nullCount", _sum)):
        merged[name] = _merged([one.get(name) for one in each], pick)
    return _json({name: value for name, value in merged.items() if value is not None})


def loosened(text: str) -> str:
    """Those of a file that has lost rows, and so may no longer hold its lowest and highest values."""
    return _json(_parsed(text) | {"tightBounds": False})


def _parsed(text: str) -> dict[str, Any]:
    return dict(json.loads(text, parse_float=_Number, parse_int=_Number))


def _merged(values: list[Any], combine: Callable[[list[Any]], Any]) -> Any:
    if len(set(map(type, values))) > 1 or not isinstance(values[0], str | dict):
        return None
    if not isinstance(values[0], dict):
        return combine(values)
    merged = {name: _merged([value.get(name) for value in values], combine) for name in values[0]}
    return {name: value for name, value in merged.items() if value is not None}


def _sum(values: list[Any]) -> _Number:
    return _Number(sum(map(int, values)))


def _picking(pick: Callable[..., Any]) -> Callable[[list[Any]], Any]:
    def picked(values: list[Any]) -> Any:
        if isinstance(values[0], _Number):
            return pick(values, key=Decimal)
        doubtful = any(
            value in ("NaN", "Infinity", "-Infinity")
            or (_TIME.fullmatch(value) and not _SORTS_AS_TEXT.fullmatch(value))
            for value in values
        )
        return None if doubtful else pick(values)

    return picked


def _json(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(name)}:{_json(item)}" for name, item in value.items()) + "}"
    return str(value) if isinstance(value, _Number) else json.dumps(value)
