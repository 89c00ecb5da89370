"""Train the parser: clause boundaries, clause intents, entity spans and reference resolution."""

import zlib
from dataclasses import dataclass, field
from random import Random

import torch
from torch import nn
from torch.nn import functional

from edge_arm.nlu import labels
from edge_arm.nlu.labels import INTENTS, SPAN_KINDS
from edge_arm.nlu.tokenization import EncodedPair, encode_pair, split_words
from edge_arm.text.sentences import split_sentences
from edge_arm_models.catalog import load_catalog
from edge_arm_models.lora_merge import load_embedder_weights
from training import augmentation, dialogues, markup, sources
from training.network import (
    HIDDEN_SIZE,
    Encoder,
    copy_weights,
    load_averaged_weights,
    save_averaged_weights,
    tokenize_word,
    train_epoch,
)

MARKED_LINE_REPEAT_COUNT = 6
SYNTHETIC_DIALOGUE_COUNT = 8000
KEY_DIMENSION = 64
FACT_LABEL_BY_INTENT = {"fact": 1, "instruct": 1, "event": 1, "event_move": 1}
"""The fact label by intent. For the other statement intents, the label is learned from partially labeled rows."""
COMPATIBLE_INTENTS = {
    "fact": {"fact", "event", "event_move", "event_cancel"},
    "ask": {"ask", "ask_age", "ask_latest"},
    "ask_all": {"ask", "ask_all"},
}
UNANNOTATED_TAG_INDICES = [
    0,
    *(2 * SPAN_KINDS.index(kind) + index for kind in ("item", "time", "amount") for index in (1, 2)),
]


@dataclass
class Example:
    """A training example. Word indices run through the message and then through its context."""

    pair: EncodedPair
    clauses: list = field(default_factory=list)
    """For each clause: its word range, its acceptable intents, and its fact label if known."""
    starts: list | None = None
    tags: list | None = None
    referents: list = field(default_factory=list)
    """The word range of each candidate referent, in chronological order."""
    references: list = field(default_factory=list)
    """For each reference: its word range, link type, distances to earlier referents, and target indices."""
    contains_fact: bool | None = None
    is_fully_annotated: bool = True
    """False if items, times and amounts may be unannotated."""


def is_held_out(line):
    return zlib.crc32(line.encode()) % 20 == 0


def load_annotated_lines(*, held_out):
    lines = (
        line
        for path in sorted(markup.TRAINING_DIRECTORY.glob("messages/*.txt"))
        for line in path.read_text("utf-8").splitlines()
    )
    return [markup.parse_line(line) for line in lines if line.strip() and is_held_out(line) == held_out]


def resolve_root_referent(segment):
    return resolve_root_referent(segment.antecedent) if segment.antecedent else segment


class TokenSequenceBuilder:
    """Converts annotated turns to a sequence of words with BIO tags."""

    def __init__(self, rng):
        self.rng, self.words, self.tags, self.word_ranges = rng, [], [], {}
        self.removes_punctuation, self.adds_typos = rng.random() < 0.35, rng.random() < 0.15

    def append_text(self, text, segment=None, kind=None):
        text = augmentation.remove_punctuation(text) if self.removes_punctuation else text
        words = split_words(augmentation.add_typos(text, self.rng) if self.adds_typos else text)
        if kind and words:
            self.word_ranges[segment] = range(len(self.words), len(self.words) + len(words))
        begin_tag = 2 * SPAN_KINDS.index(kind) + 1 if kind else 0
        self.tags += [begin_tag, *[begin_tag + bool(kind)] * (len(words) - 1)][: len(words)]
        self.words += words

    def append_clause(self, clause):
        start = len(self.words)
        for segment in clause.segments:
            self.append_text(segment.text, segment, segment.kind)
        return range(start, len(self.words))

    def append_context_turn(self, turn):
        """Append `turn` as context and return its referents. References are usually resolved, as at inference."""
        referents, resolves_references = [], self.rng.random() < 0.9
        for clause in turn:
            topic_segments = (
                [markup.Segment("", "ref", clause.topic_referent), markup.Segment(":")] if clause.topic_referent else []
            )
            for segment in [*topic_segments, *clause.segments] if resolves_references else clause.segments:
                resolved_segment = (
                    segment.antecedent
                    if resolves_references and segment.kind == "ref" and segment.antecedent
                    else segment
                )
                self.append_text(resolved_segment.text, segment, resolved_segment.kind)
                if resolved_segment.kind in labels.REFERENT_KINDS:
                    referents.append(segment)
        return referents


def build_example(turn, context, rng):
    builder = TokenSequenceBuilder(rng)
    clause_ranges = [(clause, words) for clause in turn if (words := builder.append_clause(clause))]
    message_word_count, referents = len(builder.words), []
    last_turn_start = message_word_count
    for index, context_turn in enumerate(context):
        builder.append_text(labels.TURN_SEPARATOR if index else "")
        last_turn_start = len(builder.words)
        referents += builder.append_context_turn(context_turn)
    referents = [segment for segment in referents if segment in builder.word_ranges]
    example = Example(
        encode_pair(builder.words[:message_word_count], builder.words[message_word_count:], tokenize_word),
        tags=builder.tags,
    )
    example.starts = [any(index == words.start for _, words in clause_ranges) for index in range(message_word_count)]

    def compute_distance(candidate, clause):
        start = builder.word_ranges[candidate].start
        if start < message_word_count:
            return 0 if candidate in clause.segments else 1
        return 2 if start >= last_turn_start else 3

    def add_reference(words, clause, segment, referent):
        link_type = "topic" if not segment else "ref" if segment.kind == "ref" else "name"
        target_indices = [
            index + 1
            for index, candidate in enumerate(referents)
            if (referent and resolve_root_referent(candidate) is resolve_root_referent(referent))
            or (segment and candidate.text.lower() == segment.text.lower())
        ]
        if target_indices or not referent:  # Index 0 means no referent.
            example.references.append(
                (
                    words,
                    link_type,
                    [compute_distance(candidate, clause) for candidate in referents],
                    target_indices if referent else [0, *target_indices],
                )
            )

    for clause, words in clause_ranges:
        fact_label = FACT_LABEL_BY_INTENT.get(
            clause.intent, None if clause.intent in sources.STATEMENT_INTENTS - {"episode"} else 0
        )
        example.clauses.append((words, {clause.intent}, fact_label))
        add_reference(words, clause, None, clause.topic_referent)
        for segment in filter(builder.word_ranges.__contains__, clause.segments):
            if segment.kind in labels.REFERRING_KINDS:
                add_reference(builder.word_ranges[segment], clause, segment, segment.antecedent)
            if segment.kind in labels.REFERENT_KINDS:
                referents.append(segment)
    example.referents = [builder.word_ranges[segment] for segment in referents]
    return example


def relax_labels(example):
    """Relax the labels of a template-generated `example`, in which only people and references are fully annotated."""
    example.clauses = [
        (words, set().union(*(COMPATIBLE_INTENTS.get(intent, {intent}) for intent in intents)), fact_label)
        for words, intents, fact_label in example.clauses
    ]
    example.is_fully_annotated = False
    return example


def build_partial_example(text, intents, rng, *, fact_label=None, context=()):
    """Build an example that treats each sentence as a clause. `intents` applies only to a single-sentence `text`."""
    builder = TokenSequenceBuilder(rng)
    clauses = [
        builder.append_clause(markup.Clause("", [markup.Segment(sentence)])) for sentence in split_sentences(text)
    ]
    message_word_count = len(builder.words)
    for turn in context:
        builder.append_context_turn(turn)
    example = Example(
        encode_pair(builder.words[:message_word_count], builder.words[message_word_count:], tokenize_word),
        contains_fact=fact_label,
    )
    example.clauses = [(words, intents if len(clauses) == 1 else None, None) for words in clauses if words]
    return example


def generate_examples(data_directory, rng):
    lines = load_annotated_lines(held_out=False)
    first_turns, is_evaluation_case = [line[0] for line in lines], sources.build_evaluation_filter(data_directory)

    def sample_unrelated_turns():
        return rng.sample(first_turns, rng.choice([0, 0, 0, 1, 1, 2]))

    for line in lines * MARKED_LINE_REPEAT_COUNT:
        for index, turn in enumerate(line):
            has_unresolved_reference = any(
                segment.kind == "ref" and not segment.antecedent for clause in turn for segment in clause.segments
            )
            unrelated_turns = [] if has_unresolved_reference or index > 1 else sample_unrelated_turns()[: 2 - index]
            if index or len(line) == 1 or rng.random() < 0.5:
                yield build_example(turn, [*unrelated_turns, *line[:index]][-labels.MAX_CONTEXT_TURNS :], rng)
    for line in map(markup.parse_line, dialogues.generate_lines(SYNTHETIC_DIALOGUE_COUNT, rng)):
        for index in {len(line) - 1, rng.randrange(len(line))}:
            if not any(map(is_evaluation_case, map(markup.get_plain_text, line[index]))):
                yield relax_labels(build_example(line[index], line[:index][-labels.MAX_CONTEXT_TURNS :], rng))
    for _ in range(len(first_turns) // 3):
        yield build_example([*rng.choice(first_turns), *rng.choice(first_turns)], [], rng)
    intents_by_label = {
        "fact": sources.STATEMENT_INTENTS - {"episode"},
        "episode": sources.STATEMENT_INTENTS - {"fact"},
        "none": None,
    }
    for label, text in sources.read_tsv(markup.TRAINING_DIRECTORY / "capture.tsv"):
        yield build_partial_example(
            text, intents_by_label[label], rng, fact_label=label == "fact", context=sample_unrelated_turns()[:1]
        )
    for label, text in sources.read_tsv(markup.TRAINING_DIRECTORY / "questions.tsv"):
        yield build_partial_example(
            text,
            sources.PERSONAL_QUESTION_INTENTS if label == "own" else sources.GENERAL_INTENTS,
            rng,
            fact_label=False,
        )
    facts = [fact for persona in sources.load_personas() for fact in persona["facts"]]
    for fact in rng.sample(facts, 900):
        yield build_partial_example(fact[0], sources.STATEMENT_INTENTS, rng, fact_label=True)
        yield build_partial_example(rng.choice(fact[1::2]), sources.PERSONAL_QUESTION_INTENTS, rng, fact_label=False)
    for text, intents in rng.sample(sources.load_requests(data_directory), 4500):
        yield build_partial_example(
            text, intents, rng, fact_label=None if intents & sources.STATEMENT_INTENTS else False
        )
    for text, is_fact in rng.sample(sources.load_memora_messages(data_directory), 1600):
        yield build_partial_example(text, None, rng, fact_label=is_fact)


class ParserModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = Encoder(load_embedder_weights(load_catalog()["minilm"].path))
        self.start, self.tag = nn.Linear(HIDDEN_SIZE, 1), nn.Linear(HIDDEN_SIZE, 2 * len(SPAN_KINDS) + 1)
        self.act, self.lasting = nn.Linear(HIDDEN_SIZE, len(INTENTS)), nn.Linear(HIDDEN_SIZE, 1)
        self.referent = nn.Linear(HIDDEN_SIZE, KEY_DIMENSION)
        self.span_query, self.clause_query = (
            nn.Linear(HIDDEN_SIZE, KEY_DIMENSION + 1),
            nn.Linear(HIDDEN_SIZE, KEY_DIMENSION + 1),
        )
        self.recency = nn.Parameter(-0.7 * torch.arange(labels.RECENCY_RANK_COUNT).repeat(len(labels.LINK_TYPES), 1))
        self.distance = nn.Parameter(torch.tensor([[-1.0, 1, 0, -1], [2, 0, -2, -3], [0, 1, 0, -1]]))

    def forward(self, batch):
        hidden_states, _ = self.encoder([example.pair for example in batch])
        losses = {"start": [], "tag": [], "act": [], "lasting": [], "reference": []}
        for example, token_states in zip(batch, hidden_states.unbind(), strict=True):
            word_states = token_states[example.pair.first_positions + example.pair.second_positions]
            self._append_clause_losses(example, word_states, losses)
            if example.tags:
                start_logits = self.start(word_states[: len(example.starts)])[:, 0]
                targets = torch.tensor(example.starts, dtype=torch.float32)
                losses["start"].append(
                    functional.binary_cross_entropy_with_logits(start_logits, targets, reduction="none")
                )
                losses["tag"].append(self._compute_tag_losses(example, word_states))
                self._append_reference_losses(example, word_states, losses["reference"])
        loss_weights = {"start": 6, "tag": 3, "act": 1, "lasting": 1, "reference": 1.5}
        return sum(
            loss_weights[name] * torch.cat(task_losses).mean() for name, task_losses in losses.items() if task_losses
        )

    def _compute_tag_losses(self, example, word_states):
        log_probabilities, targets = self.tag(word_states).log_softmax(-1), torch.tensor(example.tags)
        exact_losses = -log_probabilities[range(len(targets)), targets]
        return (
            exact_losses
            if example.is_fully_annotated
            else torch.where(targets == 0, -log_probabilities[:, UNANNOTATED_TAG_INDICES].logsumexp(-1), exact_losses)
        )

    def _append_clause_losses(self, example, word_states, losses):
        clause_vectors = torch.stack([word_states[span.start : span.stop].mean(0) for span, _, _ in example.clauses])
        intent_log_probabilities, fact_logits = (
            self.act(clause_vectors).log_softmax(-1),
            self.lasting(clause_vectors)[:, 0],
        )
        for index, (_, target_intents, is_fact) in enumerate(example.clauses):
            if target_intents:
                log_likelihood = intent_log_probabilities[index, sorted(map(INTENTS.index, target_intents))].logsumexp(
                    0, keepdim=True
                )
                losses["act"].append(-0.97 * log_likelihood - 0.03 * intent_log_probabilities[index].mean())
            if is_fact is not None:
                losses["lasting"].append(
                    functional.softplus(-fact_logits[index : index + 1] if is_fact else fact_logits[index : index + 1])
                )
        if example.contains_fact is not None:
            max_logit = fact_logits.max(0, keepdim=True).values
            losses["lasting"].append(functional.softplus(-max_logit if example.contains_fact else max_logit))

    def _append_reference_losses(self, example, word_states, losses):
        if not example.referents:
            return
        keys = self.referent(torch.stack([word_states[span.start : span.stop].mean(0) for span in example.referents]))
        for span, link_type, distances, target_indices in example.references:
            if candidate_count := len(distances):
                is_clause, link_index = link_type == "topic", labels.LINK_TYPES.index(link_type)
                query = (self.clause_query if is_clause else self.span_query)(
                    word_states[span.start : span.stop].mean(0)
                )
                ranks = torch.arange(candidate_count - 1, -1, -1).clamp(max=labels.RECENCY_RANK_COUNT - 1)
                biases = self.recency[link_index, ranks] + self.distance[link_index, distances]
                scores = torch.cat([query[:1], keys[:candidate_count] @ query[1:] / KEY_DIMENSION**0.5 + biases])
                losses.append(-scores.log_softmax(0)[target_indices].logsumexp(0, keepdim=True))


def main(data_directory):
    torch.manual_seed(0)
    model, rng = ParserModel(), Random(0)
    train_epoch("reader", model, build_training_set(data_directory, rng), rng)
    train_second_pass(model, data_directory)
    second_pass_weights = copy_weights(model)
    train_third_pass(model, data_directory)
    # Average both passes: the third pass alone is less accurate on other input.
    load_averaged_weights(model, second_pass_weights, copy_weights(model))
    third_pass_weights = copy_weights(model)
    train_on_rare_intents(model, data_directory)
    save_averaged_weights("reader", third_pass_weights, copy_weights(model))


def train_second_pass(model, data_directory):
    """Train on two thirds of the examples again, with new augmentation noise and a lower learning rate."""
    rng = Random(1)
    resampled_examples = build_training_set(data_directory, rng)
    train_epoch("reader", model, rng.sample(resampled_examples, len(resampled_examples) * 2 // 3), rng, 4e-4)


def train_third_pass(model, data_directory):
    """Train with the shorthand examples oversampled, because they are a small fraction of the data."""
    rng = Random(2)
    resampled_examples, lines = (
        build_training_set(data_directory, rng),
        markup.parse_files([markup.TRAINING_DIRECTORY / "messages/shorthand.txt"]),
    )
    shorthand_examples = [
        build_example(turn, line[:index], rng) for line in list(lines) * 5 for index, turn in enumerate(line)
    ]
    train_epoch(
        "reader",
        model,
        [
            *rng.sample(resampled_examples, len(resampled_examples) // 5),
            *(example for example in shorthand_examples if example.clauses),
        ],
        rng,
        3e-4,
    )


def train_on_rare_intents(model, data_directory):
    """Continue on help, quoted speech, periods and comparisons, with a sample of the other rows."""
    rng = Random(3)
    replay_examples = build_training_set(data_directory, rng)
    paths = [markup.TRAINING_DIRECTORY / "messages" / name for name in ("notes.txt", "reasoning.txt")]
    raw_lines = [line for path in paths for line in path.read_text("utf-8").splitlines() if line.strip()]
    lines = [markup.parse_line(line) for line in raw_lines if not is_held_out(line)]
    new_examples = [build_example(turn, line[:index], rng) for line in lines * 2 for index, turn in enumerate(line)]
    new_examples = [example for example in new_examples if example.clauses]
    train_epoch("reader", model, [*rng.sample(replay_examples, len(replay_examples) // 5), *new_examples], rng, 3e-4)


def build_training_set(data_directory, rng):
    return [
        example
        for example in generate_examples(data_directory, rng)
        if example.clauses and len(example.pair.ids) <= 110
    ]
