"""What a run is asked to do."""

from dataclasses import dataclass
from typing import Literal, get_args

from lakestow.errors import SettingsError

# What a user can say to a table that is held back with a question.
Reply = Literal["apply", "skip", "whole", "filtered", "truncated", "expired", "accept"]
REPLIES: tuple[Reply, ...] = get_args(Reply)


@dataclass(frozen=True)
class StoreOptions:
    tables: tuple[str, ...] = ("%",)
    only: Literal["load", "changes"] | None = None
    reload: bool = False
    reload_from: float | None = None
    allow_removal: bool = False
    rebuild: bool = False
    apply: bool = False  # whatever apply_when says
    lands: bool = False
    full: bool = False  # whatever incremental_column says
    stores: bool = True
    compacts: Literal["due", "all"] | None = None
    erases: bool = False
    dry_run: bool = False  # nothing is written, not even the run's record
    one_batch: bool = False  # of changes; the rest is left for another turn
    answer: Reply | None = None

    def __post_init__(self) -> None:
        if self.only not in (None, "load", "changes") or (self.only and self.reload):
            raise SettingsError("--only takes load or changes, and cannot be used with --reload or --reload-from.")
        if self.answer not in (None, *REPLIES):
            raise SettingsError(f"--answer takes one of {', '.join(REPLIES)}.")

    @property
    def command(self) -> str:
        if self.stores:
            return "run" if self.compacts else "store"
        return "erase" if self.erases else "land" if self.lands else "compact"
