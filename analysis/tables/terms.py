"""What the words in results mean. The report explains each where it first uses it."""

import re
from collections.abc import Iterable

TERMS = {
    "horizon": "the length at which a score falls to a given level",
    "every step correct": "each step has a value and is right, whatever the answer says (steps_correct)",
    "paper's scoring": "the first number in answer tags, judged by the paper's own rule",
    "our scoring": "answers in more notations, judged within a relative tolerance",
    "sound items": "items that a flawless executor gets right even when it keeps only 8 digits",
    "look-back": "how many of the latest results a step may use",
    "pass@": "the chance that at least one of k repeats is right",
    "pass^": "the chance that all of k repeats are right",
    "step_error": "the answer is wrong, and so is at least one step",
    "wrong_answer": "the answer is wrong, though no step was seen to be",
    "missing_answer": "the reply holds no answer that can be read",
    "premature_answer": "an answer comes before the step that should give it",
    "self_corrected": "the first answer is wrong, and a later one is right",
    "under_executed": "some steps have no value",
    "extra_steps": "the reply has steps that the procedure does not",
    "no_trace": "the reply shows no step",
    "unreadable": "the reply is not in a form that can be read",
    "scoring_differs": "the score in use counts it as wrong, though the suite's diagnosis finds its first "
    "answer right",
    "lucky": "the answer is right, though a step is wrong",
    "truncated": "the output cap ended the reply",
    "looping": "the reply repeats itself",
    "exact_expression": "a value is left as an expression, such as 96*39^94",
    "reader_unsure": "the reader could not tell which value the model meant, and blames none",
    "not_found": "a section that the case needs was never shown to the model",
    "not_followed": "the model saw what it needed and still went wrong",
    "out_of_steps": "the strategy's turns ran out before an answer",
    "arithmetic_slip": "the value is wrong, and no other mistake explains it",
    "wrong_operand": "the step was done with the value of another variable",
    "wrong_operation": "the step was done with another operator",
    "swapped_operands": "the operands were taken in the wrong order",
    "skipped_step": "the step has no value, though a later one has",
    "stopped_early": "neither this step nor any later one was carried out",
    "wrong_value": "the value does not follow from the earlier ones",
    "wrong_branch": "the model took steps that do not apply in place of this one",
    "repeated_effect": "a write that had taken effect was made again",
    "ignored_failure": "the agent went on past a failed call",
    "skipped_prerequisite": "a write came before a call that the runbook requires",
    "invented_value": "the agent used or reported an identifier that it was never given",
    "wrong_argument": "the right tool was called, or the report given, with a wrong value",
    "extra_action": "the agent made a write that the runbook does not ask for",
    "out_of_calls": "the agent reached the limit on tool calls",
    "missing_report": "every call is right, but the final message lacks a value that was asked for",
    "false_success": "the agent reported that it was done, though a call was wrong or missing",
    "right_state_wrong_path": "the right writes were made, but a step was skipped or out of order",
    "wrong_state": "the state after the step is wrong",
    "extra_state": "the model put in a state too many here, or went on past the end",
    "wrong_turn": "the model left this section by the wrong way, or went on where it says to stop",
    "wrong_level": "the right section was applied, with another result",
    "exception_ignored": "an earlier exception to this section was not applied",
    "look_alike": "a section that resembles this one was applied",
}
_ANY = re.compile("|".join(rf"\b{re.escape(term)}" for term in TERMS), re.IGNORECASE)


class Glossary:
    def __init__(self) -> None:
        self.explained: dict[str, str] = {}

    def new_in(self, texts: Iterable[str]) -> dict[str, str]:
        """The terms in these texts that no earlier call has given."""
        used = (term.lower() for text in texts for term in _ANY.findall(text))
        new = {term: TERMS[term] for term in used if term in TERMS and term not in self.explained}
        self.explained |= new
        return new
