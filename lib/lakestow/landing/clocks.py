"""What a table's files show of the distance between two clocks.

The time in a file's name may be in any zone, and its modification time may be the time of a copy. A copy only ever
makes a file look later, and gives many files nearly one time. So a distance is believed where files that landed
well apart agree on it.
"""

import zoneinfo
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

HOUR = 3600
FURTHEST_ZONE = 15 * HOUR
TOLERANCE = 300  # for writing a file, and for clocks that are a little off
_LONGEST_OPEN = 720  # from the time in a file's name until it is closed
_NEAREST = 200


@dataclass(frozen=True)
class FileTimes:
    name: str
    own: float  # in its name, or of its last commit, read as UTC
    landed: float  # its modification time when it was first seen

    @property
    def distance(self) -> float:
        return self.landed - self.own


def shown_distance(files: Iterable[FileTimes], at: float) -> float | None:
    """How far the files' own times were behind their modification times, around a moment. None if they do not show."""
    in_reach = (file for file in files if abs(file.distance) <= FURTHEST_ZONE)
    near = sorted(in_reach, key=lambda file: abs(file.landed - at))[:_NEAREST]

    def is_believed(file: FileTimes) -> bool:
        if file.distance <= TOLERANCE:  # no copy explains that
            return True
        return any(
            abs(other.distance - file.distance) <= TOLERANCE and abs(other.landed - file.landed) > 2 * TOLERANCE
            for other in near
        )

    believed = [file.distance for file in near if is_believed(file)]
    if not believed:
        return None
    least = min(believed)
    if _is_an_hour(believed[0] - least):  # summer time ended, and the nearest files have the later clock
        least += HOUR
    # Some files are open for longer than others, and a change that is replayed needlessly is the lesser harm.
    return max((file.distance for file in near if file.distance <= least + _LONGEST_OPEN), default=least)


def named_in_repeated_hour(files: Iterable[FileTimes]) -> set[str]:
    """The files that were named the second time that their hour came round, on a night when clocks went back."""
    hours: dict[int, list[FileTimes]] = defaultdict(list)
    for file in files:
        hours[int(file.own // HOUR)].append(file)
    again = set()
    for hour, members in hours.items():
        least = min(file.distance for file in members)
        later = [file.name for file in members if _is_an_hour(file.distance - least)]
        if later and _comes_twice_somewhere(hour):
            again.update(later)
    return again


def _is_an_hour(seconds: float) -> bool:
    return abs(seconds - HOUR) <= TOLERANCE


@cache
def _comes_twice_somewhere(hour: int) -> bool:
    moment = datetime.fromtimestamp(hour * HOUR + HOUR // 2, UTC)
    first_times = (moment.replace(tzinfo=zoneinfo.ZoneInfo(name)) for name in zoneinfo.available_timezones())
    return any(first.timestamp() < first.replace(fold=1).timestamp() for first in first_times)
