"""Reads ProcBench generations made elsewhere. Each row names an item, or shows its question."""

from collections.abc import Iterable

from suites.base import Item
from suites.files.tables import Row
from suites.importing import prompt_of
from suites.procbench import items, prompts

NAMING = ("problem_name", "task", "dataset", "id", "item_id", "question")
_SETTINGS = "Where it was made under other suite.* settings, import it into a new run with those."


class ItemFinder:
    def __init__(self, every: Iterable[Item]) -> None:
        self._by_name: dict[str, Item] = {}
        self._by_question: dict[str, list[Item]] = {}
        for item in every:
            if "problem_name" in item.data:
                self._by_name[item.data["problem_name"]] = item
            self._by_name[f"{item.dataset}/{item.item_id}"] = item
            self._by_question.setdefault(_words(item.data["question"]), []).append(item)

    def of_prompt(self, prompt: str, task: str | None = None) -> Item | None:
        """The last question in the prompt counts, since examples come first."""
        question = _words(prompt.rpartition(items.QUESTION_MARK)[2].partition(prompts.FORMAT_MARK)[0])
        text = _words(prompt)
        if question not in self._by_question:
            # A user's template has no marks. Where one question holds another, the longer is meant.
            shown = [each for each in self._by_question if each in text]
            question = max(shown, key=lambda each: (text.rfind(each) + len(each), len(each)), default="")
        alike = [item for item in self._by_question.get(question, []) if task in (None, item.dataset)]
        if len({item.dataset for item in alike}) > 1:
            alike = [item for item in alike if _words(prompts.fields(item)["instruction"]) in text]
        return alike[0] if alike else None

    def of_row(self, row: Row) -> Item:
        task, item_id = row.label("task") or row.label("dataset"), row.label("item_id") or row.label("id")
        names = (row.label("problem_name"), f"{task}/{item_id}", item_id)
        named = next((self._by_name[name] for name in names if name in self._by_name), None)
        text = row.text("question") if row.label("question") else prompt_of(row)
        if not text.strip():
            if named is None:
                raise row.error(
                    f"it names none of this run's items. Give task and id, or the prompt. {_SETTINGS}"
                )
            return named
        # Ids are the same under every seed, so the question has the last word.
        if named and _words(named.data["question"]) in _words(text):
            return named
        if (item := self.of_prompt(text, task)) is None:
            raise row.error(f"its question is that of none of this run's items. {_SETTINGS}")
        return item


def _words(text: str) -> str:
    """With a space at each end, so that one text is found in another only as whole words."""
    return f" {' '.join(text.split())} "
