"""Replace spans of a text."""

from collections.abc import Callable, Iterable

from edge_arm.text.sentences import Span


def replace_spans(text: str, spans: Iterable[Span], get_replacement: Callable[[str], str]) -> str:
    """Overlapping spans are merged. `get_replacement` is given the text of each merged span."""
    merged_spans: list[Span] = []
    for start, end in sorted(spans):
        if merged_spans and start < merged_spans[-1][1]:
            merged_spans[-1] = merged_spans[-1][0], max(end, merged_spans[-1][1])
        else:
            merged_spans.append((start, end))
    segments, position = [], 0
    for start, end in merged_spans:
        segments += [text[position:start], get_replacement(text[start:end])]
        position = end
    return "".join([*segments, text[position:]])
