"""The judge agrees with one that lists every valid order, and that shares no code with it."""

import itertools
import json
import random

from tests.suites.runbook.playing import scores, suite_of

# A call is a tool and a number. `flag` reads whether its number is odd, and `flaky` fails the first time.
READS, WRITES = ("look", "flag"), ("put", "flaky")
TOOLS = {
    "look": {"reads": {"n": "integer"}},
    "flag": {"reads": {"n": "integer"}, "returns": {"odd": "n % 2 == 1"}},
    "put": {"writes": {"n": "integer"}},
    "flaky": {"writes": {"n": "integer"}, "fails": [{"error": "down"}]},
}


def drawn_step(rng, depth, flaky):
    kind = rng.choice(
        [
            "look",
            "put",
            "put",
            "flaky",
            *(["any_order", "one_of", "optional", "in_order", "if"] * bool(depth)),
        ]
    )
    if kind == "flaky":
        return kind, next(flaky)
    if kind in ("look", "put"):
        return kind, rng.randint(1, 3)
    inner = [drawn_step(rng, depth - 1, flaky) for _ in range(2)]
    return (kind, rng.randint(1, 2), *inner) if kind == "if" else (kind, inner)


def written(step):
    def call(tool, n, **rest):
        return {"call": tool, "with": {"n": n}, "instruction": "Do it.", **rest}

    if step[0] == "if":
        branch = {
            "if": "seen.odd",
            "instruction": "If odd",
            "steps": [written(step[2])],
            "else": [written(step[3])],
        }
        return {"in_order": [call("flag", step[1], **{"as": "seen"}), branch]}
    if step[0] in TOOLS:
        return call(*step, retries=1 if step[0] == "flaky" else 0)
    return {step[0]: [written(each) for each in step[1]]}


def interleavings(first, second):
    if not first or not second:
        return [first + second]
    return [(first[0], *rest) for rest in interleavings(first[1:], second)] + [
        (second[0], *rest) for rest in interleavings(first, second[1:])
    ]


def orders(step):
    kind = step[0]
    if kind in TOOLS:
        return {(step, step)} if kind == "flaky" else {(step,)}
    if kind == "if":
        return {(("flag", step[1]), *rest) for rest in orders(step[2] if step[1] % 2 else step[3])}
    if kind == "one_of":
        return set().union(*map(orders, step[1]))
    found = {()}
    for each in map(orders, step[1]):
        pairs = list(itertools.product(found, each))
        found = {mix for a, b in pairs for mix in (interleavings(a, b) if kind == "any_order" else [a + b])}
    return found | ({()} if kind == "optional" else set())


def calls_allowed(order, calls):
    """How many calls come before the first that this order forbids. The ending counts as one more."""
    left, spare = list(order), []
    for at, call in enumerate([*calls, None]):
        if call and call[0] in READS:
            spare.append(call)
            continue
        while left and left[0] in spare:
            spare.remove(left.pop(0))
        if (left.pop(0) if left else None) != call:
            return at
    return len(calls) + 1


def changed(rng, calls):
    calls = list(calls)
    for _ in range(rng.randint(0, 2)):
        at, to = rng.randrange(len(calls) or 1), rng.randint(0, len(calls))
        moved = calls[at : at + 1]
        match rng.choice(["drop", "move", "double", "add"]):
            case "drop":
                del calls[at : at + 1]
            case "move":
                del calls[at : at + 1]
                calls[to:to] = moved
            case "double":
                calls[to:to] = moved
            case "add":
                calls.insert(to, (rng.choice([*READS, "put"]), rng.randint(1, 3)))
    return calls


def test_both_name_the_same_first_wrong_call(tmp_path, runbooks=60):
    rng, verdicts = random.Random(7), []
    for _ in range(runbooks):
        flaky = itertools.count(1)
        whole = ("in_order", [drawn_step(rng, 2, flaky), ("put", 3), drawn_step(rng, 1, flaky)])
        text = {
            "name": "x",
            "inputs": {"a": "integer"},
            "cases": [{"a": 1}],
            "tools": TOOLS,
            "steps": [written(whole)],
        }
        suite = suite_of(tmp_path, json.dumps(text), max_calls=100)
        (item,), valid = suite.items(), sorted(orders(whole))
        for _ in range(12):
            calls = changed(rng, rng.choice(valid))
            allowed = max(calls_allowed(order, calls) for order in valid)
            found = scores(item, [(tool, {"n": n}) for tool, n in calls], suite=suite)
            expected = allowed > len(calls), allowed + 1 if allowed < len(calls) else None
            assert (found["correct"], found["first_error_call"]) == expected, (whole, calls)
            verdicts.append(found["correct"])
    assert 0.3 < sum(verdicts) / len(verdicts) < 0.7
