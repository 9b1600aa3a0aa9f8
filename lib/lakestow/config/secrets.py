"""Which settings are secrets, and where `${NAME}` is read when it is not in the environment."""

import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from lakestow.errors import SettingsError, cause_of

MASK = "***"
_read: set[str] = set()
Lookup = Callable[[str], str | None]
_SECRET = re.compile(
    r"(?i)secret|pass(w|phrase|$)|pwd$|token|credential|auth$|salt|(access|account|api|private|_)[._-]?key|\bsas\b"
)
# A secret inside a longer value, with what leads up to it as a group.
SECRET_PART = re.compile(
    r"(?i)((?:secret|password|pwd|token|sig)\w*\W{0,3}=\W?)[^\s&;,'\"]+|(://[^/:@\s]+:)[^/\s]+(?=@)"
)
_NAMES_ONE = re.compile(r"(?i)provider(\.\w+)*$|secretKeyRef|\.(enabled|path|type|endpoint)$|(File|Mode)$")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET.search(name)) and not _NAMES_ONE.search(name) and name not in ("PWD", "OLDPWD")


def remember(name: str, value: str) -> None:
    """A value shorter than this is as likely a common word, and masking that would show it."""
    if is_secret_name(name) and len(value) > 5:
        _read.add(value)


def masked(text: str) -> str:
    """Without the secrets that project files have read."""
    for secret in sorted(_read, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return text


def secrets_in(store: str) -> Lookup:
    """`databricks:SCOPE`, or a folder with a file for each, as Docker and Kubernetes mount them."""

    def in_folder(name: str) -> str | None:
        path = Path(store, name)
        return path.read_text(encoding="utf-8").removesuffix("\n") if path.is_file() else None

    def in_scope(name: str) -> str | None:
        try:
            secrets, scope = import_module("databricks.sdk.runtime").dbutils.secrets, store.partition(":")[2]
            return str(secrets.get(scope, name)) if name in {each.key for each in secrets.list(scope)} else None
        except Exception as error:
            raise SettingsError(f"The secret {name} cannot be read from {store}: {cause_of(error)}.") from None

    return in_scope if store.startswith("databricks:") else in_folder
