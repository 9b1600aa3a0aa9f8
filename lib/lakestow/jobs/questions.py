"""Where the landing files cannot tell what happened, a table is held back, and the user is asked."""

from lakestow.errors import HeldBackError
from lakestow.jobs.options import Reply


def question(table: str, seen: str, answers: dict[Reply, str]) -> HeldBackError:
    """`answers` says for each when it is the right one, as in "If the table was truncated"."""
    commands = (f"\n  {when}: lakestow store --tables {table} --answer {word}" for word, when in answers.items())
    return HeldBackError(f"Held back: {seen} The table stays as it is until you say which.{''.join(commands)}")


def grown_load_question(table: str, file: str) -> HeldBackError:
    seen = f"{file} has grown since it was stored. That is either a reload, or the rest of a copy that was cut short."
    answers: dict[Reply, str] = {
        "apply": "If it is the rest of the old load, so that the changes stay applied",
        "skip": "If it is a reload, which replaces the changes from before it",
    }
    return question(table, seen, answers)
