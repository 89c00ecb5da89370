"""Reject evaluation cases that also occur in `training`."""

import json
import re
import sys
from functools import cache
from pathlib import Path

TRAINING_DIRECTORY = Path(__file__).parents[1] / "training"
STORE_LABEL_PATTERN = re.compile(r"^(?:\d+|\?) | => .*")
MARKUP_PATTERN = re.compile(r"(?:^|\| )\w+(?:\^.+?)?: |\[\w+ |(?:=[^\[\]]+)?\]")


def normalize_case_text(text):
    """Return `text` casefolded and without punctuation, so that such variants compare equal."""
    return " ".join(re.findall(r"\w+", text.casefold().replace("'", "").replace("’", "")))


def iter_strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from iter_strings(item)


@cache
def load_training_texts(directory=TRAINING_DIRECTORY):
    cells = [cell for path in directory.rglob("*.tsv") for cell in re.split(r"[\t\n]", path.read_text("utf-8"))]
    values = [text for path in directory.rglob("*.json") for text in iter_strings(json.loads(path.read_text("utf-8")))]
    values += [
        text
        for path in directory.rglob("*.jsonl")
        for line in iter_nonblank_lines(path)
        for text in iter_strings(json.loads(line))
    ]
    turns = [
        turn for path in directory.rglob("*.txt") for line in iter_nonblank_lines(path) for turn in line.split(" >> ")
    ]
    turns = [MARKUP_PATTERN.sub("", STORE_LABEL_PATTERN.sub("", turn)) for turn in turns]
    return frozenset(map(normalize_case_text, cells + values + turns))


def iter_nonblank_lines(path):
    return filter(str.strip, path.read_text("utf-8").splitlines())


def check_no_training_overlap(texts, directory=TRAINING_DIRECTORY):
    if overlapping_texts := sorted(
        {text for text in texts if normalize_case_text(text) in load_training_texts(directory)}
    ):
        sys.exit(
            f"{len(overlapping_texts)} evaluation cases are also in {directory}, "
            f"such as {overlapping_texts[0]!r}. Remove them from the training data."
        )
