from dataclasses import replace

import pytest

from edge_arm import MemoryBank
from edge_arm.storage.queries import memories
from edge_arm.storage.rows import MemoryRow


def clear_parsed_fields(bank):
    """Clear the parsed fields of every memory in `bank`, to match rows written by an older release."""
    with bank.services.store.transaction() as batch:
        batch.add_rows(
            *(
                replace(row, clauses=(), updates=(), organizer_category="")
                for row in bank.services.store.get_rows(MemoryRow)
            )
        )
        batch.meta.organizer_version += 1
        bank.services.store.commit(batch)


def test_consolidate_reparses_resumably_and_changes_only_clauses(bank, clock):
    for text in ("Marta is a welder.", "Had toast today.", "She keeps bees."):
        bank.observe(text, conversation="c")
    bank.remember("\n".join(f"Shelf {n} has the paint." for n in range(130)))
    clear_parsed_fields(bank)
    rows_before = bank.services.store.get_rows(MemoryRow)

    def interrupt_after_first_batch(_message, done, _total):
        if done:
            raise KeyboardInterrupt

    with MemoryBank.open(clock=clock, progress=interrupt_after_first_batch) as other_bank:
        other_bank.observe("hello")
        assert len(memories.select_unparsed_ids(other_bank.services.store)) == len(rows_before)
        with pytest.raises(KeyboardInterrupt):
            other_bank.consolidate()
    assert 0 < len(memories.select_unparsed_ids(bank.services.store)) < len(rows_before)
    bank.consolidate()
    assert memories.select_unparsed_ids(bank.services.store) == []
    assert next(bank.browse("bees")).refers == (("She", "Marta"),)
    assert [replace(row, clauses=(), size=0) for row in bank.services.store.get_rows(MemoryRow)] == [
        replace(row, size=0) for row in rows_before
    ]


def test_clause_of_unparsed_memory_can_be_purged(bank):
    bank.remember("I live in Berlin and work at Norvik.")
    clear_parsed_fields(bank)
    assert bank.purge("where I work").verified
    assert [memory.text for memory in bank.browse()] == ["I live in Berlin"]


def test_preview_does_not_write_the_parse_of_an_unparsed_memory(bank):
    bank.remember("I live in Berlin and work at Norvik.")
    clear_parsed_fields(bank)
    stored_rows = bank.services.store.get_rows(MemoryRow)
    assert bank.preview("purge", "where I work").memories
    assert bank.services.store.get_rows(MemoryRow) == stored_rows
