"""Durations, sizes, shares and delimiters, as the project file spells them."""

import re

_SECONDS = {"s": 1, "min": 60, "m": 60, "h": 3600, "d": 86400, "mo": 30 * 86400, "y": 365 * 86400}
_LETTERS = {"t": "\t", "n": "\n", "r": "\r"}


def seconds(text: object) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+)", "0s" if text in (0, "0") else str(text).strip())
    if not match or match[2] not in _SECONDS:
        raise ValueError(f"{text!r} is not a duration; write a number with s, min, h, d, mo or y, as in 15min")
    return float(match[1]) * _SECONDS[match[2]]


def spelled_seconds(count: float) -> str:
    unit = next((unit for unit in ("d", "h", "min") if count and not count % _SECONDS[unit]), "s")
    return f"{count / _SECONDS[unit]:.15g}{unit}"


def spelled_size(count: int) -> str:
    power = next(power for power in range(4, -1, -1) if not power or (count and not count % 1024**power))
    return f"{count >> 10 * power}{' KMGT'[power].strip()}B"


def spelled_share(value: float) -> str:
    return f"{100 * value:.15g}%"


def partition_length(text: str) -> str:
    """Gives whole minutes or whole months, as in 480min or 12mo, so that 24h and 1d are one length."""
    match = re.fullmatch(r"([1-9]\d{0,5}) *(min|h|d|mo|y)", text.strip())
    if not match or seconds(text) > 1000 * _SECONDS["y"]:
        raise ValueError(f"{text!r} is not a partition length; write a whole number with min, h, d, mo or y")
    if match[2] in ("mo", "y"):
        return f"{int(match[1]) * (12 if match[2] == 'y' else 1)}mo"
    return f"{int(seconds(text)) // 60}min"


def time_of_day(text: object) -> int:
    """Minutes past midnight."""
    match = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(?::00)?", str(text).strip())
    if not match:
        raise ValueError(f"{text!r} is not a time of day such as 02:00")
    return int(match[1]) * 60 + int(match[2])


def size(text: object) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([KMGT])I?)?B", str(text).strip().upper())
    if not match:
        raise ValueError(f"{text!r} is not a size; write a number with B, KB, MB or GB, as in 64MB")
    return int(float(match[1]) * (1 << 10 * " KMGT".index(match[2] or " ")))


def share(text: object) -> float:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *%", str(text).strip())
    if not match or float(match[1]) > 100:
        raise ValueError(f"{text!r} is not a share; write 0% to 100%")
    return float(match[1]) / 100


def delimiter(text: str) -> str:
    r"""Reads the spellings `0x0102`, `\001`, `\x01` and `\t`. Anything else stands for itself."""
    if re.fullmatch(r"0[xX](?:[0-9a-fA-F]{2})+", text):
        spelled = bytes.fromhex(text[2:]).decode("latin-1")
    else:
        spelled = re.sub(r"\\([0-3][0-7]{2}|x[0-9a-fA-F]{2}|[tnr])", _unescape, text)
    if spelled == text or spelled.isascii():
        return spelled
    try:
        return spelled.encode("latin-1").decode("utf-8")
    except UnicodeError:
        return spelled


def _unescape(match: re.Match[str]) -> str:
    code = match[1]
    return _LETTERS.get(code) or chr(int(code[1:], 16) if code[0] == "x" else int(code, 8))
