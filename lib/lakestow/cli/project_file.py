"""Prints the project file that `init` proposes."""

import json
import re
from pathlib import Path

from lakestow.config.models import FILL_IN
from lakestow.jobs.propose import Proposal, TableProposal


def project_file(proposal: Proposal, landing: str, name: str) -> str:
    lines = [
        "# Relative paths start at this file's folder.",
        f"project: {_scalar(name)}",
        "landing:",
        f"  path: {_scalar(landing)}",
        f"  producer: {proposal.producer}",
        *["  # timestamp_column: NAME   # if the task adds one; leave it out of column_names"]
        * (proposal.producer == "dms"),
        "storage:",
        f"  path: {'../storage' if Path.cwd().is_relative_to(Path(landing).resolve()) else 'storage'}",
        "# sensitive_columns: [table.column]   # never written anywhere",
        "tables:",
        *(line for table in proposal.tables for line in _table(table)),
    ]
    if any(FILL_IN in line for line in lines):
        lines.insert(0, f"# Replace each {FILL_IN} before the first run.")
    return "\n".join(lines) + "\n"


def _table(table: TableProposal) -> list[str]:
    lines = []
    if table.error:
        lines.append(_comment(f"This table cannot be read yet. {table.error}"))
    if table.source_table:
        lines.append(f"source_table: {_scalar(table.source_table)}")
    if table.text:
        lines.append(f"landing: {{text: {json.dumps(table.text)}}}")
    if table.column_names:
        lines.append(
            f"column_names: {_list(table.column_names)}   # in the files' order; give their types under columns"
        )
    if table.known_keys:
        lines.append(_comment(f"keys, from the files: {', '.join(table.known_keys)}"))
    elif table.keys:
        lines.append(f"keys: {_list(table.keys)}   # {table.why_keys}")
    elif table.why_keys:
        lines.append(f"# keys: [id]   # {table.why_keys}")
    if known := table.known_columns:
        listed = ", ".join(f"{name} {kind}" for name, kind in list(known.items())[:6])
        lines.append(_comment(f"types, from the files: {listed}{f', and {len(known) - 6} more' * (len(known) > 6)}"))
    if table.columns:
        lines.append("columns:   # proposed from a sample; other text stays text")
        lines += (
            f"  {_scalar(name)}: {_scalar(kind)}{f'   # {why}' * bool(why)}"
            for name, (kind, why) in table.columns.items()
        )
    return [f"  {_scalar(table.name)}:", *(f"    {line}" for line in lines)]


def _scalar(text: str) -> str:
    return text if re.fullmatch(r"[\w./][\w./-]*", text) else json.dumps(text, ensure_ascii=not text.isprintable())


def _list(names: list[str]) -> str:
    return f"[{', '.join(map(_scalar, names))}]"


def _comment(text: str) -> str:
    return "# " + "".join(character if character.isprintable() else " " for character in text)
