"""What a Delta table's commits did, and whether they are whole."""

from __future__ import annotations

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from lakestow.errors import LakestowError
from lakestow.files import files_at, read_bytes
from lakestow.storage.delta_address import ByName, ByPath, commits
from lakestow.storage.delta_files import file_identity

# A catalog tells only a commit's operation. These leave the rows as they are.
_KEEPS_ROWS = (
    "OPTIMIZE",
    "VACUUM",
    "REORG",
    "SET ",
    "UNSET ",
    "CHANGE COLUMN",
    "ADD ",
    "UPGRADE",
    "COMPUTE",
    "CLUSTER",
)


class DamagedCommitError(LakestowError):
    def __init__(self, path: str, fault: str) -> None:
        super().__init__(
            f"The commit {path} is damaged: {fault}, as after a power cut. Nothing was written on top of it. "
            "Run store --reload, which removes that commit and starts the table again from its landing files."
        )
        self.path = path


@dataclass(frozen=True)
class Commit:
    version: int
    operation: str
    by_spark: bool = True
    # Of each data file that it changed rows with: 1 if it was added, and -1 if it was removed.
    files: dict[object, int] = field(default_factory=dict)


def commits_after(address: ByPath | ByName, version: int) -> list[Commit]:
    """Those that changed rows."""
    if isinstance(address, ByName):
        newer = address.version() - version
        history = address.spark.sql(f"DESCRIBE HISTORY {address.name} LIMIT {newer}").collect() if newer > 0 else []
        changing = (row for row in reversed(history) if not row.operation.startswith(_KEEPS_ROWS))
        return [Commit(row.version, row.operation, files={row.version: 1}) for row in changing]
    read = (_read_commit(path) for path in commits(address.path) if _version(path) > version)
    return [commit for commit in read if commit.files]


def cancel_out(some: list[Commit]) -> bool:
    """Whether they leave the files that there were before them, as a DELETE and a RESTORE may."""
    net: Counter[object] = Counter()
    for commit in some:
        net.update(commit.files)
    return not any(net.values())


def commit_path(table_path: str, version: int) -> str:
    return f"{table_path}/_delta_log/{version:020d}.json"


def fingerprint(address: ByPath | ByName, version: int) -> str:
    """Of a commit's file. It is empty where there is none, and a file that is not whole is refused."""
    if isinstance(address, ByName):
        return ""
    path = commit_path(address.path, version)
    if (content := read_bytes(path)) is None:
        return ""
    _actions(path, content)
    return hashlib.sha256(content).hexdigest()[:16]


def remove_from(commit: str) -> None:
    """Removes a commit and all later ones, with their checkpoints and checksums, the newest first."""
    folder, files = commit.rpartition("/")[0], files_at(commit)
    versions = {name: int(found[1]) for name in files.children(folder) if (found := re.match(r"\.?(\d{20})\.", name))}
    later = [name for name, version in versions.items() if version >= _version(commit)]
    if any(".checkpoint." in name for name in later):
        files.delete(f"{folder}/_last_checkpoint")
    for name in sorted(later, key=versions.__getitem__, reverse=True):
        files.delete(f"{folder}/{name}")


def _version(path: str) -> int:
    return int(path.rpartition("/")[2].removesuffix(".json"))


def _read_commit(path: str) -> Commit:
    actions = _actions(path, read_bytes(path) or b"")
    about: dict[str, Any] = next((action["commitInfo"] for action in actions if "commitInfo" in action), {})
    files: Counter[object] = Counter()
    for action in actions:
        for kind, change in (("add", 1), ("remove", -1)):
            if kind in action and action[kind].get("dataChange"):
                files[file_identity(action[kind])] += change
    by_spark = str(about.get("engineInfo")).startswith(("Apache-Spark", "Databricks"))
    return Commit(_version(path), about.get("operation", "a write"), by_spark, files)


def _actions(path: str, content: bytes) -> list[dict[str, Any]]:
    try:
        actions = [json.loads(line) for line in content.splitlines() if line.strip()]
    except ValueError:
        raise DamagedCommitError(path, "it is cut short") from None
    if not actions:
        raise DamagedCommitError(path, "it is empty")
    return actions
