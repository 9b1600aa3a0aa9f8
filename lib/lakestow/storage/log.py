"""The change log: one append-only Delta table for each source table."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.record import BATCH, RECORD_COLUMNS, Schema
from lakestow.config.models import STATE_FOLDER, Storage
from lakestow.files import files_at
from lakestow.storage.catalog import CatalogName
from lakestow.storage.delta import DeltaTable
from lakestow.storage.delta_address import own_table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


class ChangeLog:
    """A table that starts again from its landing files gets a new generation of its log.

    `place` gives the changes that are read their positions in the source's order, as far as that is known by now.
    """

    def __init__(
        self,
        spark: SparkSession,
        storage: Storage,
        table: str,
        generation: int,
        place: Callable[[DataFrame], DataFrame] = lambda changes: changes,
    ) -> None:
        self.place = place
        self._storage, self._source, self._generation = storage, table, str(generation)
        self.table = DeltaTable(spark, self._address(str(generation)))
        self.name = self.table.name
        self.resolved_path = self._address(f"{generation}_waiting")  # the outcomes of changes that are not yet applied

    def exists(self) -> bool:
        return self.table.exists()

    def last_batch(self) -> int:
        return self.table.last_batch()

    def append(self, changes: DataFrame, schema: Schema, batch: int) -> None:
        columns = [*RECORD_COLUMNS, *map(sql.name, schema.columns)]
        self.table.append(changes.selectExpr(f"{batch}L AS {BATCH}", *columns), schema, batch)

    def read(self, schema: Schema) -> DataFrame:
        return self.place(self.table.read(schema))

    def since(self, applied: int, schema: Schema, only: int | None = None) -> DataFrame:
        """The batches after `applied`. Naming the `only` one makes that quicker."""
        whole = Schema({BATCH: "bigint"} | RECORD_COLUMNS | schema.columns, schema.keys)
        rows = self.table.appended(only, whole) if only else None
        return self.read(schema).where(f"{BATCH} > {applied}") if rows is None else self.place(rows)

    def rewrite(self, change: Callable[[DataFrame], DataFrame], schema: Schema) -> None:
        self.table.overwrite(change(self.table.read()), schema, None)

    def drop_other_generations(self) -> None:
        spark, storage = self.table.spark, self._storage
        if storage.is_by_name:
            names = CatalogName(spark, str(storage.database), "").neighbours()
            pattern = re.compile(rf"stow_log_{re.escape(self._source)}_g(\d+(?:_waiting)?)")
            generations = [match[1] for match in map(pattern.fullmatch, names) if match]
        else:
            generations = files_at(storage.path).children(self._address("").rstrip("/"))
        for generation in generations:
            if generation.partition("_")[0] != self._generation:
                DeltaTable(spark, self._address(generation)).address.delete()

    def _address(self, generation: str) -> str:
        folder = f"{STATE_FOLDER}/changes/{self._source}/{generation}"
        return own_table(self._storage, f"stow_log_{self._source}_g{generation}", folder)
