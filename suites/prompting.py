"""A user's own system prompt and template, put around any strategy's requests."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from providers.messages import Message, Request
from suites.errors import InputError, short_list
from suites.files.text import read_text

WHOLE_PROMPT = "prompt"
# {name} or {{ name }}. Any other brace, and any name that is not a field, is ordinary text.
_PLACEHOLDER = re.compile(r"\{\{ *(\w+) *\}\}|\{(\w+)\}")
_MISSPELT = 0.8
_MOST_FILE_BYTES = 2**22


@dataclass(frozen=True)
class Template:
    text: str
    source: str  # where it came from, for messages

    @classmethod
    def read(cls, path: Path) -> "Template":
        # Editors end a file with a line break, which is not meant as part of the prompt.
        text = read_text(path, _MOST_FILE_BYTES).rstrip("\n")
        if not text.strip():
            raise InputError(f"{path} is empty. Write the prompt in it.")
        return cls(text, str(path))

    @property
    def names(self) -> list[str]:
        return [double or single for double, single in _PLACEHOLDER.findall(self.text)]

    @property
    def replaces_wording(self) -> bool:
        """It builds the prompt from the item's fields, and does not wrap the strategy's own."""
        return WHOLE_PROMPT not in self.names

    def fill(self, fields: Mapping[str, str]) -> str:
        """One pass, so that braces in a field's value stay text."""
        return _PLACEHOLDER.sub(lambda match: fields.get(match[1] or match[2], match[0]), self.text)

    def check(self, fields: Collection[str], required: Collection[str] = ()) -> None:
        """Refuses a template that would hide the item from the model."""
        known = [WHOLE_PROMPT, *fields]
        for name in self.names:
            if name not in known and (near := get_close_matches(name.lower(), known, 1, _MISSPELT)):
                raise InputError(
                    f"{self.source} has {{{name}}}, which is no field. Did you mean {{{near[0]}}}?"
                )
        listed = short_list(f"{{{name}}}" for name in known)
        if not set(known).intersection(self.names):
            raise InputError(
                f"{self.source} has no field, so every item would get one prompt. Use: {listed}."
            )
        for name in required if self.replaces_wording else ():
            if name not in self.names:
                raise InputError(
                    f"{self.source} lacks {{{name}}}, so the model would not see the whole item."
                )


@dataclass(frozen=True)
class Prompting:
    system: Template | None = None
    template: Template | None = None

    def under(self, other: "Prompting") -> "Prompting":
        """Each of the two from `other`, where it has one."""
        return Prompting(other.system or self.system, other.template or self.template)

    def question(self, ours: str, fields: Mapping[str, str]) -> str:
        """A strategy's own question, under the template if there is one."""
        return self.template.fill({**fields, WHOLE_PROMPT: ours}) if self.template else ours

    def applied(self, request: Request, question: Message | None, fields: Mapping[str, str]) -> Request:
        """`question` is the message that the template takes the place of."""
        messages = list(request.messages)
        if self.template and question:
            content = self.question(question.content, fields)
            messages[messages.index(question)] = replace(question, content=content)
        if self.system:
            # Many chat templates take one system message only, so the strategy's own is joined to it.
            own = [messages.pop(0).content] if messages and messages[0].role == "system" else []
            messages.insert(0, Message("system", "\n\n".join([self.system.fill(fields), *own])))
        return replace(request, messages=tuple(messages))
