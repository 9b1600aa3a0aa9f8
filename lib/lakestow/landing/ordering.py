"""`order_by`: a row's own values as text that sorts as they do."""

from lakestow import sql
from lakestow.config import types
from lakestow.landing.values import convert


def sortable(value: str, kind: str, declared: bool) -> str:
    """NULL sorts first. The result is NULL for a value that has no place in the order.

    Text of no declared type must be a number or a time: as text, 9 would follow 10.
    """
    if kind == "string" and declared:
        key = f"concat(hex({value}), '!')"
    elif kind == "string":
        key = f"coalesce({_number(value)}, {_time(convert(value, kind, 'timestamp'))})"
    elif kind in ("date", "timestamp"):
        key = _time(f"CAST({value} AS timestamp)")
    elif types.digits(kind) or kind in ("float", "double"):
        key = _number(f"CAST(try_cast({value} AS {kind if types.digits(kind) else 'decimal(38,15)'}) AS string)")
    else:
        key = "NULL"
    return f"IF({value} IS NULL, '!', {key})"


def _time(value: str) -> str:
    return _number(f"CAST(unix_micros({value}) AS string)")


def _number(text: str) -> str:
    """The sign, the count of whole digits, then the digits. A negative number's are complemented."""
    pattern = sql.literal(r"^ *[-+]?0*(\d{0,99})(?:\.(\d*?)0*)? *$")
    whole, fraction = (f"regexp_extract({text}, {pattern}, {group})" for group in (1, 2))
    digits = f"concat(lpad(length({whole}), 2, '0'), {whole}, {fraction})"
    negative = f"concat('0', translate({digits}, '0123456789', '9876543210'), '~')"
    signed = f"IF(startswith(trim({text}), '-'), {negative}, concat('1', {digits}, '!'))"
    return f"IF({text} RLIKE {pattern}, {signed}, NULL)"
