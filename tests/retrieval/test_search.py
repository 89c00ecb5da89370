from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from edge_arm import InputError
from edge_arm.retrieval.ranking import WEIGHTS
from tests.storage.file_inspection import recall_follow_up

SEED_FACTS = [
    "I work at Norvik as a welder.",
    "My divorce from Tom was finalised in June.",
    "The boiler is a Vaillant ecoTEC.",
    "My sister Hana keeps bees.",
    "I take my coffee black.",
]


@pytest.fixture
def populated_bank(bank):
    for text in SEED_FACTS:
        bank.remember(text)
    return bank


def get_hit_texts(hits):
    return [hit.memory.text for hit in hits]


def test_empty_store_returns_no_hits(bank):
    assert bank.search("anything") == bank.recall("Where do I live?") == []


def test_score_components_sum_to_score(populated_bank):
    hits = populated_bank.search("Who keeps bees?")
    assert get_hit_texts(hits)[0] == "My sister Hana keeps bees."
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    for hit in hits:
        assert hit.parts.keys() == WEIGHTS.keys()
        assert sum(hit.parts.values()) == pytest.approx(hit.score)


def test_recall_strengthens_and_search_does_not(populated_bank):
    initial_memory = populated_bank.search("What boiler do I have?", 1)[0].memory
    assert populated_bank.search("What boiler do I have?", 1)[0].memory.strength == initial_memory.strength
    assert get_hit_texts(populated_bank.recall("What boiler do I have?")) == [initial_memory.text]
    assert populated_bank.explain(initial_memory.id).memory.strength == pytest.approx(initial_memory.strength + 0.5)


@pytest.mark.parametrize("message", ["Good morning", "thanks!", "What is the capital of Peru?", "Tell me a joke"])
def test_small_talk_recalls_and_strengthens_nothing(populated_bank, message):
    initial_memories = list(populated_bank.browse())
    assert populated_bank.recall(message) == []
    assert list(populated_bank.browse()) == initial_memories


def test_relative_date_resolves_in_message_time_zone(bank, clock):
    clock.now = datetime(2024, 3, 15, 9, tzinfo=UTC)
    bank.observe("I painted the fence.", at=datetime(2024, 3, 6, 12, tzinfo=UTC))
    late_timestamp = datetime(2024, 3, 12, 23, 55, tzinfo=timezone(timedelta(hours=-8)))
    (memory,) = bank.observe("Dentist was yesterday", at=late_timestamp)
    assert (memory.text, memory.about) == ("Dentist was yesterday", date(2024, 3, 11))
    assert get_hit_texts(bank.recall("What did I say last Tuesday?")) == ["Dentist was yesterday"]


def test_upcoming_query_excludes_past_dates(populated_bank, clock):
    populated_bank.remember("The vet is on 20 February.")
    populated_bank.remember("The boiler service is on 8 March.")
    assert get_hit_texts(populated_bank.recall("What's coming up?")) == ["The boiler service is on 8 March."]


def test_recall_returns_all_matching_answers(populated_bank, clock):
    allergies = ["I'm allergic to penicillin.", "I'm allergic to wasps.", "I have a peanut allergy."]
    for text in allergies:
        populated_bank.observe(text)
        clock.advance(days=1)
    assert sorted(get_hit_texts(populated_bank.recall("What am I allergic to?"))) == sorted(allergies)
    assert set(get_hit_texts(populated_bank.recall("What do you know about me?", 20))) == {*SEED_FACTS, *allergies}


@pytest.mark.parametrize(
    ("statement", "question", "answer"),
    [
        ("Crate K7: tent. Crate K9: skates.", "What's in K9?", "Crate K9: skates."),
        ("Crate 901: tent. Crate 902: skates.", "What's in crate 902?", "Crate 902: skates."),
        ("Shelf 12 has the paint. Shelf 21 has the drill.", "what is on shelf 21", "Shelf 21 has the drill."),
    ],
)
def test_label_query_matches_only_exact_label(populated_bank, statement, question, answer):
    populated_bank.remember(statement)
    assert get_hit_texts(populated_bank.recall(question)) == [answer]


def test_recall_excludes_unrelated_secrets(populated_bank):
    populated_bank.remember(
        "The spare key is under the can. The bike lock code is 5820. The boiler's serial number is VX-20931."
    )
    assert get_hit_texts(populated_bank.recall("Where is the spare key?")) == ["The spare key is under the can."]
    assert populated_bank.recall("What's my passport number?") == []


def test_follow_up_resolves_to_previous_subject(populated_bank):
    for text in ("My daughter Ines is 7.", "Maud's birthday is 2 June.", "Ines's birthday is 14 May."):
        populated_bank.remember(text)
    assert (
        get_hit_texts(recall_follow_up(populated_bank, "How old is Ines?", "and her birthday?"))[0]
        == "Ines's birthday is 14 May."
    )
    assert (
        get_hit_texts(recall_follow_up(populated_bank, "How old is Maud?", "and her birthday?"))[0]
        == "Maud's birthday is 2 June."
    )


def test_non_ascii_text_is_stored_unchanged_and_searchable(populated_bank):
    texts_by_query = {"Буся": "Мою кошку зовут Буся", "豆豆": "我的猫叫豆豆", "zoe": "Zoë lives in Łódź"}
    for text in texts_by_query.values():
        populated_bank.observe(text)
    for word, text in (texts_by_query | {"lodz": texts_by_query["zoe"]}).items():
        assert get_hit_texts(populated_bank.search(word, 1)) == get_hit_texts(populated_bank.recall(word, 1)) == [text]


def test_search_ranks_named_speaker_first_and_owner_recall_excludes_guests(bank):
    bank.observe("I play the cello.", speaker="Ana")
    bank.observe("I play the drums.", speaker="Bob")
    assert get_hit_texts(bank.search("What instrument does Bob play?", 1)) == ["I play the drums."]
    assert get_hit_texts(bank.search("What instrument does Ana play?", 1)) == ["I play the cello."]
    assert bank.recall("What instrument do I play?") == []


def test_reply_is_retrieved_by_preceding_question(populated_bank):
    populated_bank.observe("What did you name the new puppy?", speaker="Ana", conversation="c")
    populated_bank.observe("We settled on Biscuit in the end.", speaker="Bob", conversation="c")
    assert get_hit_texts(populated_bank.search("puppy name", 1)) == ["We settled on Biscuit in the end."]


def test_shared_names_propagate_score_for_three_hops(populated_bank):
    chain = [
        "The piano was restored by Ilse Brandt.",
        "Ilse Brandt trained under Kaspar Lindqvist.",
        "Kaspar Lindqvist founded Orvane Works.",
        "Orvane Works stands beside a lake.",
    ]
    for text in chain:
        populated_bank.remember(text)
    link_scores = {hit.memory.text: hit.parts["links"] for hit in populated_bank.search("Who restored the piano?")}
    assert link_scores[chain[1]] > link_scores[chain[2]] > link_scores[chain[3]] > link_scores[SEED_FACTS[-1]] == 0


def test_decayed_memory_is_recalled_when_relevant(populated_bank, clock):
    populated_bank.remember("My blood group is O negative.")
    clock.advance(days=900)
    for _ in range(3):
        populated_bank.recall("Where do I work?")
    assert get_hit_texts(populated_bank.recall("What is my blood group?")) == ["My blood group is O negative."]


@pytest.mark.parametrize("query", ["'; DROP TABLE memories; --", "(((", "\\", "a" * 100_000, "\ud800 bees", "🐝"])
def test_arbitrary_text_is_valid_query(populated_bank, query):
    assert len(populated_bank.search(query)) == len(SEED_FACTS)
    assert set(get_hit_texts(populated_bank.recall(query))) <= set(SEED_FACTS)


@pytest.mark.parametrize(("query", "k"), [("", 1), ("bees", -1), (None, 1)])
def test_invalid_query_is_rejected(populated_bank, query, k):
    with pytest.raises(InputError):
        populated_bank.search(query, k)
