"""Choosing the files to compact, and what Delta is told of the result."""

import json
import random
from datetime import UTC, datetime

import pytest

from lakestow.storage.compaction.bins import DataFile, Policy, bins_of
from lakestow.storage.compaction.statistics import merged_statistics

MB = 1 << 20


def files_of(*sizes):
    return [DataFile(str(number), int(size * MB)) for number, size in enumerate(sizes)]


def compacted(files, policy):
    bins = bins_of(files, policy)
    gone = {file for each in bins for file in each}
    return [file for file in files if file not in gone] + [
        DataFile(f"({each[0].path})", sum(file.live for file in each)) for each in bins
    ], sum(file.size for file in gone)


def test_only_what_is_worth_rewriting_is_chosen():
    policy = Policy(128 * MB)
    assert [[file.path for file in each] for each in bins_of(files_of(100, 0.01, 50, 0.3, 0.02), policy)] == [
        ["1", "3", "4"]
    ]
    assert bins_of(files_of(100, 70, 0.01), policy) == []
    assert bins_of([hollow := DataFile("a", 120 * MB, deleted=0.3), DataFile("b", 120 * MB, deleted=0.1)], policy) == [
        [hollow]
    ]
    assert [len(each) for each in bins_of(files_of(*[1] * 340), Policy(128 * MB, cores=2))] == [85] * 4


def test_the_open_partition_waits_for_many_files():
    year, policy = datetime.now(UTC).year, Policy(128 * MB, only_due=True)
    now, past = (f"{start}0101T000000_{start + 1}0101T000000" for start in (year, year - 1))
    assert [
        bool(bins_of(files_of(*[1] * count), policy, name))
        for count, name in [(2, past), (31, now), (32, now), (7, None), (8, None)]
    ] == [True, False, True, False, True]


@pytest.mark.parametrize("seed", range(5))
def test_bins_keep_under_the_target_and_come_to_rest(seed):
    rng = random.Random(seed)
    for _ in range(50):
        files, policy = (
            files_of(*(rng.expovariate(1 / rng.choice([0.1, 5, 40])) for _ in range(rng.randrange(200)))),
            Policy(128 * MB, cores=rng.choice([1, 2, 16])),
        )
        assert all(sum(file.size for file in each) <= policy.target for each in bins_of(files, policy))
        for _ in range(3):
            files, _ = compacted(files, policy)
        assert bins_of(files, policy) == []


@pytest.mark.parametrize("size", [0.2, 1, 10])
def test_over_a_long_stream_each_byte_is_rewritten_a_few_times(size):
    files, rewritten = [], 0
    for number in range(3000):
        files, more = compacted([*files, DataFile(f"n{number}", int(size * MB))], Policy(128 * MB, only_due=True))
        rewritten += more
    assert rewritten / (3000 * size * MB) < 5 and sum(file.size < 64 * MB for file in files) < 16


def test_statistics_are_merged_exactly_or_left_out():
    one = '{"numRecords":2,"minValues":{"n":10,"d":0.10000000000000000000000002,"s":{"t":"b"},"at":"2027-01-01T05:00:00.000+05:45","x":1},"maxValues":{"f":"NaN"},"nullCount":{"n":1}}'
    other = '{"numRecords":3,"minValues":{"n":9,"d":0.10000000000000000000000001,"s":{"t":"a"},"at":"2027-01-01T01:00:00.000Z"},"maxValues":{"f":1.5},"nullCount":{"n":2}}'
    assert json.loads(merged_statistics([one, other]), parse_float=str) == {
        "numRecords": 5,
        "minValues": {"n": 9, "d": "0.10000000000000000000000001", "s": {"t": "a"}},
        "maxValues": {},
        "nullCount": {"n": 3},
    }
    assert merged_statistics([one, None]) is None
