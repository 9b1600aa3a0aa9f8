"""Tells from a landing zone's files which producer wrote them."""

import re
from contextlib import suppress
from itertools import islice

from lakestow.errors import LakestowError, SettingsError
from lakestow.files import files_at
from lakestow.landing.formats.lines import first_bytes
from lakestow.landing.source import data_files

_LOOKED_AT = 5000
_DMS_FILE = re.compile(r"(.*/)?((\w+_)?LOAD[0-9A-F]{8}|\d{8}-\d{9})\.[^/]+")
_EVENT = re.compile(rb'"(op|__op|__deleted)" *: *"\w+"|"field" *: *"(after|__op|__deleted)"|"before" *: *(null|\{)')


def recognise(path: str) -> str:
    if not files_at(path).exists(path):
        raise SettingsError(f"{path} does not exist.")
    files = list(islice(data_files(path), _LOOKED_AT))
    names = [name for name, _ in files]
    if any(re.search(r"\.dfm$|__ct/|(^|[./])attrep_|^[^/]+\.[^/]+/LOAD\d+\.", name, re.I) for name in names):
        return "replicate"
    if any(_DMS_FILE.fullmatch(name) for name in names):
        return "dms"
    for name, info in files[:20]:
        with suppress(LakestowError):
            head = first_bytes(name, info)
            if re.search(r"\+\d+\+\d+\.", name) or (head.lstrip().startswith(b"{") and _EVENT.search(head)):
                return "debezium"
    return "files"
