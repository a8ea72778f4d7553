"""The rows that an earlier release imported. It kept no record of its logs, so only their text tells."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from orchestrator.logs.lm_eval import model_of_folder
from orchestrator.runs.imports.records import Record
from orchestrator.store.rows import Key


class OlderRows:
    """That release stored a reply only as often as any one log had it, so several logs may hold one row."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._unclaimed: dict[tuple[str, str], list[Key]] = defaultdict(list)
        self._counts: Counter[tuple[str, str]] = Counter()

    def add(self, key: Key, content: str) -> None:
        """Adds a row that no log has claimed. Of equal rows, the last to be added is claimed first."""
        self._unclaimed[key.model, content].append(key)
        self.add_claimed(key, content)

    def add_claimed(self, key: Key, content: str) -> None:
        self._counts[key.model, content] += 1

    def claim(self, key: Key, content: str) -> None:
        keys = self._unclaimed[key.model, content]
        # From the end, where it stands, since one reply may have been logged many thousands of times.
        del keys[next(at for at in reversed(range(len(keys))) if keys[at] == key)]

    def keys_of(self, log: Record, order: Sequence[int]) -> dict[int, Key]:
        """The keys of a log's rows, if it was imported: whole, or up to where it has since grown."""
        if not self._unclaimed:
            return {}
        used: Counter[tuple[str, str]] = Counter()
        found, has_ended = {}, False
        # That release named the model of every lm-eval log after its folder.
        folder_model = model_of_folder(Path(log.path))
        for at in order:
            entry = log.entries[at]
            names = [(model, entry.content) for model in (entry.key.model if entry.key else "", folder_model)]
            name = next((each for each in names if used[each] < self._counts[each]), None)
            if name is None:
                has_ended = True
                continue
            used[name] += 1
            if used[name] <= len(keys := self._unclaimed.get(name, [])):
                if has_ended:
                    self._warn(
                        f"{log.path} shares some replies with logs that an earlier release imported, and is "
                        "none of them as a whole, so all its rows are added."
                    )
                    return {}
                found[at] = keys[-used[name]]
        if found:
            self._warn(
                f"{log.path}: {len(found):,} rows are taken for those that an earlier release imported. It "
                "kept no record of its files, so only their text shows this."
            )
        return found
