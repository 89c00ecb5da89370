import pytest

from edge_arm import InputError, MemoryBank
from edge_arm.scoring import erm

QUERY = "How do I get in if I'm locked out?"


@pytest.fixture
def spare_key_id(bank):
    for text in ("The gate is locked after nine.", "I got out of the lease in May.", "My sister keeps bees."):
        bank.remember(text)
    return bank.remember("There is a spare under the green watering can.")[0].id


def get_scores(bank, query=QUERY):
    return {hit.memory.id: hit.score for hit in bank.search(query)}


def test_positive_feedback_boosts_only_query_and_paraphrase(bank, spare_key_id):
    paraphrase, unrelated_query = "I'm locked out, how can I get inside?", "Who keeps bees?"
    initial_scores = get_scores(bank, unrelated_query)
    assert next(iter(get_scores(bank))) != spare_key_id and next(iter(get_scores(bank, paraphrase))) != spare_key_id
    bank.feedback(QUERY, helpful=[spare_key_id])
    assert next(iter(get_scores(bank))) == next(iter(get_scores(bank, paraphrase))) == spare_key_id
    assert bank.recall(QUERY)[0].memory.id == spare_key_id
    assert list(get_scores(bank, unrelated_query)) == list(initial_scores)


def test_first_negative_feedback_lowers_score(bank, spare_key_id):
    top_id, score = next(iter(get_scores(bank).items()))
    bank.feedback(QUERY, unhelpful=[top_id])
    assert get_scores(bank)[top_id] < score


def test_negative_feedback_removes_query_from_key(bank, spare_key_id):
    assert bank.feedback(QUERY, helpful=[spare_key_id])[0].in_key
    bank.feedback(QUERY, unhelpful=[spare_key_id])
    assert not any(lesson.in_key for lesson in bank.lessons())


def test_unlearn_restores_exact_scores(bank, clock, spare_key_id):
    bank.feedback("Where is the spare?", helpful=[spare_key_id])
    clock.advance(days=2)
    initial_scores = get_scores(bank)
    (lesson,) = bank.feedback(QUERY, helpful=[spare_key_id])
    bank.unlearn(lesson.id)
    assert get_scores(bank) == initial_scores
    bank.feedback(QUERY, helpful=[spare_key_id], unhelpful=[1])
    assert len(bank.unlearn(since=clock.now)) == 2
    assert get_scores(bank) == initial_scores
    assert [lesson.wording for lesson in bank.lessons()] == ["Where is the spare?"]


def test_disabling_learning_stops_applying_and_recording_lessons(bank, spare_key_id):
    initial_scores = get_scores(bank)
    bank.feedback(QUERY, helpful=[spare_key_id])
    learned_scores = get_scores(bank)
    bank.configure(learning=False)
    assert get_scores(bank) == initial_scores
    assert bank.feedback("Where is the spare?", helpful=[spare_key_id]) == []
    bank.configure(learning=True)
    assert get_scores(bank) == learned_scores != initial_scores


def test_lesson_persists_across_reopen_and_expires(bank, clock, spare_key_id):
    (lesson,) = bank.feedback(QUERY, helpful=[spare_key_id])
    with MemoryBank.open(clock=clock) as other_bank:
        assert get_scores(other_bank) == get_scores(bank)
    clock.now = lesson.expires
    assert not any(hit.parts["learned"] for hit in bank.search(QUERY))


def test_lessons_are_bounded_counted_and_purged_with_memory(bank, spare_key_id):
    for index in range(40):
        bank.feedback(f"Where did I hide key number {index}?", helpful=[spare_key_id])
    assert len(bank.lessons()) < 40
    assert 0 < sum(lesson.in_key for lesson in bank.lessons()) <= erm.MAX_EXPANSIONS
    used_bytes = bank.usage().used
    assert bank.purge(spare_key_id).verified
    assert bank.lessons() == [] and bank.usage().used < used_bytes - 10_000


def test_empty_unknown_or_contradictory_feedback_adds_no_lesson(bank, spare_key_id):
    assert bank.feedback(QUERY) == bank.feedback(QUERY, helpful=[999]) == []
    with pytest.raises(InputError, match="both"):
        bank.feedback(QUERY, helpful=[spare_key_id], unhelpful=[spare_key_id])
    assert bank.lessons() == []
