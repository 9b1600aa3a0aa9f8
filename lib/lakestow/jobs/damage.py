"""Sees that a table is as lakestow left it, before more is written on top."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from lakestow.errors import LakestowError
from lakestow.jobs.journal import TABLE_BEHIND
from lakestow.jobs.upkeep import check_tables
from lakestow.jobs.work import Work
from lakestow.state.ledger import LastCommit
from lakestow.storage.delta import DeltaTable
from lakestow.storage.delta_commits import (
    Commit,
    DamagedCommitError,
    cancel_out,
    commit_path,
    commits_after,
    fingerprint,
    remove_from,
)

_NEVER_OURS = ("RESTORE", "UPDATE")


class ChangedByOthersError(LakestowError):
    def __init__(self, source: str, table: str, how: str) -> None:
        super().__init__(
            f"Someone else changed the rows of {table}: {how}. Nothing was written on top of that."
            f"\n  To make the table its source's again: lakestow store --tables {source} --reload"
            f"\n  To keep their change and go on: lakestow store --tables {source} --answer accept"
        )


@contextmanager
def guarding(work: Work) -> Iterator[None]:
    """Checks the Delta tables before the block, and records how the block left them."""
    journal, options = work.journal, work.options
    is_sound = _is_sound(work)
    if options.dry_run:
        yield
        return
    left = _last_commits(work) if is_sound else journal.left
    journal.begin_writing(left)
    try:
        yield
    except Exception:
        with suppress(Exception):  # the next run then takes it as a kill
            if is_sound:
                _finish(work)
            else:
                journal.finish_writing(left)
        raise
    if is_sound:
        _finish(work)
    else:
        journal.finish_writing(_last_commits(work))


def _is_sound(work: Work) -> bool:
    """Refuses a table that is not, unless the user has chosen a way out."""
    try:
        _check(work)
    except DamagedCommitError as damaged:
        if not work.options.reload:
            raise
        work.journal.check_lease()
        remove_from(damaged.path)
        _is_sound(work)
        return False
    except ChangedByOthersError:
        if work.options.reload:
            return False
        check_tables(work, repair=False)  # the commits may be lakestow's own, and the ledger an old one
        if work.options.answer != "accept":
            raise
    return True


def _finish(work: Work) -> None:
    _check(work)  # for what others did meanwhile
    work.journal.finish_writing(_last_commits(work))


def _check(work: Work) -> None:
    for table, recorded_version in _delta_tables(work, with_log=not work.options.reload):
        left = work.journal.left.get(table.path)
        # Format 1 recorded a version after store, and none after compact or erase.
        may_be_ours = work.journal.is_writing or not left
        version, address = table.version(), table.address
        fingerprint(address, version)
        if left and not may_be_ours:
            if version < left.version and not work.options.reload:
                raise LakestowError(TABLE_BEHIND)
            if version >= left.version and fingerprint(address, left.version) not in ("", left.fingerprint):
                raise DamagedCommitError(commit_path(table.path, left.version), "it is not as it was written")
        if not left and not recorded_version:
            continue
        later = commits_after(address, left.version if left else recorded_version)
        others = [commit for commit in later if not (may_be_ours and _may_be_ours(commit))]
        if not cancel_out(others):
            how = f"{others[0].operation}, in version {others[0].version}"
            raise ChangedByOthersError(work.source.name, table.path, how)


def _may_be_ours(commit: Commit) -> bool:
    return commit.by_spark and commit.operation not in _NEVER_OURS


def _last_commits(work: Work) -> dict[str, LastCommit]:
    versions = ((table, table.version()) for table, _ in _delta_tables(work, with_log=True))
    return {table.path: LastCommit(version, fingerprint(table.address, version)) for table, version in versions}


def _delta_tables(work: Work, with_log: bool) -> list[tuple[DeltaTable, int]]:
    """Each with the version at which a store last finished with it, or 0."""
    state = work.journal.state
    tables = [(work.table_of(kind), stored.version) for kind, stored in state.outputs.items()]
    found = [(table, version) for table, version in tables if isinstance(table, DeltaTable)]
    log = [(work.log_of(state).table, 0)] if with_log and state.logged else []
    return [(table, version) for table, version in [*found, *log] if table.exists()]
