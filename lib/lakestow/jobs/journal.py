"""Keeps a table's ledger in step with its writes, whenever the run is killed."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from lakestow.changes.lineage import computed_from
from lakestow.config.models import Kind, Project
from lakestow.errors import LakestowError
from lakestow.jobs.recipe import digest_of
from lakestow.state.lease import Lease
from lakestow.state.ledger import LastCommit, Ledger, OpenBatch, Shape, TableState, ledger_path
from lakestow.storage.log import ChangeLog
from lakestow.storage.table import Table

START_AGAIN = "Run store --reload to start the table again from its landing files."
TABLE_BEHIND = f"The table is behind its ledger: it was restored from a backup. {START_AGAIN}"
_BEHIND = f"The ledger is behind the table: it was deleted, or restored from a backup. {START_AGAIN}"


class Journal:
    def __init__(self, project: Project, table: str, ledger: Ledger, lease: Lease, run: str = "") -> None:
        self.run = run
        self._path = ledger_path(project.state_path, table)
        self._ledger = ledger
        self._lease = lease
        self._computed = project.settings_of(table).computed

    @property
    def state(self) -> TableState:
        return self._ledger.state

    @property
    def state_if_committed(self) -> TableState:
        """The state that an open batch leads to. A rebuild writes another table than the present state has."""
        return self._ledger.open.after if self._ledger.open else self.state

    def next_number(self) -> int:
        return self._ledger.next_number()

    def commit(self, target: Literal["log"] | Kind, after: TableState, write: Callable[[int], object]) -> None:
        """Records what a write will achieve, makes it under a new batch number, and closes the record."""
        number = self.next_number()
        after = replace(after, tidied=replace(self.state.tidied, writes=self.state.tidied.writes + 1))
        if target == "log":
            after = replace(after, logged=number)
        else:
            after = after.having(target, replace(after.outputs[target], written=number))
        self._ledger.open = OpenBatch(number, target, after)
        self._save()
        self._lease.check()
        write(number)
        self.record(after)

    @property
    def shapes(self) -> list[Shape]:
        return self._ledger.shapes

    @property
    def erased(self) -> int:
        return self._ledger.erased

    @property
    def left(self) -> dict[str, LastCommit]:
        return self._ledger.left

    @property
    def is_writing(self) -> bool:
        return self._ledger.writing

    def begin_writing(self, left: dict[str, LastCommit]) -> None:
        self._ledger.left, self._ledger.writing = left, True
        if left:
            self._save()

    def finish_writing(self, left: dict[str, LastCommit]) -> None:
        had_any = bool(self._ledger.left)
        self._ledger.left, self._ledger.writing = left, False
        if left or had_any:
            self._save()

    def knows_of_erased(self, version: int) -> None:
        """It is saved with the next record."""
        self._ledger.erased = max(self._ledger.erased, version)

    def record(self, state: TableState) -> None:
        self._ledger.state, self._ledger.open, shapes = state, None, self._ledger.shapes
        if state.schema.columns and (not shapes or shapes[-1].schema != state.schema):
            shapes.append(Shape(time.time(), state.schema))
        self._save()

    def check_lease(self) -> None:
        self._lease.check()

    def recover(self, open_table: Callable[[TableState, Kind], Table], log: ChangeLog) -> None:
        """Closes a batch that was left open as it was recorded, if it committed. If not, its files are
        still pending."""
        batch, state = self._ledger.open, self.state_if_committed
        for kind in {*state.keep, *state.outputs}:
            open_table(state, kind).recover()
        if batch:
            written = log if batch.target == "log" else open_table(state, batch.target)
            self.record(batch.after if written.last_batch() == batch.number else self.state)

    def check_log_agrees(self, log: ChangeLog) -> None:
        """Refuses a ledger that is out of step with the data: files would be stored twice, or never."""
        if self.state.logged and not log.exists():
            raise LakestowError(f"The table's change log is gone. {START_AGAIN}")
        if log.last_batch() > self.state.logged:
            raise LakestowError(_BEHIND)

    def check_agrees(self, kind: Kind, table: Table, ours: bool) -> None:
        stored = self.state.outputs.get(kind)
        if self.state.action or not table.exists():
            return
        if stored and table.version() < stored.version:
            raise LakestowError(TABLE_BEHIND)
        # A keyed table takes a repeat without harm, and asking it would read all of its commits.
        only_grows = kind == "changes" or not self.state.schema.keys
        if (only_grows and table.last_batch() > stored.written) if stored else ours:
            raise LakestowError(_BEHIND)

    @property
    def computed_from(self) -> dict[str, list[str]]:
        return self._ledger.computed_from

    def _note_computed(self) -> None:
        """A purge must know what stored values were computed from, after the setting has changed too."""
        state, known = self.state_if_committed, self._ledger.computed_from
        if state.recipe.get("computed") == digest_of(self._computed):
            for name, sources in computed_from(self._computed, state.schema.columns).items():
                known[name] = sorted({*known.get(name, ()), *sources})

    def _save(self) -> None:
        self._note_computed()
        self._lease.check()
        self._ledger.save(self._path)
