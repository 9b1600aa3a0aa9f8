"""Gives a table its erased keys."""

from dataclasses import replace

from lakestow.changes.erasure import Erased
from lakestow.config.models import Project
from lakestow.landing.columns import names_of
from lakestow.landing.source import LandingTable
from lakestow.state.erased import check_not_erased_elsewhere, erasure_secret, read_erased
from lakestow.state.ledger import Ledger


def with_erased(project: Project, table: LandingTable, ledger: Ledger) -> LandingTable:
    listed = read_erased(project, table.name, ledger.erased)
    if not listed.version and not ledger.state.stored:
        check_not_erased_elsewhere(project, table.name, table.source.full_name)
    if not listed.hashes:
        return replace(table, erased=None, erased_at=listed.grew_at)
    keys = {names_of(name, table)[-1]: kind for name, kind in listed.keys.items()}
    erased = Erased(erasure_secret(project, table.name), keys, tuple(listed.hashes))
    return replace(table, erased=erased, erased_at=listed.grew_at)
