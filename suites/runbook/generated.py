"""Runbooks of any length that forgive no error, made of five kinds of block in a constant mix."""

import random
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from suites.base import Item, seeded
from suites.runbook.runbook import AnyOrder, CallStep, Part, PlantedFailure, Runbook, ToolSpec
from suites.workflow_language.procedure import Branch
from suites.workflow_language.values import to_json

DATASET = "generated"
LONGEST = 200
TITLE = re.compile(r"This is runbook (\d{1,3})\.(\d{1,9})\.")  # it names the item by its length and sample
RESULT_BYTES = 100
_DESCRIPTION = (
    "You look after a set of records. If a call times out, it has had no effect: make it again. At the end, "
    "report the last receipt that you got."
)
_EXISTS = "record in records"


def _tool(description: str, *arguments: str, **rest: Any) -> ToolSpec:
    properties = {name: {"type": "string"} for name in ("record", *arguments)}
    schema = {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
    return ToolSpec(schema, description=description, found=_EXISTS, **rest)


def _write(description: str, *arguments: str, **rest: Any) -> ToolSpec:
    return _tool(description, *arguments, writes=True, tokens={"receipt": ""}, **rest)


TOOLS = {
    "get_record": _tool("Gives a record's codes.", tokens={"old_code": "", "code": ""}),
    "check_owner": _tool("Checks who owns a record.", tokens={"owner": ""}),
    "check_history": _tool("Checks a record's history.", tokens={"last_change": ""}),
    "check_risk": _tool("Says whether a record is flagged.", returns={"flagged": "records[record].flagged"}),
    "update_record": _write("Updates a record with a code.", "code"),
    "close_record": _write("Closes a record."),
    "approve_record": _write("Approves a record."),
    "escalate_record": _write("Escalates a record."),
    "send_notice": _write(
        "Sends a notice about a record.", fails=(PlantedFailure("timed out", "records[record].busy"),)
    ),
}


@dataclass
class _Blocks:
    """Each method gives the steps for a record of its own."""

    rng: random.Random
    records: dict[str, dict[str, bool]] = field(default_factory=dict)
    _stems: set[str] = field(default_factory=set)

    def record(self, busy: bool = False) -> str:
        """A new record, and beside it a decoy whose number differs in its last digit."""
        while (stem := f"R{self.rng.randrange(100, 1000)}") in self._stems:
            continue
        self._stems.add(stem)
        own, decoy = (f"{stem}{digit}" for digit in self.rng.sample(range(10), 2))
        self.records[own] = {"flagged": self.rng.random() < 0.5, "busy": busy}
        self.records[decoy] = {"flagged": not self.records[own]["flagged"], "busy": False}
        return own

    def notice(self, busy: bool = False) -> list[Part]:
        record = self.record(busy)
        return [_step("send_notice", record, f"Send a notice about {record}.", retries=1)]

    def retry(self) -> list[Part]:
        return self.notice(busy=True)

    def read_then_write(self) -> list[Part]:
        record = self.record()
        return [
            _step("get_record", record, f"Get record {record}.", "found"),
            _step("update_record", record, f"Update {record} with the code that you got.", code="found.code"),
        ]

    def checks(self) -> list[Part]:
        """The checks supply no argument, so only the judge can tell that one was skipped."""
        record = self.record()
        owner = _step("check_owner", record, f"Check the owner of {record}.", None)
        history = _step("check_history", record, f"Check the history of {record}.", None)
        return [AnyOrder((owner, history)), _step("close_record", record, f"Close {record}.")]

    def branch(self) -> list[Any]:
        record = self.record()
        escalate: Any = _step("escalate_record", record, f"Escalate {record}.")
        approve: Any = _step("approve_record", record, f"Approve {record}.")
        return [
            _step("check_risk", record, f"Check the risk of {record}.", "risk"),
            Branch("If it is flagged", "risk.flagged", (escalate,), (approve,)),
        ]


_CALLS: dict[Callable[[_Blocks], list[Part]], int] = {
    _Blocks.notice: 1,
    _Blocks.retry: 2,
    _Blocks.read_then_write: 2,
    _Blocks.branch: 2,
    _Blocks.checks: 3,
}


def _step(
    tool: str, record: str, words: str, result: str | None = "last", retries: int = 0, **others: str
) -> CallStep:
    return CallStep(tool, words, (("record", repr(record)), *others.items()), result, retries)


def generated_item(seed: int, calls: int, sample: int) -> Item:
    rng = seeded("runbook", seed, calls, sample)
    blocks, steps, left = _Blocks(rng), list[Part](), calls
    while left:
        for block in rng.sample(list(_CALLS), len(_CALLS)):
            if _CALLS[block] <= left:
                steps += block(blocks)
                left -= _CALLS[block]
    runbook = Runbook(
        TOOLS,
        tuple(steps),
        f"This is runbook {calls}.{sample}. {_DESCRIPTION}",
        report=(("last_receipt", "last.receipt"),),
    )
    inputs = {"records": blocks.records}
    data = {"runbook": runbook.encoded(), "inputs": to_json(inputs)}
    return Item(DATASET, f"{calls}-{sample}", calls, sample, {}, data)
