from orchestrator.planning.jobs import EarlyStoppingQueue
from orchestrator.runs.early_stopping import Cell

SIZE, PRECISION = 2000, 0.05


def drain(queue, verdict):
    taken = []
    while jobs := queue.take(10):
        taken += jobs
        for job in jobs:
            queue.record(job, verdict(job))
    return taken


def test_a_cell_stops_once_settled_and_the_uncertain_one_goes_on():
    cells = [Cell(list(range(start, start + SIZE)), {}, PRECISION) for start in (0, SIZE)]
    queue = EarlyStoppingQueue(cells)
    taken = drain(queue, lambda job: job < SIZE or job % 2 == 0)
    certain = sum(job < SIZE for job in taken)
    assert 20 < certain < len(taken) - certain < SIZE
    assert len(queue) == 0


def test_quick_replies_cannot_settle_a_cell_ahead_of_a_slow_one():
    queue = EarlyStoppingQueue([Cell(list(range(SIZE)), {}, PRECISION)])
    slow, *quick = queue.take(500)
    for job in quick:
        queue.record(job, True)
    assert len(queue) == SIZE - 500
    queue.record(slow, False)
    assert len(queue) == 0


def test_gaps_that_a_crash_left_are_filled_even_in_a_settled_cell():
    results = {job: True for job in range(600) if job not in (550, 570)}
    queue = EarlyStoppingQueue([Cell(list(range(SIZE)), results, PRECISION)])
    assert len(queue) == 2
    assert drain(queue, lambda _: True) == [550, 570]


def test_a_failure_in_a_settled_cell_is_all_that_is_sent_again():
    results = {job: None if job == 3 else True for job in range(600)}
    queue = EarlyStoppingQueue([Cell(list(range(SIZE)), results, PRECISION)], failed=[3])
    assert len(queue) == 1
    assert drain(queue, lambda _: True) == [3]
