import pytest

from tests.storage.file_inspection import list_memory_texts

FACT = "My blood group is O negative."


def test_explanation_reports_state_and_strength_during_decay(bank, clock):
    [memory] = bank.observe(FACT)
    for days, state, strength in ((0, "kept", "0.30"), (7, "fading", "0.11"), (23, "faded", "0.00")):
        clock.advance(days=days)
        explanation = bank.explain(memory.id)
        assert explanation.state == state
        assert f"strength is {strength}" in str(explanation)
        assert "Fading never deletes it" in str(explanation)


def test_curve_rises_on_use_and_extends_30_days(bank, clock):
    bank.observe("hello", conversation="c")
    [memory] = bank.observe(FACT, conversation="c")
    clock.advance(days=7)
    bank.recall("What is my blood group?")
    explanation = bank.explain(memory.id)
    curve = dict(explanation.curve)
    assert explanation.uses == (clock(),)
    assert (curve[memory.at], curve[clock()]) == pytest.approx((0.3, 0.61), abs=0.005)
    assert (max(curve) - clock()).days == 30
    assert [message.text for message in explanation.context] == ["hello", FACT]


def test_explanation_reports_each_state(bank):
    ids = [
        stored_memory.id
        for stored_memory in bank.remember("The van is blue. The gate sticks. Tea is at four. My PIN is 48213.")
    ]
    bank.pin(ids[0]), bank.release(ids[1]), bank.purge(ids[3])
    [new_memory] = bank.supersede(ids[2], "Tea is at five.").added
    assert [bank.explain(id_).state for id_ in (*ids, 99, -1, 10**30)] == [
        *("pinned", "released", "superseded", "purged"),
        *["unknown"] * 3,
    ]
    assert f"replaced by memory {new_memory.id}" in str(bank.explain(ids[2]))
    assert [memory.id for memory in bank.explain(new_memory.id).history] == [ids[2], new_memory.id]


def test_stats_are_consistent(bank, clock):
    assert (bank.stats().memories, bank.stats().next_to_go) == (0, ())
    [episode] = bank.observe("Had porridge today.")
    clock.advance(days=7)
    [upcoming_memory] = bank.remember("Boiler service is 3 May.", pin=True)
    bank.feedback("heating", helpful=[upcoming_memory.id])
    stats = bank.stats()
    assert (stats.by_kind, stats.by_status, stats.pinned) == ({"episode": 1, "fact": 1}, {"active": 2}, 1)
    assert stats.strengths == (0, 1, 0, 0, 0, 0, 0, 0, 0, 1)
    assert sum(stats.bytes_by_kind.values()) == stats.usage.used
    assert stats.bytes_by_kind["learning"] > 0
    assert [stored_memory.id for stored_memory in (*stats.fading, *stats.next_to_go, *stats.coming_up)] == [
        episode.id
    ] * 2 + [upcoming_memory.id]


def test_browse_filters_by_query_and_fields(bank):
    bank.remember("Zoë lives in Łódź.", conversation="c")
    bank.remember("I keep bees.", speaker="Oskar")
    assert (
        list_memory_texts(bank, query="LODZ zoe") == list_memory_texts(bank, conversation="c") == ["Zoë lives in Łódź."]
    )
    assert list_memory_texts(bank, query="oskar") == list_memory_texts(bank, speaker="Oskar") == ["I keep bees."]
    assert list_memory_texts(bank, query="bees", kind="episode") == []


def test_passage_is_stale_after_file_change_or_deletion_until_sync(bank, tmp_path):
    path = tmp_path / "boiler.txt"
    path.write_text("The boiler runs at 1.5 bar.")
    bank.ingest(path)
    path.write_text("The boiler now runs at 1.2 bar.")
    memory = bank.search("boiler pressure")[0].memory
    assert (memory.status, memory.ref, bank.stats().by_status) == ("stale", str(path), {"stale": 1})
    assert "edge-arm sync" in str(bank.explain(memory.id))
    bank.sync()
    assert list_memory_texts(bank) == list_memory_texts(bank, status="active") == ["The boiler now runs at 1.2 bar."]
    path.unlink()
    assert len(list_memory_texts(bank, status="stale")) == 1
    assert bank.sources()[0].stale
