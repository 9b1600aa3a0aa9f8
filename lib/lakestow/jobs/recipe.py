"""Whether the stored rows were made under the settings that hold now."""

import hashlib
import json
from typing import Any

from lakestow.config import types
from lakestow.jobs.pending import Pending
from lakestow.landing.columns import names_of, spelling
from lakestow.landing.source import LandingTable
from lakestow.state.ledger import TableState


def recipe_of(table: LandingTable) -> dict[str, Any]:
    """The settings that decide what the stored rows hold. Rows stored under other ones are not exact."""
    settings = table.settings
    recipe = settings.model_dump(
        include={"order_by", "op_column", "partial_updates", "snapshots", "rename", "drop", "computed", "where"},
        exclude_defaults=True,
    )
    for key in recipe.keys() & {"computed", "where"}:  # they may hold a secret, such as a salt
        recipe[key] = digest_of(recipe[key])
    landing = {"producer", "timestamp_column", "sequence_column", "before_prefix", "header_prefix"}
    recipe |= settings.landing.model_dump(include=landing, exclude_defaults=True)
    return recipe | {"encodings": {name.lower(): kind for name, kind in settings.encodings.items()}}


def digest_of(setting: object) -> str:
    return hashlib.sha256(json.dumps(setting, sort_keys=True).encode()).hexdigest()


def why_start_again(table: LandingTable, state: TableState, pending: Pending) -> str | None:
    if state.source.lower() != table.source.full_name.lower():
        return f"its source is now {table.source.full_name}, not {state.source}"
    recipe, schema, keys = recipe_of(table), state.schema, table.settings.keys

    def stored(name: str) -> str | None:
        return next(filter(None, (spelling(schema, each) for each in reversed(names_of(name, table)))), None)

    def differs(key: str) -> bool:
        now, then = recipe.get(key), state.recipe.get(key)
        if key in ("encodings", "rename", "drop"):  # what is said of a column that is still to come changes nothing
            now, then = (each if isinstance(each, dict) else dict.fromkeys(each or [], "") for each in (now, then))
            return any(
                now.get(name) != then.get(name) and (name in then or spelling(schema, name) or stored(name))
                for name in now | then
            )
        return now != then

    changed = [key for key in sorted(recipe | state.recipe) if differs(key)]
    if schema.columns and keys is not None and set(map(stored, keys)) != set(schema.keys):
        changed.append("keys")
    if any(map(stored, table.sensitive)) or set(state.hidden) - table.sensitive:
        changed.append("sensitive_columns")
    for name, kind in table.settings.columns.items():
        held = schema.columns.get(stored(name) or "", kind)
        if types.widen(held, kind) is None:
            changed.append(f"columns.{name}")
    return f"the setting {changed[0]} changed" if changed else pending.misread
