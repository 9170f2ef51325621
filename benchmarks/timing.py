"""Times of several contenders in one run."""

import statistics
import time

RUNS_IN_A_TURN = 5
FEWEST_ROUNDS = 3


def interleaved_medians(runners, seconds, rest=0.0):
    """They take turns, so that a change in the machine's load falls on all. A turn's first run only warms the cache.

    `rest` is the seconds between two turns, in which the threads of the last contender stop spinning.
    """
    times = [[] for _ in runners]
    enough = time.perf_counter() + seconds
    while time.perf_counter() < enough or len(times[0]) < FEWEST_ROUNDS * RUNS_IN_A_TURN:
        for run, taken in zip(runners, times, strict=True):
            time.sleep(rest)
            run()
            for _ in range(RUNS_IN_A_TURN):
                start = time.perf_counter()
                run()
                taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]
