"""Server-sent events, split a network chunk at a time and with no limit on a line's length."""

from providers.wire_json import as_object

_IGNORED = (b":", b"event:", b"id:", b"retry:")
_BOM = b"\xef\xbb\xbf"


class EventSplitter:
    def __init__(self) -> None:
        self._unfinished_line: list[bytes] = []
        self._data: list[bytes] = []  # the `data:` lines of the event that no blank line has ended yet
        self._other_lines: list[bytes] = []
        self.saw_events = False

    def feed(self, chunk: bytes) -> bytes | None:
        """The events that this chunk completes, as one JSON array, so that they are decoded in one call."""
        end = chunk.rfind(b"\n") + 1
        if not end:
            self._unfinished_line.append(chunk)
            return None
        lines = b"".join([*self._unfinished_line, chunk[:end]]).removeprefix(_BOM).splitlines()
        self._unfinished_line = [chunk[end:]]
        events: list[bytes] = []
        data = self._data
        for line in lines:
            if not line:
                if len(data) == 1 and data[0].startswith(b"{"):
                    events.append(data.pop())
                elif data:
                    self._end_event(events)
            elif line.startswith(b"data:"):
                # Some servers put no blank line between events.
                if len(data) == 1 and (b"{" not in data[0] or as_object(data[0])):
                    self._end_event(events)
                data.append(line[5:].removeprefix(b" "))
            elif not line.startswith(_IGNORED):
                self._other_lines.append(line.removeprefix(b"error:"))
        if not events:
            return None
        self.saw_events = True
        return b"[%b]" % b",".join(events)

    def close(self) -> bytes | None:
        """The last event, where the stream ended without a blank line."""
        return self.feed(b"\n\n")

    def _end_event(self, events: list[bytes]) -> None:
        payload = b"\n".join(self._data).strip()
        self._data.clear()
        if payload in (b"", b"[DONE]") or payload.startswith(b":"):
            return
        # Anything with a brace may be a damaged event, which must fail the reply and not vanish from it.
        (events if b"{" in payload or b"}" in payload else self._other_lines).append(payload)

    @property
    def other_lines(self) -> bytes:
        """What was not an event: an error in bare JSON or on an `error:` line, or a reply not streamed."""
        return b"\n".join(self._other_lines)
