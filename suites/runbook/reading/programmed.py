"""Loads the user's own class for a world, which `suite.world` names."""

import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType

from suites.base import digest
from suites.errors import InputError
from suites.files.text import read_text
from suites.runbook.world import Rules

CLASS_NAME = "World"


@dataclass(frozen=True)
class RulesFile:
    """The file's text, which travels with a strategy so that workers need no copy."""

    path: Path
    source: str

    @classmethod
    def read(cls, path: Path) -> "RulesFile":
        return cls(path, read_text(path))

    def make(self) -> Rules:
        """Runs the file, once in a process, and gives a new object of its class."""
        return _class_of(self)()


@cache
def _class_of(file: RulesFile) -> type[Rules]:
    module = ModuleType(f"stepsweep_world_{digest(file.source)}")
    module.__file__ = str(file.path)
    sys.modules[module.__name__] = module  # dataclasses look their module up
    try:
        exec(compile(file.source, file.path, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"Cannot load suite.world={file.path}: {error!r}.") from error
    kind = vars(module).get(CLASS_NAME)
    if not (isinstance(kind, type) and hasattr(kind, "start") and hasattr(kind, "call")):
        raise InputError(f"{file.path} must define a class {CLASS_NAME}, with the methods start and call.")
    return kind
