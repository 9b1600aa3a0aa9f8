"""Turns a file's values into a column's type. Each conversion is exact or gives NULL, which is reported."""

from lakestow import sql
from lakestow.config import types

_DAY = r"\d{4}-\d\d-\d\d"
_DATE = sql.literal(rf"^ *{_DAY}(?:[ T]00:00(?::00(?:\.0*)?)?Z?)? *$")
_TIMESTAMP = sql.literal(rf"^ *{_DAY}(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)?)?)? *$")
_SUB_MICRO = sql.literal(r"\.\d{6}\d*[1-9]")
_FLOAT = sql.literal(r"(?i)^ *[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity) *$")
_HEX = sql.literal(r"^(?:0[xX]|\\x)?((?:[0-9a-fA-F]{2})*+)\z")
_SPELLINGS = {
    "date": "as 2027-01-31",
    "timestamp": "as 2027-01-31 23:59:59.123456",
    "binary": "in hex",
    "boolean": "as true or false",
}


def convert(value: str, held: str, target: str) -> str:
    if held == target:
        return value
    if types.widen(held, target) == target:
        return f"CAST({value} AS {target})"
    if "<" in held or "<" in target:
        return f"to_json({value})" if target == "string" else f"CAST(NULL AS {target})"
    if held == "binary":
        value = f"IF(CAST(decode({value}, 'utf-8') AS binary) = {value}, {value}, NULL)"
    return _from_text(value if held == "string" else f"CAST({value} AS string)", target)


def misfit(value: str, held: str, converted: str, target: str) -> str:
    """SQL: the conversion lost the value. Empty text can only mean NULL where the type is not text."""
    empty_is_null = held == "string" and target not in ("string", "binary")
    return f"{converted} IS NULL AND " + (f"{value} != ''" if empty_is_null else f"{value} IS NOT NULL")


def expectation(target: str) -> str:
    """What a value failed to be, for a message."""
    article = "an" if target[0] in "ai" else "a"
    if target in _SPELLINGS:
        return f"{article} {target} (written {_SPELLINGS[target]})"
    if target.startswith("decimal"):
        return f"{article} {target} (written with a point, and never rounded)"
    return f"{article} {target}" + " (written with a point)" * (target in ("float", "double"))


def is_trimmed(text: str) -> str:
    """SQL: a time has digits past the microsecond, which Spark cannot hold."""
    return f"(octet_length({text}) > 26 AND {text} RLIKE {_SUB_MICRO})"


def _from_text(text: str, target: str) -> str:
    if target == "string":
        return text
    cast = f"try_cast({text} AS {target})"
    if target == "boolean":
        return cast
    if target in types.INTEGER_DIGITS:
        return f"coalesce({cast}, try_cast({_decimal(text, 'decimal(19,0)', 0)} AS {target}))"
    if digits := types.digits(target):
        return _decimal(text, target, digits[1])
    if target in ("float", "double"):
        # Past its range a float becomes infinite or zero without a word.
        out_of_range = f"abs({cast}) IN (0, double('inf')) AND {text} RLIKE '^[^eE]*[1-9]'"
        return f"CASE WHEN NOT {text} RLIKE {_FLOAT} OR {out_of_range} THEN NULL ELSE {cast} END"
    if target == "binary":
        return f"IF({text} RLIKE {_HEX}, unhex(regexp_extract({text}, {_HEX}, 1)), NULL)"
    # Spark's own cast reads "2027" as a date, and ignores whatever follows a day.
    return f"IF({text} RLIKE {_DATE if target == 'date' else _TIMESTAMP}, {cast}, NULL)"


def _decimal(text: str, target: str, scale: int) -> str:
    """Spark's cast rounds, so the digits that the text needs after the point are counted first."""
    suspect = sql.literal(rf"[^ -9]|\.\d{{{scale}}}\d*[1-9]")

    def part(pattern: str) -> str:
        return f"regexp_extract({text}, {sql.literal(pattern)}, 1)"

    mantissa = f"replace({part('^ *[-+]?([0-9.]*)')}, '.', '')"
    zeros = f"length({mantissa}) - length(trim(TRAILING '0' FROM {mantissa}))"
    exponent = f"coalesce(try_cast({part('[eE]([-+]?[0-9]+)')} AS int), 0L)"
    exact = f"length({part('[.]([0-9]*)')}) - ({zeros}) - {exponent} <= {scale} OR trim('0' FROM {mantissa}) = ''"
    is_ascii = f"length({text}) = octet_length({text})"  # the cast takes other scripts' digits too
    return f"IF(NOT {text} RLIKE {suspect} OR (({exact}) AND {is_ascii}), try_cast({text} AS {target}), NULL)"
