import pytest

from suites.base import digest, seeded
from suites.errors import InputError
from suites.procbench.settings import ProcBenchSettings
from suites.procbench.suite import ProcBenchSuite
from suites.procbench.tasks import TASKS

WORKED = {
    "sort": ("String: cbab", ["abcb", "abbc"]),
    "gather": ("Strings: [abc, de1]\nSets of Numbers: [(1, 1, 2), (0, 0, 1)]", ["e1", "e1a"]),
    "count": ("Strings:\n['a0b7', 'xyz']", [["a0b7", 2, 7, 14], ["xyz", 3, 0, 0], 14]),
    "search": ("Strings: [aaa, abab]\nSubstrings: [aa, ab]", [[1, 0], [1, 2]]),
    "copy": ("Strings: [ab, c]\nIndices: [1, 1, 0]", ["c", "cc", "ccab"]),
    "substitute": ("Pairs:\n(a, b)\n(b, c)\nString:\naxb", ["bxb", "bxb", "bxc"]),
    "encode": ("String:\n0010", [["0_2"], ["0_2", "1_1"], ["0_2", "1_1", "0_1"]]),
    "split1": ("String:\nabcd\nPositions:\n1, 3", [["a", "bcd"], ["a", "bc", "d"]]),
    "split2": ("String:\nabcd\nIndices:\n(0, 1), (1, 1)", [["a", "bcd"], ["a", "b", "cd"]]),
    "compose": (
        "Rules:\na, b -> x\nb, c -> y\ny, d -> z\na, z -> w\nInitial state:\na, b, c, d",
        [["a", "y", "d"], ["a", "z"], ["w"]],
    ),
    "decompose": ("characters: aa\nrules:\na -> bx\nb -> yz", ["bxa", "yzxa", "yzxbx", "yzxyzx"]),
    "rhythm": ("Sequence 1: 1, 2\nSequence 2: a, b, c\nN: 4", ["1a", "1a2b", "1a2b1c", "1a2b1c2a"]),
    "compare": ("Target: abc\nCandidate: abx, ayc, abc, abz", ["ab", "a", ["ab", "a", "abc"]]),
    "count2": ("Sentence:\nAba z", [[2, 1] + [0] * 24, [2, 1] + [0] * 23 + [1]]),
    "decode": ("Sentence: 1x2 0x3", ["11", "11000"]),
    "push_pop": ("Initial string: a\nActions: pop_left, push_right(b), push_left(c)", ["", "b", "cb"]),
    "rotate": ("String:\nabcde\nIndices:\n(1, 4), (0, 5)", ["adbce", "eadbc"]),
    "fill_word": ("Sentence:\n[11] and [1]\nList:\n[(1, x), (11, y)]", ["[11] and x", "y and x"]),
    "delete_char": ("String: abab\nSteps:\n1. b\n2. a", ["aab", "ab"]),
    "delete_word": ("Sentence:\nTo top to go to\nWords: [to, go]", ["To top go to", "To top to"]),
    "cumulate": ("N = 4\nOperations: [Add 2, Multiply 3]", [6, 18]),
    "move_cyclic": ("Initial array:\n-x-\nOperations: [(left, 2), (right, 4)]", ["--x", "x--"]),
    "find_cyclic": ("String: ab1\nCommand: ['b', '3']", [["1", 2], ["a", 1], "b"]),
}


def items(**settings):
    return list(ProcBenchSuite(ProcBenchSettings(**settings)).items())


@pytest.mark.parametrize("name", TASKS)
def test_solver_gives_the_worked_states(name):
    question, states = WORKED[name]
    assert list(TASKS[name].solve(question)) == states


@pytest.mark.parametrize("task", TASKS.values(), ids=TASKS)
def test_a_question_takes_exactly_the_steps_asked_for(task):
    for steps in [*range(2, 26), 26, 37, 60, task.max_steps]:
        for sample in range(4 if steps < 26 else 1):
            assert len(list(task.solve(task.draw(seeded(steps, sample), steps)))) == steps


def test_tasks_are_numbered_as_in_the_paper_and_can_be_told_apart():
    assert [task.number for task in TASKS.values()] == list(range(1, 24))
    formats = [task.state_format for task in TASKS.values()]
    assert all(sum(one in other for other in formats) == 1 for one in formats)


def test_a_smaller_grid_is_part_of_a_larger_one():
    larger = items(steps=(2, 9, 25), samples=3)
    smaller = items(tasks=("sort", "compose"), steps=(25, 9, 9), samples=2)
    assert len(smaller) == 8
    assert all(item in larger for item in smaller)


def test_a_task_that_is_named_twice_gives_a_search_all_the_items_that_it_asks_for():
    source = ProcBenchSuite(ProcBenchSettings(tasks=("sort", "copy", "sort"))).by_length()
    assert len(source.draw(3, range(12))) == 12


def test_items_are_the_same_in_every_release():
    assert digest(*(item.data["question"] for item in items(steps=(2, 12), samples=2))) == "2275756068c8943a"


def test_neighbouring_seeds_share_no_item():
    first, second = ({item.data["question"] for item in items(steps=(10,), seed=seed)} for seed in (1, 2))
    assert len(first) == 230
    assert not first & second


def test_a_task_with_few_questions_does_not_repeat_one_early():
    assert len({item.data["question"] for item in items(tasks=("decode",), steps=(2,), samples=100)}) == 100


def test_bands():
    found = items(tasks=("cumulate",), steps=(2, 6, 7, 16, 17, 25, 26), samples=1)
    assert [item.axes["band"] for item in found] == [
        *["short"] * 2,
        *["medium"] * 2,
        *["long"] * 2,
        "extended",
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": ("sorts",)}, "Did you mean sort"),
        ({"steps": (150,)}, "compose task goes up to 100 steps"),
        ({"tasks": ("sort",), "steps": (10**9,)}, "sort task goes up to 200"),
        ({"steps": ()}, "suite.steps is empty"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        ProcBenchSettings(**settings)
