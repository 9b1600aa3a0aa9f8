"""What a table's files were when a run last finished with it, kept so that `status` need not look."""

from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress

from lakestow.documents import DamagedError, Document, read_document

SIZE_STEPS = (64 << 10, 1 << 20, 8 << 20, 32 << 20, 128 << 20)


class Footprint(Document):
    rows: int | None  # where the format knows without reading them
    files: int
    bytes: int
    small_files: int  # under a quarter of the target size, in a partition with another such
    sizes: list[int]  # how many files lie below each of SIZE_STEPS, and above the last


def footprint_of(partitions: Iterable[list[int]], rows: int | None, target: int) -> Footprint:
    found = Footprint(rows=rows, files=0, bytes=0, small_files=0, sizes=[0] * (len(SIZE_STEPS) + 1))
    for sizes in partitions:
        small = sum(size < target / 4 for size in sizes)
        found.files, found.bytes = found.files + len(sizes), found.bytes + sum(sizes)
        found.small_files += small if small > 1 else 0
        for size in sizes:
            found.sizes[bisect_right(SIZE_STEPS, size)] += 1
    return found


def footprint_path(state_path: str, table: str) -> str:
    return f"{state_path}/status/{table}.files.json"


def read_footprint(state_path: str, table: str) -> Footprint | None:
    with suppress(DamagedError):
        return read_document(Footprint, footprint_path(state_path, table))
    return None
