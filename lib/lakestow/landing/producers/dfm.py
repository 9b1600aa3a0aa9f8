"""Replicate's .dfm: the JSON twin that says what a data file holds."""

import json
from datetime import UTC, datetime
from typing import Any

from pydantic import TypeAdapter

from lakestow.config import types
from lakestow.config.models import TextSettings
from lakestow.config.section import overlay
from lakestow.errors import BadInputError
from lakestow.files import read_bytes
from lakestow.landing.formats.rows import Declared, Description

_OPTIONS = {
    "fieldDelimiter": "field_delimiter",
    "recordDelimiter": "record_delimiter",
    "nullValue": "null_value",
    "quoteChar": "quote",
    "escapeChar": "escape",
}


def read_dfm(path: str, name: str, text: TextSettings) -> Description:
    try:
        return _description(json.loads(read_bytes(path) or b""), text)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        remedy = "If it is still being written, run again later; otherwise replace it"
        raise BadInputError(name, f"this is not a whole .dfm ({reason})", remedy) from None


def _description(dfm: dict[str, Any], text: TextSettings) -> Description:
    options = dfm.get("formatInfo", {}).get("options") or {}
    dialect = {ours: options[theirs] for theirs, ours in _OPTIONS.items() if options.get(theirs) is not None}
    given = {key: value for key, value in dialect.items() if value or not key.endswith("delimiter")}
    columns = sorted(dfm["dataInfo"]["columns"], key=lambda column: column.get("ordinal", 0))
    layout = [Declared(column["name"], _type(column)) for column in columns]
    keys = sorted((column["primaryKeyPos"], column["name"]) for column in columns if column.get("primaryKeyPos"))
    info = dfm.get("fileInfo", {})
    count = info.get("recordCount")
    return Description(
        text=overlay(TextSettings(**given), text),
        layouts=lambda _: [layout],
        keys=[name for _, name in keys],
        rows=None if count is None else int(count),
        written=_time(info.get("startWriteTimestamp")),
    )


def _type(column: dict[str, Any]) -> str:
    if column["type"].upper() == "NUMERIC":
        return types.decimal(column.get("precision") or 0, column.get("scale") or 0)
    return types.parse(column["type"])


_DATETIME = TypeAdapter(datetime)


def _time(text: str | None) -> float | None:
    if not text:
        return None
    moment = _DATETIME.validate_python(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
