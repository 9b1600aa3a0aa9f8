"""Fails any durable step: an operation on files, a write to a Delta table, or a statement to the catalog."""

import re
import threading
from collections import Counter

from pyspark.sql import SparkSession

from lakestow.files import PosixFiles
from lakestow.storage.delta import DeltaTable

_BOOKKEEPING = re.compile(r"/(leases|running|runs|logs|status|permits)/|/reserve$")


def intercept(monkeypatch, step):
    """`step` is given what each step acts on and the step itself, which it may or may not take."""
    inside = threading.local()

    def patch(owner, name, subject_of):
        action = getattr(owner, name)

        def intercepted(this, *arguments, **more):
            subject = subject_of(this, *arguments)
            if getattr(inside, "step", False) or not subject or _BOOKKEEPING.search(subject):
                return action(this, *arguments, **more)

            def take():
                inside.step = True
                try:
                    return action(this, *arguments, **more)
                finally:
                    inside.step = False

            return step(f"{name} {subject}", take)

        monkeypatch.setattr(owner, name, intercepted)

    for name in ("write", "create", "move", "link", "delete"):
        patch(PosixFiles, name, lambda files, path, *more: path)
    patch(PosixFiles, "replace", lambda files, source, target: target)
    for name in ("append", "overwrite", "put_and_remove", "remove"):
        patch(DeltaTable, name, lambda table, *more: table.path)
    changes = re.compile(r"(ALTER|DROP|CREATE (EXTERNAL )?TABLE|REORG|VACUUM|OPTIMIZE)\b")
    patch(SparkSession, "sql", lambda spark, text, *more: changes.match(text) and text)


class Crash(Exception):
    """Once it is raised for a table, so it is at all of that table's later steps: no handler can tidy up."""


class Faults:
    """A fault for each of many tables, which are named x000 and so on, so that one run tries them all."""

    def __init__(self, monkeypatch):
        self.crashes, self.lies, self.taken, self._last = {}, {}, Counter(), {}
        self.deletes = set()  # the numbers of those steps
        intercept(monkeypatch, self._step)

    def arm(self, crashes=(), lies=()):
        """A table crashes before its nth step, which is also after the one before. Or that step works, and seems not to."""
        self.crashes, self.lies, self.taken, self._last = dict(crashes), dict(lies), Counter(), {}

    def _step(self, subject, take):
        if not (found := re.search(r"(?<![A-Za-z0-9])x\d{3}", subject)):
            return take()
        table, kind = found[0], subject.rpartition("/")[0] if subject.startswith("delete") else None
        last, repeats = self._last.get(table, (None, 0))
        self._last[table] = kind, repeats + 1 if kind and kind == last else 0
        counts = self._last[table][1] < 2  # a run of deletes in one folder is tried at its start and in its middle
        self.taken[table] += counts
        self.deletes |= {self.taken[table]} if kind else set()
        if self.taken[table] >= self.crashes.get(table, float("inf")):
            raise Crash(subject)
        done = take()
        if counts and self.taken[table] == self.lies.get(table):
            raise OSError(5, "The answer was lost")
        return done


class Killed(BaseException):
    """Passes every handler, as a kill does."""


class Killer:
    """Stops a whole job before its nth step on a table's own files and catalog entry."""

    def __init__(self, monkeypatch, table):
        self.steps, self.limit, self._table = 0, 0, table
        intercept(monkeypatch, self._step)

    def _step(self, subject, take):
        is_own = (
            f".`{self._table}`" in subject
            if subject.startswith("sql")
            else subject.startswith(("write", "replace", "move", "delete"))
        )
        if self.limit and is_own and "/ledger/" not in subject and "-lease/" not in subject:
            self.steps += 1
            if self.steps >= self.limit:
                raise Killed
        return take()

    def run(self, zone, limit, **options):
        """Whether the run died."""
        self.steps, self.limit = 0, limit
        try:
            zone.store(**options)
        except Killed:
            return True
        finally:
            self.limit = 0
        return False
