"""Values that a producer wrote as counts or as bytes, turned back into what they mean."""

from lakestow import sql
from lakestow.landing.values import convert

_PER_SECOND = {"seconds": 1, "millis": 10**3, "micros": 10**6, "nanos": 10**9}
_FIRST_DAY, _LAST_DAY = -719162, 2932896  # 0001-01-01 and 9999-12-31
BASE64 = sql.literal(r"^(?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?\z")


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
    if encoding == "variable_decimal":
        parts = f"from_json({value if held == 'string' else f'to_json({value})'}, 'scale int, value string')"
        return _decimal_text(_unbase64(f"{parts}.value"), f"{parts}.scale"), "string"
    if encoding == "base64" and scale is None:
        return value if held == "binary" else _unbase64(value), "binary"
    if encoding == "base64":
        if held == "binary":
            return _decimal_text(value, str(scale)), "string"
        # With decimal.format=NUMERIC the same column holds numbers.
        return f"IF({value} RLIKE {BASE64}, {_decimal_text(f'unbase64({value})', str(scale))}, trim({value}))", "string"
    return value, held


def json_array(text: str, target: str, encoding: str, scale: int | None) -> str:
    """A JSON array, each of whose elements is decoded and converted. NULL if any of them does not fit."""
    element = convert(*decode("item", "string", encoding, scale), target.removeprefix("array<").removesuffix(">"))
    converted = _let(
        "typed",
        f"transform(items, item -> {element})",
        "IF(size(array_compact(typed)) = size(array_compact(items)), typed, NULL)",
    )
    return _let("items", f"from_json({text}, 'array<string>')", converted)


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


def _unbase64(text: str) -> str:
    return f"IF({text} RLIKE {BASE64}, unbase64({text}), NULL)"


def _decimal_text(data: str, scale: str) -> str:
    """A big-endian two's-complement integer of any length, with the point put in."""
    small = "string(shiftright(shiftleft(bigint(conv(h, 16, -10)), 64 - length(h) * 4), 64 - length(h) * 4))"
    # Longer ones are multiplied out byte by byte, in limbs of 15 digits, lowest first. A negative number is
    # inverted on the way in, and gets its 1 added with the last byte.
    byte = "abs(bigint(conv(substring(h, i * 2 - 1, 2), 16, 10)) - IF(h >= '8', 255, 0))"
    byte += " + int(h >= '8' AND i * 2 = length(h))"
    start = f"named_struct('done', CAST(array() AS array<bigint>), 'carry', {byte})"
    total, base = "(limb * 256 + s.carry)", 10**15
    step = (
        f"aggregate(limbs, {start}, "
        f"(s, limb) -> named_struct('done', array_append(s.done, {total} % {base}), 'carry', {total} DIV {base}), "
        "s -> IF(s.carry > 0, array_append(s.done, s.carry), s.done))"
    )
    limbs = f"aggregate(sequence(1, int(length(h) / 2)), array(0L), (limbs, i) -> {step})"
    large = f"concat(IF(h >= '8', '-', ''), array_join(transform(reverse({limbs}), limb -> lpad(limb, 15, '0')), ''))"
    digits = "trim(LEADING '-0' FROM n)"
    padded = f"concat(repeat('0', p + 1 - length({digits})), {digits}, repeat('0', -p))"
    pointed = "IF(p > 0, concat(left(d, length(d) - p), '.', right(d, p)), coalesce(nullif(d, ''), '0'))"
    signed = f"concat(IF(startswith(n, '-'), '-', ''), {_let('d', padded, pointed)})"
    number = f"CASE WHEN length(h) > 16 THEN {large} WHEN h != '' THEN {small} END"
    return _let("h", f"hex({data})", _let("n", number, _let("p", scale, f"IF(n IS NULL OR p IS NULL, NULL, {signed})")))


def _let(name: str, value: str, body: str) -> str:
    """Names a value inside an expression, so that it is computed once."""
    return f"transform(array({value}), {name} -> {body})[0]"
