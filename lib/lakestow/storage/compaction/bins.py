"""Which files are worth rewriting, and into how many. It goes by sizes alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate

HOLLOW = 0.2  # the share of deleted rows at which a file is rewritten, however large
_FILES_WHEN_DUE = 8
_FILES_WHILE_OPEN = 32


@dataclass(frozen=True)
class DataFile:
    path: str
    size: int
    deleted: float = 0  # the share of its rows that a deletion vector hides

    @property
    def live(self) -> int:
        return round(self.size * (1 - self.deleted))


@dataclass(frozen=True)
class Policy:
    target: int
    only_due: bool = False  # wait for several files, as a run that comes every minute must
    dry_run: bool = False
    cores: int = 1

    def fewest_files(self, partition_name: str | None) -> int:
        """`partition_name` is that of a time partition, which gets no more files once it has ended."""
        start, _, end = (partition_name or "").partition("_")
        if not end:
            return _FILES_WHEN_DUE if self.only_due else 2
        now = f"{datetime.now(UTC):%Y%m%dT%H%M%S}"
        return _FILES_WHILE_OPEN if start <= now and (len(end) > len(now) or now < end) else 2


@dataclass(frozen=True)
class Compacted:
    """The files that were rewritten, and those that they became."""

    files_before: int = 0
    bytes_before: int = 0
    files_after: int = 0
    bytes_after: int = 0

    def __add__(self, other: "Compacted") -> "Compacted":
        return Compacted(
            *(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @staticmethod
    def of(before: Sequence[int], after: Sequence[int]) -> "Compacted":
        return Compacted(len(before), sum(before), len(after), sum(after))


def estimate(bins: Sequence[Sequence[DataFile]]) -> Compacted:
    return Compacted.of(
        [file.size for each in bins for file in each], [sum(file.live for file in each) for each in bins]
    )


def bins_of(files: Sequence[DataFile], policy: Policy, partition_name: str | None = None) -> list[list[DataFile]]:
    """Each bin is to become one file. Files stay in the order given, so neighbours share a bin."""
    chosen = {*_small(files, policy, partition_name), *(file for file in files if file.deleted >= HOLLOW)}
    ordered = [file for file in files if file in chosen]
    left = sum(file.live for file in ordered)
    count = math.ceil(left / (0.97 * policy.target))  # whole files never fill a bin exactly
    # More bins keep every core busy, as long as none comes out small.
    most, even = int(left / (0.55 * policy.target)), math.ceil(count / policy.cores) * policy.cores
    count = even if even <= most else max(count, min(most, policy.cores))
    bins: list[list[DataFile]] = []
    size = share = 0.0
    for file in ordered:
        if not bins or (size >= share and len(bins) < count) or size + file.live > policy.target:
            bins.append([])
            size, share = 0, left / max(1, count - len(bins) + 1)
        bins[-1].append(file)
        size, left = size + file.live, left - file.live
    return [each for each in bins if len(each) > 1 or each[0].deleted >= HOLLOW]


def _small(files: Sequence[DataFile], policy: Policy, partition_name: str | None) -> list[DataFile]:
    """A file joins only when the smaller ones outweigh it. So it doubles each time, and is rewritten few times."""
    small = sorted((file for file in files if file.live < policy.target / 2), key=lambda file: file.live)
    least = policy.target / (1024 if policy.only_due else 128)  # rewriting so little costs next to nothing
    weights = [max(file.live, least) for file in small]
    outweighed = (n + 1 for n, total in enumerate(accumulate(weights)) if weights[n] <= 1.25 * (total - weights[n]))
    count = max(outweighed, default=0)
    return small[:count] if count >= policy.fewest_files(partition_name) else []
