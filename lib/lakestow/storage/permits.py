"""Keeps a run that was paused, and has lost its lease, from committing when it wakes.

Checking the lease is not enough, since the pause may come just after the check. So a run first writes a small file,
its permit, then checks the lease, and then commits in a way that needs that file. A run that takes the table over
revokes every permit that it finds.
"""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from lakestow.files import files_at

_REVOKED = "revoked"


@dataclass(frozen=True)
class Permits:
    folder: str
    check_lease: Callable[[], None]

    def issue(self, content: bytes) -> str:
        """Gives the permit's path. If the lease is lost, the permit stays, and so tells the next run of this one."""
        path = f"{self.folder}/{uuid.uuid4().hex}"
        files_at(path).write(path, content)
        self.check_lease()
        return path

    @contextmanager
    def held(self) -> Iterator[str]:
        path = self.issue(b"permit\n")
        try:
            yield path
        except Exception:
            self.check_lease()  # a takeover is the better explanation
            raise
        finally:
            files_at(path).delete(path)

    def revoke(self, repair: Callable[[], None]) -> None:
        """If an earlier run left permits, deletes them, and calls `repair` for what that run may have begun."""
        files = files_at(self.folder)
        if not (names := files.children(self.folder)):
            return
        self.check_lease()
        files.write(f"{self.folder}/{_REVOKED}", b"")  # after a kill, the next run repairs
        for name in set(names) - {_REVOKED}:
            files.delete(f"{self.folder}/{name}")
        repair()
        files.delete(f"{self.folder}/{_REVOKED}")
