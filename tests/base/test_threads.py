import threading

import pytest

from cveval import InputError
from cveval.base.threads import even_ranges, map_tasks, stream_tasks, thread_count


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_results_come_in_order(threads):
    done = [threading.Event() for _ in range(100)]

    def task(item):
        # Of each two, the later one ends first.
        if threads > 1 and item % 2 == 0:
            done[item + 1].wait()
        done[item].set()
        return -item

    assert map_tasks(task, range(100), threads) == [-item for item in range(100)]


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_first_error_wins_and_stops_the_rest(threads):
    started, consumed, later = [], [], threading.Event()

    def task(item):
        started.append(item)
        if item > 3:
            later.set()
        elif item == 3 and threads > 1:
            later.wait()
        if item >= 3:
            raise ValueError(item)
        return item

    with pytest.raises(ValueError, match=r"^3$"):
        stream_tasks(task, range(1000), threads, consumed.append)
    assert consumed == [0, 1, 2]
    assert len(started) < 40


def test_ranges_cover_everything_once():
    assert [i for part in even_ranges(103, 3, 10) for i in range(*part)] == list(range(103))


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_bad_thread_counts_are_refused(threads):
    with pytest.raises(InputError, match="threads"):
        thread_count(threads)
