"""The most that the manual's tools can add to a prompt, from which `plan` bounds the cost."""

from suites.base import Growth
from suites.manual.attempt import MAX_CALLS_A_TURN
from suites.manual.browsing.ledger import MAX_CHARACTERS, MAX_CONSTRAINTS
from suites.manual.browsing.view import LISTED_PER_PAGE
from suites.manual.sections import Manual

# Our own words around one line or one result.
_LINE_BYTES, _RESULT_BYTES = 40, 500
_BYTES_A_CHARACTER = 4
# The shortest tool call is answered with an error that has a few times its tokens.
_REPLY_FACTOR = 5


def excerpt_bytes(manual: Manual) -> int:
    """The longest page, under the longest heading and list of ancestors."""
    sections = manual.sections.values()
    page = max((_bytes(page) for section in sections for page in section.pages()), default=0)
    above = max(sum(_bytes(each.id) + 3 for each in manual.ancestors(section)) for section in sections)
    return page + above + _line_bytes(manual) + _RESULT_BYTES


def browsing(manual: Manual, top_k: int = 1, with_ledger: bool = False, once: int = 0) -> Growth:
    """`top_k` is the number of passages in a search's result."""
    excerpt, line = excerpt_bytes(manual), _line_bytes(manual)
    # An opened page names about as many related sections as one page of a listing does.
    result = max(excerpt + LISTED_PER_PAGE * line, top_k * excerpt)
    # A refused answer is shown the constraints that it breaks, and then all of them.
    ledger = 2 * MAX_CONSTRAINTS * (_BYTES_A_CHARACTER * MAX_CHARACTERS + line) if with_ledger else 0
    return Growth(once, MAX_CALLS_A_TURN * result + ledger, _REPLY_FACTOR)


def _line_bytes(manual: Manual) -> int:
    return max(_bytes(section.heading) for section in manual.sections.values()) + _LINE_BYTES


def _bytes(text: str) -> int:
    return len(text.encode(errors="replace"))
