"""A lease lets one run at a time write a table.

Each taking of a lease creates the next numbered file, which only one contender can do; the highest number
holds it. So a takeover needs no delete, and a holder that was overtaken can tell.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil
from pydantic import Field

from lakestow.documents import DamagedError, Document, read_document
from lakestow.errors import LakestowError
from lakestow.files import files_at

_WAIT = "Run again when that ends, or raise state.lease_wait."
_RELEASED = ".released"
RENEW_EVERY = 5.0
EXPIRES_AFTER = 45.0  # under the default wait, so a holder that died elsewhere is outlasted


class Holder(Document):
    run: str
    host: str
    pid: int
    pids: str = Field(
        default_factory=lambda: _pids()
    )  # which processes it can see; containers may share a host's name, and not its processes
    process_started: float
    renewed: float
    released: bool = False

    @staticmethod
    def me(run: str) -> "Holder":
        started = psutil.Process().create_time()
        return Holder(run=run, host=socket.gethostname(), pid=os.getpid(), process_started=started, renewed=time.time())

    @property
    def alive(self) -> bool:
        if self.released or time.time() - self.renewed > EXPIRES_AFTER:
            return False
        if (self.host, self.pids) != (socket.gethostname(), _pids()):
            return True
        try:
            process = psutil.Process(self.pid)
            same = abs(process.create_time() - self.process_started) < 2
            return same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error as error:
            return not isinstance(error, psutil.NoSuchProcess)

    def __str__(self) -> str:
        return f"run {self.run} (process {self.pid} on {self.host})"


class Lease:
    def __init__(
        self,
        state_path: str,
        table: str,
        shown: str = "The table",
        remedy: str = _WAIT,
        guard: Callable[[], None] = lambda: None,
    ) -> None:
        """`guard` raises if the run is to stop for reasons of its own."""
        self._shown, self._remedy, self._guard = shown, remedy, guard
        self._folder = f"{state_path}/leases/{table}"
        self._files = files_at(state_path)
        self._number = 0

    def holder(self) -> Holder | None:
        """The live run that holds the lease, if any."""
        return self._holder(self._highest())

    @contextmanager
    def held(self, run: str, wait: float, on_wait: Callable[[Holder], None]) -> Iterator[None]:
        mine = self._take(run, time.monotonic() + wait, on_wait)
        done = threading.Event()
        renewer = threading.Thread(target=self._renew, args=(mine, done), daemon=True)
        renewer.start()
        try:
            yield
        finally:
            done.set()
            renewer.join()
            self._release(mine)

    def check(self) -> None:
        """Called before each commit."""
        self._guard()
        if self._highest() != self._number:
            raise LakestowError(f"{self.holder() or 'Another run'} took this table over. This run leaves it.")

    def _take(self, run: str, deadline: float, on_wait: Callable[[Holder], None]) -> Holder:
        while True:
            self._guard()
            highest = self._highest()
            if holder := self._holder(highest):
                if time.monotonic() >= deadline:
                    raise LakestowError(f"{self._shown} is in use by {holder}. {self._remedy}")
                on_wait(holder)
                time.sleep(0.25)
                continue
            mine = Holder.me(run)
            self._number = highest + 1
            if mine.save_new(self._path(self._number)) and self._highest() == self._number:
                for number in self._numbers():
                    if number < self._number:
                        self._files.delete(self._path(number))
                for name in self._files.children(self._folder):
                    if name.endswith(_RELEASED) and int(name.partition(".")[0]) < self._number:
                        self._files.delete(f"{self._folder}/{name}")
                return mine

    def _release(self, mine: Holder) -> None:
        path = self._path(self._number)
        try:
            mine.model_copy(update={"released": True}).save(path)
        except OSError:
            with suppress(OSError):  # a new name needs no space on a full disk. If that fails too, the lease expires
                self._files.move(path, f"{path}{_RELEASED}")

    def _renew(self, mine: Holder, done: threading.Event) -> None:
        while not done.wait(RENEW_EVERY):
            with suppress(OSError):  # if the lease lapses for it, check() says so
                mine.model_copy(update={"renewed": time.time()}).save(self._path(self._number))

    def _holder(self, number: int) -> Holder | None:
        with suppress(DamagedError):
            holder = read_document(Holder, self._path(number))
            return holder if holder and holder.alive else None
        return None

    def _numbers(self) -> list[int]:
        stems = (name.removesuffix(_RELEASED).removesuffix(".json") for name in self._files.children(self._folder))
        return [int(stem) for stem in stems if stem.isdecimal()]

    def _highest(self) -> int:
        return max(self._numbers(), default=0)

    def _path(self, number: int) -> str:
        return f"{self._folder}/{number}.json"


def _pids() -> str:
    return os.path.realpath("/proc/self/ns/pid").rpartition("/")[2]
