"""The callback through which long operations report their progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a description, the completed count and the total count. A total of 0 marks a plain notice."""


def ignore_progress(_description: str, _completed_count: int, _total_count: int) -> None:
    """Discard a progress report. This is the default callback."""
