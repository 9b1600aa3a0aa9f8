import time
from functools import partial
from statistics import geometric_mean, median

from workload import batch_rows, digest, parts


def timed(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def check_equal(digests):
    if len(set(digests.values())) != 1:
        raise SystemExit(f"The results differ, so the times mean nothing: {digests}")


def in_turn(ways, turn):
    """Each one's seconds. They take turns to go first."""
    names = list(ways)
    seconds = {name: timed(ways[name]) for name in names[turn % len(names) :] + names[: turn % len(names)]}
    return {name: seconds[name] for name in names}


def race(spark, contenders, folder, work, rows, batches, pattern):
    """Loads each contender from `folder`/base, and gives its seconds for each batch."""
    for contender in contenders.values():
        contender.load(parts(folder / "base"))
    turns = []
    for number in range(batches):
        batch_rows(spark, rows, rows // 100, number, pattern).write.parquet(str(work / f"batch{number}"))
        turns.append(apply_all(contenders, parts(work / f"batch{number}")[0], number))
    check_equal({name: digest(contender.read()) for name, contender in contenders.items()})
    return {name: [turn[name] for turn in turns] for name in contenders}


def apply_all(contenders, file, number):
    return in_turn({name: partial(each.apply, file, number) for name, each in contenders.items()}, number)


def medians(turns):
    return {name: median(turn[name] for turn in turns) for name in turns[0]}


def show_patterns(title, seconds, against=lambda name: "lakestow"):
    print(f"\n{title}\n\n| Way | Recent keys | Uniform keys | Ratio (geometric mean) |\n|---|---|---|---|")
    for name in seconds["recent"]:
        ratio = geometric_mean(times[name] / times[against(name)] for times in seconds.values())
        print(f"| {name} | {seconds['recent'][name]:.2f} | {seconds['uniform'][name]:.2f} | {ratio:.2f}x |", flush=True)
