"""Values that a producer wrote as counts or as bytes, turned back into what they mean."""

from lakestow import sql
from lakestow.landing.values import convert

_PER_SECOND = {"seconds": 1, "millis": 10**3, "micros": 10**6, "nanos": 10**9}
_FIRST_DAY, _LAST_DAY = -719162, 2932896  # 0001-01-01 and 9999-12-31
_BASE64 = sql.literal(r"^(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?\z")


def natural_type(encoding: str) -> str:
    """The type that a column takes when only its encoding is named."""
    if encoding.startswith("epoch_"):
        return "date" if encoding == "epoch_days" else "timestamp"
    return {"base64": "binary", "hex": "binary", "unsigned": "decimal(20,0)"}.get(encoding, "string")


def decode(value: str, held: str, encoding: str, scale: int | None) -> tuple[str, str]:
    """SQL for the decoded value, and its type. A value that the encoding cannot explain gives NULL."""
    kind, _, unit = encoding.partition("_")
    if kind == "epoch":
        return _epoch(convert(value, held, "bigint"), unit), natural_type(encoding)
    if kind == "time":
        return _time_of_day(convert(value, held, "bigint"), _PER_SECOND[unit]), "string"
    if encoding == "unsigned":
        number = convert(value, held, "decimal(20,0)")
        return f"try_cast(pmod({number}, {2**64}BD) AS decimal(20,0))", "decimal(20,0)"
    if encoding == "hex":
        return convert(value, held, "binary"), "binary"
    if encoding == "base64":
        data = value if held == "binary" else f"IF({value} RLIKE {_BASE64}, unbase64({value}), NULL)"
        return data, "binary"
    return value, held


def is_trimmed(value: str, held: str, encoding: str) -> str | None:
    """SQL: the count has digits past the microsecond."""
    return f"{convert(value, held, 'bigint')} % 1000 != 0" if encoding.endswith("_nanos") else None


def _micros(count: str, per_second: int) -> str:
    if per_second > 10**6:
        return f"(({count}) DIV 1000 - IF({count} % 1000 < 0, 1, 0))"
    return f"try_multiply({count}, {10**6 // per_second}L)"


def _epoch(count: str, unit: str) -> str:
    if unit == "days":
        return f"IF({count} BETWEEN {_FIRST_DAY} AND {_LAST_DAY}, date_from_unix_date(CAST({count} AS int)), NULL)"
    micros, day = _micros(count, _PER_SECOND[unit]), 86400 * 10**6
    return f"IF({micros} BETWEEN {_FIRST_DAY * day} AND {(_LAST_DAY + 1) * day - 1}, timestamp_micros({micros}), NULL)"


def _time_of_day(count: str, per_second: int) -> str:
    """MySQL's TIME may be negative or run past 24 hours, so no clock arithmetic is used."""
    micros = f"abs({_micros(count, per_second)})"
    parts = f"{micros} DIV 3600000000, {micros} DIV 60000000 % 60, {micros} DIV 1000000 % 60, {micros} % 1000000"
    return f"IF({micros} IS NULL, NULL, format_string('%s%02d:%02d:%02d.%06d', IF({count} < 0, '-', ''), {parts}))"
