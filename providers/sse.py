"""Server-sent events, split a network chunk at a time and with no limit on a line's length."""

_IGNORED = (b":", b"event:", b"id:", b"retry:")
_BOM = b"\xef\xbb\xbf"


class EventSplitter:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._other_lines: list[bytes] = []
        self.saw_events = False

    def feed(self, chunk: bytes) -> bytes | None:
        """The events that this chunk completes, as one JSON array, so that they are decoded in one call."""
        whole, newline, rest = chunk.rpartition(b"\n")
        if not newline:
            self._unfinished.append(chunk)
            return None
        if self._unfinished:
            whole = b"".join([*self._unfinished, whole])
        self._unfinished = [rest] if rest else []
        lines = whole.splitlines()
        events = [line[5:] for line in lines if line.startswith((b"data: {", b"data:{"))]
        if len(events) + lines.count(b"") + lines.count(b"data: [DONE]") != len(lines):
            events = self._pick_events(lines)
        if not events:
            return None
        self.saw_events = True
        return b"[%b]" % b",".join(events)

    def _pick_events(self, lines: list[bytes]) -> list[bytes]:
        events = []
        for line in lines:
            line = line.removeprefix(_BOM)
            if line.startswith(b"data:"):
                if line[5:].strip() not in (b"", b"[DONE]"):
                    events.append(line[5:])
            elif line and not line.startswith(_IGNORED):
                self._other_lines.append(line.removeprefix(b"error:"))
        return events

    @property
    def other_lines(self) -> bytes:
        """What was not an event: an error in bare JSON or on an `error:` line, or a reply not streamed."""
        return b"\n".join(self._other_lines)
