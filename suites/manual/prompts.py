"""Every word that the suite says to a model, apart from the manual's own and its tools'."""

from collections.abc import Iterable

from suites.base import Item

QUESTION = "Apply the manual to the case below, and give the result that it prescribes."
SENTENCING_QUESTION = (
    "Apply the sentencing guidelines to the case below, and work out the defendant's total offense level."
)
CODING_QUESTION = (
    "Assign every ICD-10-CM diagnosis code that the note below supports, following the manual's conventions."
)
GENERATED_QUESTION = (
    "Work out the final risk level of the vessel below under the inspection manual. Begin at the section of "
    "Chapter 1 for its class, and go from section to section as each directs. Ignore any section that says "
    "it applies only to other vessels or inspections. A reading that is not listed is 0. Where two "
    "exceptions name one section, the later one holds. Before your answer, list each section that you "
    "applied with the level after it, in order and one to a line, as SECTION: LEVEL, "
    "between <path> and </path>."
)

ANSWER_FORMS = {
    "number": "End with the number alone between <answer> and </answer>.",
    "label": "End with the answer alone between <answer> and </answer>.",
    "codes": "End with the codes alone between <answer> and </answer>, with commas between them and the "
    "primary code first.",
}
TASK = "{question}\n\n<case>\n{case}\n</case>\n\n{form}"
WITH_TEXT = "{lead}\n\n<manual>\n{text}\n</manual>\n\n{task}"
RETRIEVED = "A search of the manual for this case gave these excerpts."
NEEDED = "These are all the sections of the manual that this case needs."
WHOLE = "This is the whole manual."

AGENT = (
    "You decide cases by a manual that you can read only through your tools. Follow its cross-references, "
    "and rely on its text and not on memory. You have at most {steps} turns. A turn with no tool call is "
    "your final answer."
)
LEDGER = (
    " Record each constraint that you find in the ledger. It is shown to you after every turn, and an answer "
    "that breaks it is refused."
)
REFUSED = (
    "Your answer was refused, because it breaks the ledger:\n{breaches}\nMend it, or withdraw a constraint."
)

COORDINATOR = (
    "You coordinate four specialists who decide a case by a manual: find, verify, apply and audit, in that "
    "order. You cannot read the manual. Each specialist sees the case, your brief and the earlier reports."
)
NEXT_BRIEF = "Write a short brief for the {name} specialist, who is told: {duty}"
REPORT = "Report of the {name} specialist:\n{report}"
CONCLUDE = "All four have reported. Now give the final answer, in the form that the task asks for."
SPECIALIST = (
    "You are the {name} specialist in a team that decides a case by a manual, which you can read only "
    "through your tools. {duty} A turn with no tool call is your report to the coordinator."
)
BRIEF = "The coordinator's brief:\n{brief}"
DUTIES = {
    "find": "Find the sections that bear on the case, and report their ids and why they do.",
    "verify": "Open the sections found, follow their cross-references, and report which really apply.",
    "apply": "Apply the verified sections to the facts in order, and report each step and the result.",
    "audit": "Check the result against the manual for missed sections, exceptions and slips, and correct it.",
}


def task(item: Item) -> str:
    data = item.data
    return TASK.format(question=data["question"], case=data["case"], form=ANSWER_FORMS[data["answer_type"]])


def with_text(item: Item, lead: str, excerpts: Iterable[str]) -> str:
    return WITH_TEXT.format(lead=lead, text="\n\n".join(excerpts), task=task(item))
