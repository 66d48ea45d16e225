"""Time two ways of doing the same work, side by side, on one thread."""

import time

from threadpoolctl import threadpool_limits


def best_times(*jobs, repeats=5):
    """Each job's best time in seconds. They take turns, so that they share the machine's moods."""
    best = [float("inf")] * len(jobs)
    with threadpool_limits(1):
        for _ in range(repeats + 1):
            for index, job in enumerate(jobs):
                start = time.perf_counter()
                job()
                best[index] = min(best[index], time.perf_counter() - start)
    return best


def compare(work, ours, theirs, repeats=5):
    """Print one line of a Markdown table: the work, both times, and their ratio."""
    our_time, their_time = best_times(ours, theirs, repeats=repeats)
    ratio = their_time / our_time
    print(
        f"| {work} | {our_time * 1e3:,.1f} ms | {their_time * 1e3:,.1f} ms "
        f"| {ratio:.{1 if ratio > 0.95 else 2}f}x |",
        flush=True,
    )
