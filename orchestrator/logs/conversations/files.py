"""Reads the files of one import, each of which holds conversations or traces as JSON or JSON lines."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from orchestrator.logs.conversations.chats import Document, Reshape, read_chats
from orchestrator.logs.conversations.messages import Recorded
from orchestrator.logs.conversations.traces import Span, is_trace, read_traces, spans_in
from orchestrator.logs.sample import json_lines
from suites.base import Imported, digest
from suites.errors import InputError
from suites.files.text import open_text


class ConversationFiles:
    def __init__(self, reshape: Reshape) -> None:
        self._reshape = reshape
        self.paths: list[Path] = []

    def read(self, path: Path) -> Iterator[Recorded | Imported]:
        documents = _documents(path)
        holds_traces = documents and is_trace(documents[0][1])
        alike: Counter[str] = Counter()
        for each in self._traces.get(path, ()) if holds_traces else read_chats(documents, self._reshape):
            if isinstance(each, Imported):
                yield each
                continue
            said = each.conversation
            alike[content := digest(repr((each.marks, said.asked, said.calls)))] += 1
            yield each._replace(conversation=replace(said, name=f"{content}-{alike[content]}"))

    @cached_property
    def _traces(self) -> dict[Path, list[Recorded]]:
        """Those of all the files together, since a collector starts a new file wherever one is full."""
        return read_traces(span for path in self.paths for span in _spans(path, _documents(path)))


def _spans(path: Path, documents: Sequence[Document]) -> Iterator[Span]:
    if documents and is_trace(documents[0][1]):
        for where, document in documents:
            if isinstance(document, InputError):  # its spans may belong to any of the traces
                raise document
            try:
                yield from spans_in(path, document)
            except (KeyError, TypeError, AttributeError, ValueError) as error:
                raise InputError(f"{where} is not OTLP JSON: {error!r:.100}.") from None


def _documents(path: Path) -> list[Document]:
    with open_text(path) as stream, suppress(json.JSONDecodeError, RecursionError):
        whole = json.load(stream)
        if isinstance(whole, list) and whole and all(map(is_trace, whole)):
            return [(f"{path}, entry {number}", each) for number, each in enumerate(whole, 1)]
        return [(str(path), whole)]
    return list(json_lines(path, strict=False))
