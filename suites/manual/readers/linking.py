"""Makes a manual of drafts: gives each a unique id, and resolves its references."""

import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from suites.manual.readers.citations import citations, shape
from suites.manual.readers.drafts import Draft, walk
from suites.manual.sections import PAGE_CHARACTERS, Manual, Section, look_up, name_key

_MAX_ID_CHARACTERS = 80


class _Placed(NamedTuple):
    id: str
    draft: Draft
    file: str
    above: tuple[str, ...]  # the ids of its ancestors, from the top down


def link(files: Mapping[str, Sequence[Draft]]) -> Manual:
    """`files` holds the top sections of each file, by its path within the manual."""
    placed = list(_place(files))
    resolver = _Resolver(placed)
    return Manual(map(resolver.section, placed), resolver.names)


def _place(files: Mapping[str, Sequence[Draft]]) -> Iterator[_Placed]:
    uses = Counter(name_key(draft.id) for roots in files.values() for draft in walk(roots))
    in_files = Counter(key for roots in files.values() for key in {name_key(each.id) for each in walk(roots)})
    taken: Counter[str] = Counter()

    def place(draft: Draft, file: str, above: tuple[str, ...]) -> Iterator[_Placed]:
        name, key = _shortened(draft.id), name_key(draft.id)
        has_number = any(map(str.isdigit, key))
        # Where two files both have a section 2.1, each id must say which file it is in.
        if in_files[key] > 1 and (has_number or not above):
            name = f"{file.rpartition('.')[0]}/{name}"
        # Headings such as Commentary and Part A recur, so their ids include the parent's: §2B3.1/Commentary.
        elif above and uses[key] > 1 and (taken[key] or not has_number):
            name = f"{above[-1]}/{name}"
        while taken[key := name_key(name)]:
            taken[key] += 1
            name = f"{name}~{taken[key]}"
        taken[key] = 1
        yield _Placed(name, draft, file, above)
        for part in draft.parts:
            yield from place(part, file, (*above, name))

    for file, roots in files.items():
        for root in roots:
            yield from place(root, file, ())


def _shortened(name: str) -> str:
    return name[:_MAX_ID_CHARACTERS].rstrip() if name_key(name) else "Untitled"


class _Resolver:
    def __init__(self, placed: Sequence[_Placed]) -> None:
        self.names = {name_key(each.id): each.id for each in placed}
        self._shapes = {shape(name_key(each.draft.id)) for each in placed}
        self._scoped: dict[tuple[str, str], str] = {}
        self._in_file: dict[tuple[str, str], str] = {}
        self._anchors: dict[tuple[str, str], str] = {}
        titles = Counter(name_key(each.draft.title) for each in placed)
        for each in placed:
            for name in (*each.draft.aliases, f"{each.id} {each.draft.title}"):
                self.names.setdefault(name_key(name), each.id)
            for anchor in ("", *each.draft.anchors):
                self._anchors.setdefault((each.file, anchor), each.id)
            self._in_file.setdefault((each.file, name_key(each.draft.id)), each.id)
            if each.above:
                self._scoped.setdefault((each.above[-1], name_key(each.draft.id)), each.id)
        for each in placed:
            if (title := name_key(each.draft.title)) and titles[title] == 1:
                self.names.setdefault(title, each.id)
            # A manual may head a chapter "3 Scope" and cite Chapter 3, or the other way round.
            kind, _, number = name_key(each.id).rpartition(" ")
            if kind in ("chapter", "article", "rule", "clause") and number[:1].isdigit():
                self.names.setdefault(number, each.id)
            elif not kind and number.isdigit():
                self.names.setdefault(f"chapter {number}", each.id)

    def section(self, placed: _Placed) -> Section:
        draft = placed.draft
        found = dict([*self._cited(placed), *self._linked(placed)])
        title, text = draft.title, draft.text
        if len(draft.id) > _MAX_ID_CHARACTERS:
            title = f"{draft.id} {title}".rstrip()
        # Only text is split into pages.
        if len(title) > PAGE_CHARACTERS:
            title, text = "", f"{title}\n{text}".rstrip()
        return Section(
            placed.id,
            title,
            text,
            placed.above[-1] if placed.above else None,
            references=tuple(dict.fromkeys(each for each in found.values() if each and each != placed.id)),
            unresolved=tuple(name for name, target in found.items() if target is None),
        )

    def _cited(self, placed: _Placed) -> Iterator[tuple[str, str | None]]:
        if placed.draft.cites is not None:
            yield from ((name, look_up(self.names, name)) for name in placed.draft.cites)
            return
        for name in citations(placed.draft.text):
            target = self._nearest(name, placed)
            # A number in another style than this manual's refers to another document.
            if target or shape(name_key(name.partition("/")[0])) in self._shapes:
                yield name, target

    def _nearest(self, name: str, placed: _Placed) -> str | None:
        """Part A means this chapter's. Chapter 3/Part A resolves to the deepest section that exists."""
        first, *deeper = name.split("/")
        near = (self._scoped.get((scope, name_key(first))) for scope in (placed.id, *reversed(placed.above)))
        target = next(filter(None, near), None) or look_up(self.names, first)
        if target is None and any(map(str.isdigit, first)):
            target = self._in_file.get((placed.file, name_key(first)))
        if target is None and first.startswith(("Rule ", "Clause ", "Article ")):
            target = look_up(self.names, first.split()[1]) if "." in first else None
        for part in deeper:
            target = target and self._scoped.get((target, name_key(part)), target)
        return target

    def _linked(self, placed: _Placed) -> Iterator[tuple[str, str | None]]:
        for address in placed.draft.links:
            path, _, anchor = (unquote(part) for part in address.partition("#"))
            if ":" in path or path.startswith("//"):
                continue
            path = path.partition("?")[0]
            folder = posixpath.dirname(placed.file)
            file = posixpath.normpath(posixpath.join(folder, path)) if path else placed.file
            if (file, "") in self._anchors:
                yield address, self._anchors.get((file, anchor)) or look_up(self.names, anchor)
            elif not (name := posixpath.basename(path)).isdigit() and (target := look_up(self.names, name)):
                yield address, target
