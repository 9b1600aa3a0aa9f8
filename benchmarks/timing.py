import time


def timed(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def check_equal(digests):
    if len(set(digests.values())) != 1:
        raise SystemExit(f"The results differ, so the times mean nothing: {digests}")
