"""Events that `Assistant.turn` yields. The last event is always an `Answer`."""

from dataclasses import dataclass
from typing import NamedTuple

from edge_arm.records import AnswerBasis, Change, Entry, Hit, Memory, Reach


@dataclass(frozen=True)
class Waiting:
    what: str
    """One of "saving", "recalling", "loading", "reading" and "writing"."""


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Saved:
    """The result of saving a message, loaded from the committed rows."""

    change: Change
    rivals: tuple[Memory, ...] = ()
    """Earlier memories that the saved memories may contradict."""
    ticked: tuple[Entry, ...] = ()
    """Entries that the message completed or removed."""


@dataclass(frozen=True)
class Recalled:
    hits: tuple[Hit, ...]


@dataclass(frozen=True)
class Forgetting:
    """A purge request. Nothing is purged until the caller passes `reach` to `MemoryBank.purge`."""

    reach: Reach


@dataclass(frozen=True)
class Text:
    """The next chunk of the reply."""

    text: str
    markdown: bool = False
    """True if `text` is Markdown. If False, `text` may quote the user and must be displayed verbatim."""


class Layout(NamedTuple):
    """A computed reply as a table, to display instead of the reply text."""

    lead: str
    rows: tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Answer:
    reply: str
    memories: tuple[Hit, ...] = ()
    unsupported: tuple[str, ...] = ()
    """Values that no user statement supports, for which a generated sentence was rejected."""
    tokens_read: int = 0
    stopped: bool = False
    error: str | None = None
    """The error message if saving the message or generating the reply failed."""
    basis: AnswerBasis = "saved"
    """The source of the reply: "memory", "computed", "saved", "not_told" or "model"."""
    value: str | None = None
    """The short answer to the question. It is unreliable if `basis` is "not_told"."""
    layout: Layout | None = None


Event = Waiting | Notice | Saved | Recalled | Forgetting | Text | Answer
