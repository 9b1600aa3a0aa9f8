"""The live files of a Delta table, from its log and without Spark."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from lakestow.files import files_at, read_bytes

Action = dict[str, Any]  # as the log spells it


@dataclass(frozen=True)
class LiveFile:
    name: str  # from the table's folder down
    partition: str
    size: int
    rows: int | None = None


def live_files(path: str) -> list[LiveFile]:
    files = []
    for action in live_actions(path):
        rows = json.loads(action.get("stats") or "{}").get("numRecords")
        rows = rows and rows - action.get("deletionVector", {}).get("cardinality", 0)
        files.append(
            LiveFile(unquote(action["path"]), str(sorted(action["partitionValues"].items())), action["size"], rows)
        )
    return files


def live_actions(path: str) -> list[Action]:
    live: dict[tuple[str, str], Action] = {}
    for kind, action in _actions(f"{path}/_delta_log"):
        identity = file_identity(action)
        if kind == "remove":
            live.pop(identity, None)
        else:
            live[identity] = {
                name: dict(value) if name in ("partitionValues", "tags") else value  # a checkpoint's are lists of pairs
                for name, value in action.items()
                if value is not None and not name.endswith("_parsed")
            }
    return list(live.values())


def file_identity(action: Action) -> tuple[str, str]:
    """A data file with other dead rows counts as another file."""
    vector = action.get("deletionVector") or {}
    return action["path"], f"{vector.get('pathOrInlineDv')}@{vector.get('offset')}"


def checkpointed_batch(path: str, application: str) -> int:
    """For when the commit that carried it has been cleaned up."""
    _, actions = _checkpoint(f"{path}/_delta_log", "txn")
    return max((action["version"] for action in actions if action["appId"] == application), default=0)


def _actions(folder: str) -> Iterator[tuple[str, Any]]:
    start, adds = _checkpoint(folder, "add")
    yield from (("add", action) for action in adds)
    for name in files_at(folder).children(folder):
        if re.fullmatch(r"\d+\.json", name) and name.partition(".")[0] > start:
            for line in (read_bytes(f"{folder}/{name}") or b"").splitlines():
                yield from ((kind, action) for kind, action in json.loads(line).items() if kind in ("add", "remove"))


def _checkpoint(folder: str, kind: str) -> tuple[str, list[Any]]:
    """The version of the last whole one, and its actions of one kind."""
    checkpoints = defaultdict(list)
    for name in files_at(folder).children(folder):
        if match := re.fullmatch(r"(\d+)\.checkpoint\.(?:\d+\.(\d+)\.)?parquet", name):
            checkpoints[match[1], int(match[2] or 1)].append(name)
    last, actions = max((each for each, parts in checkpoints.items() if len(parts) == each[1]), default=("", 0)), []
    for name in checkpoints[last]:
        import pyarrow.parquet

        part = pyarrow.parquet.ParquetFile(io.BytesIO(read_bytes(f"{folder}/{name}") or b"")).read([kind])
        actions += part.column(kind).drop_null().to_pylist()
    return last[0], actions
