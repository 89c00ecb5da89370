import pytest

from edge_arm import InputError, MemoryBank
from tests.storage.file_inspection import find_files_containing, list_memory_texts

FACT = "My blood group is O negative."


def observe_daily(bank, clock, day_count, *messages):
    for _ in range(day_count):
        clock.advance(days=1)
        for text in messages:
            bank.observe(text)


def test_recall_increases_strength_and_search_does_not(bank, clock):
    [memory] = bank.observe(FACT)
    clock.advance(days=7)
    bank.search("What is my blood group?")
    assert bank.explain(memory.id).memory.strength == pytest.approx(0.3 * 0.37, abs=0.002)
    bank.recall("What is my blood group?")
    assert bank.explain(memory.id).memory.strength == pytest.approx(0.3 * 0.37 + 0.5, abs=0.002)


def test_promotion_requires_use_on_separate_days(bank, clock):
    for _ in range(8):
        bank.observe("I play the cello.")
    observe_daily(bank, clock, 8, FACT)
    assert [memory.text for memory in bank.browse() if memory.consolidated] == [FACT]


def test_promotions_are_rate_limited(bank, clock):
    bank.configure(parameters={"promotions_per_day": 1, "consolidate_days": 1})
    observe_daily(bank, clock, 3, FACT, "I play the cello.")
    assert len(bank.consolidate(dry_run=True).promoted) == 1
    assert bank.stats().consolidated == 0
    assert [len(bank.consolidate().promoted) for _ in range(2)] == [1, 0]
    clock.advance(days=1)
    assert len(bank.consolidate().promoted) == 1


def test_parameter_applies_immediately_persists_and_resets_with_profile(bank, clock):
    [memory] = bank.observe(FACT)
    observe_daily(bank, clock, 2, "hi")
    strength_before = bank.explain(memory.id).memory.strength
    bank.configure(parameters={"grace": 0, "alpha": 0.5})
    assert bank.explain(memory.id).memory.strength == pytest.approx(strength_before / 4)
    with MemoryBank.open(profile="balanced") as other_bank:
        assert other_bank.stats().parameters["alpha"] == 0.5
    bank.configure(profile="conservative")
    assert bank.stats().parameters["alpha"] == 0.99


@pytest.mark.parametrize(
    "invalid_settings", [{"profile": "wild"}, {"parameters": {"beta": 1}}, {"parameters": {"alpha": 2}}]
)
def test_invalid_setting_rejects_entire_update(bank, invalid_settings):
    stats_before = bank.stats()
    for dry_run in (True, False):
        with pytest.raises(InputError, match="Choose"):
            bank.configure(budget="5MB", learning=False, dry_run=dry_run, **invalid_settings)
    assert bank.stats() == stats_before


@pytest.mark.parametrize("profile", ["conservative", "balanced"])
def test_non_aggressive_profiles_never_expire_memories(bank, clock, profile):
    bank.configure(profile=profile)
    bank.observe("Had porridge today.", conversation="c")
    clock.advance(days=4000)
    assert not bank.consolidate(confirm=True).bytes_freed
    assert len(list_memory_texts(bank)) == len(bank.transcript("c")) == 1


def test_aggressive_profile_expires_decayed_memories_except_explicit_or_pinned(bank, clock, home_directory):
    bank.configure(profile="aggressive")
    [episode] = bank.observe("Had porridge today.")
    bank.remember("The van is blue.")
    bank.pin(bank.observe(FACT)[0].id)
    clock.advance(days=3)
    assert not bank.consolidate().expired
    clock.advance(days=12)
    assert bank.consolidate(dry_run=True).expired == (episode.id,)
    assert find_files_containing(home_directory, "porridge")
    bank.observe("hi")
    assert list_memory_texts(bank) == ["The van is blue.", FACT]
    assert bank.explain(episode.id).state == "expired"
    assert not find_files_containing(home_directory, "porridge")


def test_aggressive_profile_expires_old_transcripts(bank, clock):
    bank.configure(profile="aggressive")
    bank.observe("what is 17 x 23?", conversation="c")
    for expected_count in (1, 0):
        clock.advance(days=20)
        bank.consolidate()
        assert len(bank.transcript("c")) == expected_count


def test_expiry_after_long_gap_requires_clock_confirmation(bank, clock):
    bank.configure(profile="aggressive")
    [memory] = bank.observe(FACT, conversation="c")
    for days in (400, 1):
        clock.advance(days=days)
        with MemoryBank.open(clock=clock) as reopened_bank:
            assert reopened_bank.consolidate().held == (memory.id,)
            assert len(reopened_bank.transcript("c")) == 1
    assert bank.consolidate(confirm=True).expired == (memory.id,)


def test_memory_stored_during_clock_rollback_survives_correction(bank, clock):
    bank.configure(profile="aggressive")
    bank.observe("I play the cello.")
    clock.advance(days=-20_000)
    bank.observe(FACT)
    clock.advance(days=20_001)
    bank.consolidate()
    assert len(list_memory_texts(bank)) == 2


def test_expiry_resumes_after_forward_clock_jump(bank, clock):
    clock.advance(days=4000)
    bank.configure(profile="aggressive")
    clock.advance(days=-4000)
    bank.consolidate()
    [memory] = bank.observe("Had porridge today.")
    clock.advance(days=15)
    assert bank.consolidate().expired == (memory.id,)


@pytest.mark.parametrize("days", [20, 200])
def test_enabling_expiry_requires_confirmation_for_already_decayed_memories(bank, clock, days):
    [memory] = bank.observe(FACT)
    clock.advance(days=days)
    bank.configure(profile="aggressive")
    assert bank.consolidate().held == (memory.id,)
    assert bank.consolidate(confirm=True).expired == (memory.id,)
