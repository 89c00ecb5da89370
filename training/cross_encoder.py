"""Train the cross-encoder to score supersession, answers, descriptions, relevance and constraint violations."""

from random import Random
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from edge_arm import models
from edge_arm.nlu.labels import ANSWER_TASK, CLAIM_TASK, DESCRIPTION_TASK, PAIR_TASKS, SUPERSESSION_TASK, VIOLATION_TASK
from edge_arm.nlu.tokenization import EncodedPair, encode_pair, find_word_spans, split_words
from edge_arm_models.lora_merge import load_checkpoint_weights
from training import advice, augmentation, markup, sources, stores, subjects, templates
from training.network import (
    HIDDEN_SIZE,
    Encoder,
    copy_weights,
    load_averaged_weights,
    save_averaged_weights,
    tokenize_word,
    train_epoch,
)
from training.sources import TRAINING_DIRECTORY, read_jsonl_files


class Example(NamedTuple):
    pair: EncodedPair
    task: str
    is_positive: bool
    answer: tuple[int, int] | None = None
    """The indices of the answer's first and last word in the second text."""


def build_example(task, first_text, second_text, is_positive, rng, answer=""):
    if rng.random() < 0.25:
        first_text = augmentation.remove_punctuation(first_text)
    if rng.random() < 0.25:
        second_text, answer = augmentation.remove_punctuation(second_text), augmentation.remove_punctuation(answer)
    if task == ANSWER_TASK and rng.random() < 0.12:
        first_text = augmentation.add_typos(first_text, rng, 0.25)
    start = second_text.lower().find(answer.lower()) if answer else -1
    answer_indices = [
        index
        for index, (word_start, word_end) in enumerate(find_word_spans(second_text))
        if 0 <= start < word_end and word_start < start + len(answer)
    ]
    pair = encode_pair([task, *split_words(first_text)], split_words(second_text), tokenize_word)
    return Example(pair, task, is_positive, (answer_indices[0], answer_indices[-1]) if answer_indices else None)


def generate_supersession_examples(rng):
    """Yield supersession examples, including clauses in longer memories and the common case of unrelated pairs."""
    rows = [
        row
        for path in (TRAINING_DIRECTORY / "changes.tsv", *sorted(TRAINING_DIRECTORY.glob("pairs/ends*.tsv")))
        for row in sources.read_tsv(path)
    ]
    distractors = [fact[0] for persona in sources.load_personas() for fact in persona["facts"] if len(fact[0]) < 60]
    for relation, old_text, new_text in rows * 3:
        if rng.random() < 0.08:
            old_text = " ".join(rng.sample([old_text, rng.choice(distractors)], 2))
        yield build_example(SUPERSESSION_TASK, new_text, old_text, relation == "replaces", rng)
    for (_, old_text, _), (_, _, new_text) in (rng.sample(rows, 2) for _ in range(500)):
        yield build_example(SUPERSESSION_TASK, new_text, old_text, False, rng)
    small_talk_texts = [text for _, text in sources.read_tsv(TRAINING_DIRECTORY / "chatter.tsv")]
    for start in rng.sample(range(len(small_talk_texts) - 9), 300):
        yield build_example(
            SUPERSESSION_TASK, small_talk_texts[start + rng.randint(1, 9)], small_talk_texts[start], False, rng
        )


def generate_template_pairs(rng):
    """Yield (task, first text, second text, label, answer text) tuples generated from the templates."""
    for scenario in templates.generate_scenarios(3000, rng):
        yield from (
            (SUPERSESSION_TASK, new_text, old_text, is_superseded, "")
            for old_text, new_text, is_superseded in templates.generate_supersession_pairs(scenario)
        )
        yield (
            SUPERSESSION_TASK,
            scenario.render_text("says"),
            scenario.render_text("says", other_attribute=True),
            False,
            "",
        )
    for scenario in templates.generate_scenarios(2200, rng):
        template_key = "asked_before" if rng.random() < 0.12 else "asks"
        yield from (
            (ANSWER_TASK, *texts, bool(value), value or "")
            for *texts, value in templates.generate_matching_pairs(scenario, template_key)
        )
        if rng.random() < 0.3:
            yield ANSWER_TASK, scenario.render_text("asks"), scenario.render_text("plans"), False, ""
        if rng.random() < 0.15:
            yield ANSWER_TASK, scenario.render_text("asks"), scenario.render_text("ends"), True, ""
    for scenario in templates.generate_scenarios(1500, rng):
        yield from (
            (DESCRIPTION_TASK, *texts, bool(value), "")
            for *texts, value in templates.generate_matching_pairs(scenario, "describes")
        )
        if rng.random() < 0.3:
            yield DESCRIPTION_TASK, scenario.render_text("describes"), scenario.render_text("ends"), True, ""
        # A description may also contain the value.
        description = f"{scenario.render_text('describes')} {scenario.value}"
        yield DESCRIPTION_TASK, description, scenario.render_text("says", "news"), True, ""
        if rng.random() < 0.5:
            yield DESCRIPTION_TASK, description, scenario.render_text("says", value=scenario.new_value), False, ""


def generate_same_subject_negatives(rng):
    """Yield negative supersession examples: facts about a subject within one conversation are all valid together."""
    for line in markup.parse_files(
        [TRAINING_DIRECTORY / "messages" / name for name in ("references.txt", "statements.txt")]
    ):
        facts = [markup.resolve_references(clause) for turn in line for clause in turn if clause.intent == "fact"]
        if len(facts) > 1 and all(clause.intent == "fact" for turn in line for clause in turn):
            old_index, new_index = sorted(rng.sample(range(len(facts)), 2))
            yield build_example(SUPERSESSION_TASK, facts[new_index], facts[old_index], False, rng)


def generate_persona_negatives(rng):
    """Yield negative supersession examples: a persona's facts are all valid together, however similar."""
    embed = models.load_embedder("minilm").embed
    for persona in sources.load_personas():
        statements = [fact[0] for fact in persona["facts"]]
        vectors = embed(statements)
        for statement, order in zip(statements, np.argsort(-vectors @ vectors.T), strict=True):
            yield build_example(SUPERSESSION_TASK, statement, statements[order[rng.choice([1, 1, 2])]], False, rng)


def generate_persona_answer_examples(rng):
    """Yield answer examples whose hard negatives are the memories that a vector search would return."""
    embed = models.load_embedder("minilm").embed
    for persona in sources.load_personas():
        statements = [fact[0] for fact in persona["facts"]]
        vectors = embed(statements)
        labeled_questions = [
            (question, index) for index, fact in enumerate(persona["facts"]) for question in fact[1::2]
        ]
        labeled_questions += [(question, None) for question in [*persona["unanswerable"], *persona["smalltalk"][::3]]]
        for (question, positive_index), vector in zip(
            labeled_questions, embed([question for question, _ in labeled_questions]), strict=True
        ):
            negative_indices = [index for index in np.argsort(-vectors @ vector) if index != positive_index]
            if positive_index is not None:
                yield build_example(
                    ANSWER_TASK, question, statements[positive_index], True, rng, persona["facts"][positive_index][2]
                )
            for index in (
                rng.sample(negative_indices[:3], 2)
                if positive_index is None
                else [negative_indices[rng.choice([0, 0, 1, 1, 2, 3, 5])]]
            ):
                yield build_example(ANSWER_TASK, question, statements[index], False, rng)


def generate_group_examples(task, query_key, memory_groups, rng):
    all_memories = [memory for group in memory_groups for memory in group["memories"]]
    for group in memory_groups * 3:
        for query, annotations in group[query_key].items():
            answers_by_index = dict(annotations) if task == ANSWER_TASK else dict.fromkeys(annotations, "")
            negatives = [memory for index, memory in enumerate(group["memories"]) if index not in answers_by_index]
            for index, answer in answers_by_index.items():
                yield build_example(task, query, group["memories"][index], True, rng, answer)
            for memory in rng.sample(negatives, min(len(negatives), rng.choice([1, 2]))):
                yield build_example(task, query, memory, False, rng)
            if rng.random() < 0.15:
                yield build_example(task, query, rng.choice(all_memories), False, rng)


class CrossEncoderModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = Encoder(load_checkpoint_weights(models.pull("judge")))
        self.verdict, self.answer = nn.Linear(2 * HIDDEN_SIZE, len(PAIR_TASKS)), nn.Linear(HIDDEN_SIZE, 2)

    def forward(self, batch):
        hidden_states, attention_mask = self.encoder([example.pair for example in batch])
        mean_states = (hidden_states * attention_mask[..., None]).sum(1) / attention_mask.sum(1, keepdim=True)
        task_logits = self.verdict(torch.cat([hidden_states[:, 0], mean_states], -1))
        logits = task_logits[range(len(batch)), [PAIR_TASKS.index(example.task) for example in batch]]
        targets = torch.tensor([0.99 if example.is_positive else 0.01 for example in batch])
        loss = functional.binary_cross_entropy_with_logits(logits, targets)
        for example, span_logits in zip(batch, self.answer(hidden_states).unbind(), strict=True):
            if example.answer:
                loss = loss + functional.cross_entropy(
                    span_logits[example.pair.second_positions].T, torch.tensor(example.answer)
                ) / len(batch)
        return loss


def build_training_set(data_directory, rng):
    is_evaluation_case = sources.build_evaluation_filter(data_directory)
    return [
        *generate_supersession_examples(rng),
        *generate_same_subject_negatives(rng),
        *generate_same_subject_negatives(rng),
        *generate_persona_negatives(rng),
        *(
            build_example(task, first_text, second_text, is_positive, rng, answer)
            for task, first_text, second_text, is_positive, answer in generate_template_pairs(rng)
            if first_text and second_text and not is_evaluation_case(first_text) and not is_evaluation_case(second_text)
        ),
        *(example for _ in range(3) for example in generate_persona_answer_examples(rng)),
        *generate_group_examples(ANSWER_TASK, "questions", read_jsonl_files("pairs/answers*.jsonl"), rng),
        *generate_group_examples(DESCRIPTION_TASK, "descriptions", read_jsonl_files("pairs/means*.jsonl"), rng),
        *(build_example(*pair, rng) for pair in advice.generate_pairs(rng, data_directory)),
    ]


def train_second_pass(model, data_directory):
    """Train on constraint violations, which converge slowest. Other examples are mixed in to prevent forgetting."""
    rng = Random(1)
    resampled_examples = build_training_set(data_directory, rng)
    violation_pairs = [
        pair for _ in range(2) for pair in advice.generate_pairs(rng, data_directory) if pair[0] == VIOLATION_TASK
    ]
    extra_pairs = [*violation_pairs, *advice.generate_explicit_item_pairs(rng), *generate_numbered_object_pairs(rng)]
    mixed_examples = [
        *rng.sample(resampled_examples, len(resampled_examples) // 4),
        *(build_example(*pair, rng) for pair in extra_pairs),
    ]
    train_epoch("judge", model, mixed_examples, rng, 6e-4)


def train_third_pass(model, data_directory):
    """Train the checker, which scores only generated sentences. Without the other tasks, its recall is much higher."""
    rng = Random(2)
    checker_pairs = [
        pair
        for _ in range(2)
        for pair in advice.generate_pairs(rng, data_directory)
        if pair[0] in (VIOLATION_TASK, CLAIM_TASK)
    ]
    checker_pairs += [
        *advice.generate_explicit_item_pairs(rng),
        *advice.generate_reply_pairs(rng),
        *advice.generate_reply_pairs(rng),
    ]
    train_epoch("checker", model, [build_example(*pair, rng) for pair in checker_pairs], rng, 7e-4)


def train_fourth_pass(model, data_directory):
    """Train on repeated subjects and their other attributes, which are easily misclassified as supersessions."""
    rng = Random(3)
    resampled_examples = build_training_set(data_directory, rng)
    dialogue_rows = sources.read_tsv(TRAINING_DIRECTORY / "pairs/ends_talk.tsv")
    extra_pairs = [
        (SUPERSESSION_TASK, new_text, old_text, relation == "replaces", "")
        for relation, old_text, new_text in dialogue_rows * 3
    ]
    extra_pairs += subjects.generate_pairs(3200, rng)
    mixed_examples = rng.sample(resampled_examples, len(resampled_examples) // 5)
    mixed_examples += [
        build_example(task, first_text, second_text, is_positive, rng, answer)
        for task, first_text, second_text, is_positive, answer in extra_pairs
    ]
    mixed_examples += generate_group_examples(
        ANSWER_TASK, "questions", read_jsonl_files("pairs/answers_shorthand.jsonl"), rng
    )
    train_epoch("judge", model, mixed_examples, rng, 5e-4)


def train_on_hard_negatives(model, data_directory):
    """Continue on pairs mined from long, mixed stores, with a sample of the other rows to prevent forgetting."""
    rng = Random(4)
    replay_examples = build_training_set(data_directory, rng)
    pairs = [*stores.iter_training_pairs(rng), *subjects.generate_pairs(400, rng)]
    new_examples = [build_example(*pair[:4], rng, pair[4]) for pair in pairs]
    train_epoch("judge", model, [*rng.sample(replay_examples, len(replay_examples) // 9), *new_examples], rng, 5e-4)


def generate_numbered_object_pairs(rng):
    """Yield supersession pairs that differ only in an object's number, such as "Box 4" and "Box 7"."""
    locations = ["loft", "shed", "garage", "cellar", "attic", "boot", "hall", "cupboard", "office", "van"]
    for _ in range(400):
        container, letter = (
            rng.choice(["Box", "Crate", "Bin", "Tub", "Folder", "Drawer", "Case", "Unit"]),
            rng.choice(["", *"ABDM"]),
        )
        (label, other_label), (old_location, new_location) = rng.sample(range(1, 40), 2), rng.sample(locations, 2)
        old_text = f"{container} {letter}{label} is in the {old_location}."
        for number in (label, other_label):
            yield (
                SUPERSESSION_TASK,
                f"{container} {letter}{number} is in the {new_location}.",
                old_text,
                number == label,
            )


def main(data_directory):
    torch.manual_seed(0)
    rng = Random(0)
    rows, model = build_training_set(data_directory, rng), CrossEncoderModel()
    train_epoch("judge", model, rows, rng)
    first_pass_weights = copy_weights(model)
    train_second_pass(model, data_directory)
    second_pass_weights = copy_weights(model)
    train_third_pass(model, data_directory)
    save_averaged_weights("checker", copy_weights(model))
    # Average both passes: the second pass alone misses more supersessions.
    load_averaged_weights(model, first_pass_weights, second_pass_weights)
    train_fourth_pass(model, data_directory)
    fourth_pass_weights = copy_weights(model)
    train_on_hard_negatives(model, data_directory)
    # Average both passes: the last pass alone misses more plain changes and violations.
    save_averaged_weights("judge", fourth_pass_weights, copy_weights(model))
