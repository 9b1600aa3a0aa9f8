"""Erased keys: known only by their keyed hashes, and kept out of whatever is stored."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from lakestow import sql
from lakestow.changes.record import OP, Schema, sequence_of
from lakestow.config import types
from lakestow.errors import LakestowError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

ERASED = "stow_erased"
_WIDER = {"date": "timestamp", "float": "double", "boolean": "int"}
_BLOCK = 64  # of SHA-256


@dataclass(frozen=True)
class Erased:
    secret: str  # in hex
    keys: dict[str, str]  # the table's, with their types
    hashes: tuple[str, ...]

    def fitted(self, schema: Schema) -> Erased:
        """Under other keys, or spelled in another way, the erased rows would not be known again."""
        now = {key: schema.columns[key] for key in schema.keys}
        before, after = ([(name.lower(), _family(kind)) for name, kind in each.items()] for each in (self.keys, now))
        if before != after:
            raise LakestowError(
                f"Rows were erased by the keys {Schema(self.keys, [])}, and would come back under {Schema(now, [])}. "
                "Put those settings back. To change them, erase --undo first, and erase again after."
            )
        return replace(self, keys=now)

    def hash_of(self, values: list[str] | None = None) -> str:
        """SQL: HMAC-SHA-256 of a key, spelled so that widening its type changes nothing."""
        values = values or list(map(sql.name, self.keys))
        parts = (
            f"coalesce(hex({_spelled(value, kind)}), '-')"
            for value, kind in zip(values, self.keys.values(), strict=True)
        )
        inner, outer = (
            bytes(byte ^ pad for byte in bytes.fromhex(self.secret).ljust(_BLOCK, b"\0")).hex() for pad in (0x36, 0x5C)
        )
        text = f"CAST(concat_ws(',', {', '.join(parts)}) AS binary)"
        return f"left(sha2(concat(X'{outer}', unhex(sha2(concat(X'{inner}', {text}), 256))), 256), 32)"

    def condition(self, values: list[str] | None = None) -> str:
        """SQL, for statements that take no join."""
        return f"{self.hash_of(values)} IN ({', '.join(map(sql.literal, self.hashes))})" if self.hashes else "false"

    def marked(self, rows: DataFrame, values: list[str] | None = None) -> DataFrame:
        """With ERASED."""
        from pyspark.sql.functions import expr

        if ERASED in rows.columns:
            return rows
        listed = rows.sparkSession.sql(f"SELECT explode(split('{','.join(self.hashes)}', ',')) AS stow_hash")
        joined = rows.join(listed.hint("broadcast"), expr(f"{self.hash_of(values)} = stow_hash"), "left")
        return joined.selectExpr(*map(sql.name, rows.columns), f"stow_hash IS NOT NULL AS {ERASED}")

    def taken_from(self, rows: DataFrame, values: list[str] | None = None) -> DataFrame:
        return self.marked(rows, values).where(f"NOT {ERASED}").drop(ERASED)

    def taken_from_changes(self, changes: DataFrame) -> DataFrame:
        """A row whose key was updated to an erased one has still left its old key."""
        from pyspark.sql.functions import expr

        marked = self.marked(sql.fenced(changes, OP))
        moves = marked.where(f"{ERASED} AND {OP} = 'U'").selectExpr(f"{sequence_of()} AS stow_move").distinct()
        kept = marked.where(f"NOT {ERASED} OR {OP} = 'T'")
        kept = kept.join(moves.hint("broadcast"), expr(f"{OP} = 'B' AND {sequence_of()} = stow_move"), "left")
        op = f"IF(stow_move IS NULL, {OP}, 'D') AS {OP}"
        return kept.selectExpr(*(op if name == OP else sql.name(name) for name in changes.columns if name != ERASED))


def _spelled(value: str, kind: str) -> str:
    if kind.startswith("decimal"):
        zeros = sql.literal("[.]0*$|([.][0-9]*[1-9])0+$")
        return f"regexp_replace(CAST({value} AS string), {zeros}, '$1')"
    return value if kind in ("string", "binary") else f"CAST(CAST({value} AS {_WIDER.get(kind, kind)}) AS string)"


def _family(kind: str) -> str:
    """The types that spell a value alike."""
    return "number" if types.digits(kind) or kind == "boolean" else _WIDER.get(kind, kind)
