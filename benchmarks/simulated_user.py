"""A seeded simulated user who sends 30 messages a day. The message templates are model-generated.

A few topics recur for years; most are abandoned.
"""

import json
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cache
from itertools import product
from random import Random
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.data import CASES_DIRECTORY, START_TIME
from edge_arm.nlu import context, parser
from edge_arm.nlu.cross_encoder import CrossEncoder
from edge_arm.retrieval.embedding import Embedding

TEMPLATES = json.loads((CASES_DIRECTORY / "life.json").read_text())
MESSAGES_PER_DAY = 30
_LONG_TERM_TOPIC_FRACTION = 0.12
"""Fraction of topics that recur, for three years on average. The others are abandoned after a month."""
_RECENT_TOPIC_DAYS, _MEAN_LONG_TERM_DAYS = 30, 3 * 365


class Fact(NamedTuple):
    text: str
    question: str
    answer: str


class Message(NamedTuple):
    text: str
    queried_fact: Fact | None = None

    @property
    def is_question(self):
        return self.text.endswith("?")


@dataclass
class Topic:
    name: str
    start_day: int
    end_day: float
    pending_facts: list[Fact]
    stated_facts: list[Fact] = field(default_factory=list)


class SimulatedUser:
    """A generator of daily messages on `topic_kinds`. Call `generate_day` once per day, in order."""

    def __init__(self, seed, day_count, topic_kinds=tuple(TEMPLATES["topics"])):
        self._rng, self._kinds = Random(seed), topic_kinds
        self._names = ["".join(parts) for parts in product(TEMPLATES["name_starts"], TEMPLATES["name_ends"])]
        self._rng.shuffle(self._names)
        self._topics, self._shopping_items = [], []
        self.essential_facts = [Fact(*fact) for fact in TEMPLATES["vital"]]
        self.current_facts = {}
        """The latest fact for each changing attribute, keyed by its question."""
        self.open_items = TEMPLATES["someday"]
        self.future_events = {
            event_text: START_TIME.date() + timedelta(day_count + 40 * index)
            for index, event_text in enumerate(TEMPLATES["future_events"], 1)
        }
        one_time_texts = [fact.text for fact in self.essential_facts] + [
            f"Add {item} to my travel list" for item in self.open_items
        ]
        one_time_texts += [f"{event_text} on {day.day} {day:%B %Y}." for event_text, day in self.future_events.items()]
        self._one_time_messages = dict(
            zip(self._rng.sample(range(day_count // 4), len(one_time_texts)), one_time_texts, strict=True)
        )

    def generate_day(self, day):
        statements = [
            *self._generate_facts(day),
            *self._generate_changes(day),
            *([self._one_time_messages[day]] if day in self._one_time_messages else ()),
        ]
        messages = [*self._generate_questions(day), *map(Message, [*statements, *self._generate_routine_messages()])]
        return messages + [
            Message(self._choose_template("small_talk")) for _ in range(MESSAGES_PER_DAY - len(messages))
        ]

    def generate_diary(self):
        """Return one month of diary text for import."""
        return "\n\n".join(" ".join(self._generate_activity() for _ in range(8)) for _ in range(6))

    def generate_bank_statement(self, start_date):
        """Return a CSV bank statement for the 30 days from `start_date`."""
        rows = (
            f"{start_date + timedelta(index):%Y-%m-%d},{self._choose_template('purchases')},-{self._generate_price()}"
            for index in range(30)
        )
        return "\n".join(["Date,Description,Amount", *rows])

    def _generate_facts(self, day):
        if day % 4 == 0:
            name, templates = self._names.pop(), TEMPLATES["topics"][self._rng.choice(self._kinds)]
            extra_days = (
                self._rng.expovariate(1 / _MEAN_LONG_TERM_DAYS) if self._rng.random() < _LONG_TERM_TOPIC_FRACTION else 0
            )
            facts = [self._build_fact(name, *template) for template in self._rng.sample(templates, len(templates))]
            self._topics.append(Topic(name, day, day + _RECENT_TOPIC_DAYS + extra_days, facts))
        topic = self._topics[-1]
        topic.stated_facts += (facts := [topic.pending_facts.pop(), topic.pending_facts.pop()])
        return [fact.text for fact in facts]

    def _build_fact(self, name, statement, question):
        kind = next(kind for kind in TEMPLATES["values"] if f"{{{kind}}}" in statement)
        value = self._rng.choice(TEMPLATES["values"][kind])
        return Fact(statement.format(name=name, **{kind: value}), question.format(name=name), value)

    def _generate_questions(self, day):
        """Yield the questions for `day`: 50% on recent topics, 45% on long-term topics and 5% on any topic."""
        previous_topics = self._topics[:-1]
        recent_topics = [topic for topic in previous_topics if day < topic.start_day + _RECENT_TOPIC_DAYS]
        long_term_topics = [
            topic for topic in previous_topics if topic.start_day + _RECENT_TOPIC_DAYS <= day < topic.end_day
        ]
        for topics in self._rng.choices([recent_topics, long_term_topics, previous_topics], [10, 9, 1], k=4):
            if topics:  # Zipf weights make some facts of a topic much more frequent.
                stated_facts = self._rng.choice(topics).stated_facts
                (fact,) = self._rng.choices(stated_facts, [1 / rank for rank in range(1, len(stated_facts) + 1)])
                yield Message(fact.question, fact)

    def _generate_changes(self, day):
        for index, (initial_template, update_template, question) in enumerate(TEMPLATES["changing"]):
            if day % 400 == 20 * index:
                name = self._names.pop()
                self.current_facts[question] = Fact(
                    (update_template if day >= 400 else initial_template).format(name=name), question, name
                )
                yield self.current_facts[question].text

    def _generate_routine_messages(self):
        rng = self._rng
        yield from (self._generate_activity() for _ in range(9))
        yield from (f"Spent £{self._generate_price()} on {self._choose_template('purchases')}" for _ in range(3))
        yield from (f"Got the {self._shopping_items.pop(0)}" for _ in range(2) if len(self._shopping_items) > 3)
        self._shopping_items += (
            items := rng.sample(
                [grocery for grocery in TEMPLATES["groceries"] if grocery not in self._shopping_items], 2
            )
        )
        yield from (f"Add {item} to the shopping list" for item in items)
        if rng.random() < 0.6:
            weekday = rng.choice(["Monday", "Wednesday", "Friday"])
            yield f"{self._choose_template('appointments')} on {weekday} at {rng.choice(['10am', '2pm', '4pm'])}"
        yield self._choose_template("daily_questions")

    def _generate_activity(self):
        return f"{self._choose_template('doings')} {self._choose_template('times')}{self._choose_template('moods')}."

    def _generate_price(self):
        return f"{self._rng.randrange(5, 30) / 2:.2f}"

    def _choose_template(self, kind):
        return self._rng.choice(TEMPLATES[kind])


@contextmanager
def cache_model_outputs():
    """Cache parser, embedder and cross-encoder outputs per text. Messages are then parsed without prior turns."""
    original_embed, vectors, cross_encoder = Embedding.embed_texts, {}, CrossEncoder()
    cached_parse, original_score_answer, original_score_pair = (
        cache(parser.parse_message),
        CrossEncoder.score_answer,
        CrossEncoder._score_pair,
    )
    cached_logit = cache(lambda *pair: original_score_pair(cross_encoder, *pair)[0])
    # Exempt this instance from the patches below.
    cross_encoder._score_pair = lambda *pair: original_score_pair(cross_encoder, *pair)
    cached_answer_score = cache(lambda *pair: original_score_answer(cross_encoder, *pair))

    def embed_with_cache(embedding, texts):
        uncached_texts = [text for text in texts if text not in vectors]
        vectors.update(zip(uncached_texts, original_embed(embedding, uncached_texts), strict=True))
        return np.array([vectors[text] for text in texts]) if texts else original_embed(embedding, texts)

    with ExitStack() as stack:
        stack.enter_context(patch.object(context, "read", lambda text, _=(): cached_parse(text)))
        stack.enter_context(patch.object(Embedding, "embed_texts", embed_with_cache))
        stack.enter_context(patch.object(CrossEncoder, "score_answer", lambda _, *pair: cached_answer_score(*pair)))
        stack.enter_context(patch.object(CrossEncoder, "_score_pair", lambda _, *pair: (cached_logit(*pair), None)))
        yield
