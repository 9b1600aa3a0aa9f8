"""A little space that is kept back, so that a run can still record its failure when the disk is full."""

import errno
from collections.abc import Callable

from lakestow.files import files_at, is_local

_BYTES = 256 << 10


def keep_reserve(state_path: str) -> None:
    if is_local(state_path) and not files_at(state_path).exists(_path(state_path)):
        files_at(state_path).write(_path(state_path), bytes(_BYTES))


def with_reserve(state_path: str, save: Callable[[], None]) -> None:
    """If the disk is too full for `save`, gives up the reserve and tries once more."""
    try:
        save()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        files_at(state_path).delete(_path(state_path))
        save()


def _path(state_path: str) -> str:
    return f"{state_path}/reserve"
