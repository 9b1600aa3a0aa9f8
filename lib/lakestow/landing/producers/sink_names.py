"""The names that Kafka Connect's sinks give their files: topic, partition and first offset."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

_CONFLUENT = re.compile(r"(.+)\+(\d+)\+(\d+)(?:\.|$)")
_AIVEN = re.compile(r"(.*[^\d-].*)-(\d{1,3}|0\d{9})-(\d+)(?:\.|$)")  # it can pad the partition to ten digits
_YEAR = r"(?:19|20)\d\d"
_DATE = re.compile(rf"[-_](?:{_YEAR}-[01]\d-[0-3]\d|[0-3]\d-[0-3]\d-{_YEAR}|{_YEAR}[01]\d[0-3]\d-\d\d)[-_T\d]*(?=\.|$)")
_EXTENSIONS = re.compile(r"(\.(jsonl?|ndjson|txt|gz|bz2|snappy))+$", re.I)


@dataclass(frozen=True)
class SinkName:
    topic: str
    partition: int
    offset: int


def sink_name(name: str) -> SinkName | None:
    base = name.rpartition("/")[2]
    match = _CONFLUENT.match(base) or (None if _DATE.search(base) else _AIVEN.match(base))
    return SinkName(match[1], int(match[2]), int(match[3])) if match else None


def topic_of(name: str) -> str:
    *folders, base = name.split("/")
    folders = folders[folders.index("topics") + 1 :] if "topics" in folders else folders
    sink = sink_name(base)
    stem = sink.topic if sink else _DATE.sub("", _EXTENSIONS.sub("", base))
    names_its_topic = _CONFLUENT.match(base) or ("." in stem and (sink or _DATE.search(base)))
    return stem if names_its_topic or not folders else folders[0]


def offset_gaps(events: dict[str, int | None]) -> int:
    """From how many events each file holds, counts the files that begin past the end of the one before them."""
    partitions: dict[tuple[str, int], list[tuple[int, int | None]]] = defaultdict(list)
    for name, count in events.items():
        if sink := sink_name(name):
            partitions[sink.topic, sink.partition].append((sink.offset, count))
    return sum(
        count is not None and offset + count < following
        for files in partitions.values()
        for (offset, count), (following, _) in pairwise(sorted(files, key=lambda file: (file[0], file[1] or 0)))
    )
