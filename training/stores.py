"""Parse the labelled stores in `stores/`, and mine hard negative pairs from them. README.md describes the format."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edge_arm import models
from edge_arm.nlu.labels import ANSWER_TASK, SUPERSESSION_TASK
from edge_arm.nlu.parser import parse_message
from edge_arm.text.annotated_text import AnnotatedText

STORE_DIRECTORY = Path(__file__).with_name("stores")
VALIDATION_PATH = STORE_DIRECTORY / "validation.txt"
_CHANGE_PATTERN = re.compile(r"! (\d+) ends (\d+): (.+)")
_ANSWER_PATTERN = re.compile(r"(~?)(\d+)(?:: (.+))?")


@dataclass
class LabelledQuestion:
    text: str
    current_answers: dict[int, str] = field(default_factory=dict)
    """The answer span, which may be empty, by the index of its message."""
    outdated_answers: dict[int, str] = field(default_factory=dict)


@dataclass
class LabelledStore:
    messages: list[str] = field(default_factory=list)
    changes: dict[tuple[int, int], str] = field(default_factory=dict)
    """The text that no longer holds, by the indexes of the new and the old message."""
    questions: list[LabelledQuestion] = field(default_factory=list)


def load_stores(*paths):
    """Return the stores in `paths`, or by default all but the validation stores."""
    stores = []
    for path in paths or sorted(set(STORE_DIRECTORY.glob("*.txt")) - {VALIDATION_PATH}):
        for line in filter(None, path.read_text("utf-8").splitlines()):
            if line.startswith("# "):
                stores.append(LabelledStore())
            elif match := _CHANGE_PATTERN.fullmatch(line):
                stores[-1].changes[int(match[1]) - 1, int(match[2]) - 1] = match[3]
            elif line.startswith("? "):
                stores[-1].questions.append(_parse_question(line))
            else:
                stores[-1].messages.append(line.partition(" ")[2])
    return stores


def _parse_question(line):
    text, _, answers = line.removeprefix("? ").partition(" => ")
    question = LabelledQuestion(text)
    for is_outdated, number, span in (
        match.groups("") for match in map(_ANSWER_PATTERN.fullmatch, answers.split(" ;; ")) if match
    ):
        (question.outdated_answers if is_outdated else question.current_answers)[int(number) - 1] = span
    return question


def iter_training_pairs(rng):
    """Yield the task, both texts, the label and the answer span. Negatives are the nearest by vector, as in search."""
    embed = models.load_embedder("minilm").embed_texts
    for store in load_stores():
        vectors = embed(store.messages)
        annotated_texts = [AnnotatedText(message, parse_message(message).clauses) for message in store.messages]
        yield from _iter_answer_pairs(
            store, annotated_texts, embed([question.text for question in store.questions]) @ vectors.T, rng
        )
        yield from _iter_supersession_pairs(store, annotated_texts, vectors @ vectors.T, rng)


def _iter_answer_pairs(store, annotated_texts, similarities, rng):
    for question, order in zip(store.questions, np.argsort(-similarities), strict=True):
        answers = question.outdated_answers | question.current_answers
        for index, span in answers.items():
            yield ANSWER_TASK, question.text, annotated_texts[index].resolve_references(), True, span
        for index, span in question.current_answers.items():
            yield ANSWER_TASK, question.text, store.messages[index], True, span
        negatives = [index for index in order if index not in answers]
        for index in (*negatives[:2], rng.choice(negatives[2:6])):
            yield ANSWER_TASK, question.text, annotated_texts[index].resolve_references(), False, ""


def _iter_supersession_pairs(store, annotated_texts, similarities, rng):
    for new_index, annotated_text in enumerate(annotated_texts):
        ended_indexes = [old for new, old in store.changes if new == new_index]
        outdated_indexes = {old for new, old in store.changes if new < new_index}
        nearest_indexes = [
            index for index in np.argsort(-similarities[new_index, :new_index]) if index not in outdated_indexes
        ]
        for old_index in dict.fromkeys(
            [*ended_indexes, *nearest_indexes[:1], *rng.sample(nearest_indexes[1:4], len(nearest_indexes[1:2]))]
        ):
            old_text, ended_text = annotated_texts[old_index], store.changes.get((new_index, old_index))
            if ended_text:
                yield SUPERSESSION_TASK, annotated_text.resolve_references(), ended_text, True, ""
            for statement in old_text.split_statements():
                is_ended = bool(ended_text) and overlaps_text(old_text.text, statement.spans, ended_text)
                yield from [
                    (
                        SUPERSESSION_TASK,
                        annotated_text.resolve_references(),
                        old_text.resolve_references([statement]),
                        is_ended,
                        "",
                    )
                ] * (1 + is_ended)


def overlaps_text(text, spans, part):
    """Return whether `spans` of `text` and its substring `part` overlap by over half of the shorter of the two."""
    part_start = text.find(part)
    overlap = sum(max(min(end, part_start + len(part)) - max(start, part_start), 0) for start, end in spans)
    return 2 * overlap > min(len(part), sum(end - start for start, end in spans))
