"""Takes the values that were computed from a sensitive column out of a stored table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.lineage import computed_from
from lakestow.changes.record import POSITION, VALID_TO
from lakestow.config.models import RESERVED_PREFIX, Kind
from lakestow.errors import LakestowError
from lakestow.jobs.recipe import recipe_of
from lakestow.jobs.work import Work

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def check_nothing_is_computed_from(work: Work, sensitive: list[str]) -> None:
    source, journal = work.source, work.journal
    journal.record(journal.state)  # which notes what the stored columns were computed from
    if sensitive and "computed" in journal.state.recipe and not journal.computed_from:
        raise LakestowError(
            "An earlier lakestow stored this table, and did not record what its computed columns were made from. "
            f"Put {source.setting('computed')} back as it was and run store, which then names the entries to remove."
        )
    for name, sources in computed_from(source.settings.computed, sensitive).items():
        if _lowered(sensitive) & set(sources):
            raise LakestowError(
                f"{source.setting('computed')}.{name} is made from a column that is now sensitive. Remove it."
            )


def computed_columns_to_purge(work: Work, stored: list[str], sensitive: list[str]) -> list[str]:
    """Format 1 did not record what a column was made from, so there any that is no longer computed alike counts."""
    journal, found = work.journal, []
    schemas = (journal.state.schema, *(shape.schema for shape in journal.shapes))
    explained = {name.lower() for schema in schemas for name in schema.columns}
    if not _is_computed_anew(work):
        explained |= _lowered(list(work.source.settings.computed))
    for name in stored if sensitive else ():
        if (sources := journal.computed_from.get(name.lower())) is not None:
            is_secret = bool(_lowered(sensitive) & set(sources))
        else:
            is_secret = name.lower() not in explained and not name.startswith(RESERVED_PREFIX)
        if is_secret and name.lower() not in _lowered(sensitive):
            found.append(name)
    return found


def without_computed(work: Work, kind: Kind, rows: DataFrame, names: list[str]) -> DataFrame:
    """A column that the table goes on having loses only the values that the earlier setting gave it."""
    from pyspark.sql.functions import expr

    state = work.journal.state
    partition = state.outputs[kind].layout.partition
    staying = _lowered([*state.schema.columns, *work.source.settings.computed, *partition.by, partition.column or ""])
    before_the_log = f"{POSITION} < '{state.epochs[0].prefix}'" if state.epochs[0].number else "false"
    is_earlier = {
        "current": "false",
        "history": f"{before_the_log} AND {VALID_TO} IS NOT NULL",
        "changes": before_the_log,
    }
    goes = "true" if _is_computed_anew(work) else is_earlier[kind]
    for name in names:
        if name.lower() in staying:
            rows = rows.withColumn(name, expr(f"IF({goes}, NULL, {sql.name(name)})"))
        else:
            rows = rows.drop(name)
    return rows


def recipe_after_purge(work: Work, sensitive: list[str]) -> dict[str, object]:
    """Where the purge has dropped every computed column, the table need not start again to be rid of them."""
    state, made = work.journal.state, work.journal.computed_from
    are_dropped = all(
        _lowered(sensitive) & set(sources) and name not in _lowered(list(state.schema.columns))
        for name, sources in made.items()
    )
    if made and are_dropped and not work.source.settings.computed:
        return {key: value for key, value in state.recipe.items() if key != "computed"}
    return state.recipe


def _is_computed_anew(work: Work) -> bool:
    """Whether `computed` has changed since the rows were stored, so that the table is about to start again."""
    return work.journal.state.recipe.get("computed") != recipe_of(work.source).get("computed")


def _lowered(names: list[str]) -> set[str]:
    return {name.lower() for name in names}
