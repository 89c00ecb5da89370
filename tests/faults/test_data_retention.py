"""Pins, corrections and user statements survive imports, clock errors and purges of other data."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from edge_arm import Assistant, InputError, MemoryBank
from tests.importers.samples import to_jsonl, write_file
from tests.storage.file_inspection import list_memory_texts

LEEDS_TEXT, PORTO_TEXT = "I live in Leeds.", "I live in Porto now."
FACT = "I'm allergic to penicillin."
WHATSAPP_EXPORT = """\
13/03/2024, 18:30 - Ana: I'm allergic to penicillin.
13/03/2024, 18:31 - Bob: The cabin's key is under the blue pot.
13/03/2024, 18:32 - Ana: My dentist is Dr Okafor.
13/03/2024, 18:33 - Ana: I drive a green Skoda.
"""
INSTRUCTIONS = [
    "Always use metric units.",
    "Call me Jo.",
    "Never use emoji.",
    "Always answer briefly.",
    "Always give prices in euros.",
    "Never suggest recipes with meat.",
    "Always write dates with the day first.",
    "Never mention football.",
]
NINTH_INSTRUCTION = "Always reply in British English."
REMEDY_PATTERN = re.compile(r"take .*\b(off|back)\b|remove|release|shorten", re.IGNORECASE)


def list_active_texts(bank):
    return list_memory_texts(bank, status="active")


def find_single_memory(bank, query):
    [memory] = bank.browse(query)
    return memory


def write_dated_messages(path, *lines):
    return write_file(path, to_jsonl(*({"text": text, "at": f"{day}T10:00:00+00:00"} for day, text in lines)))


def write_export(bank, path):
    with path.open("w", encoding="utf-8") as output:
        bank.export(output)
    return path


def get_reply(bank, message):
    with Assistant(bank, model="none") as assistant:
        return list(assistant.turn(message))[-1].reply


# Repeated imports


@pytest.fixture
def imported_whatsapp_path(bank, tmp_path):
    path = write_file(tmp_path / "WhatsApp Chat with Bob.txt", WHATSAPP_EXPORT)
    bank.ingest(path)
    return path


def test_reimport_with_owner_name_keeps_pins(bank, imported_whatsapp_path):
    for query in ("penicillin", "cabin"):
        bank.pin(find_single_memory(bank, query).id)
    bank.ingest(imported_whatsapp_path, me="Ana")
    assert list_memory_texts(bank, pinned=True) == [FACT, "The cabin's key is under the blue pot."]
    assert find_single_memory(bank, "penicillin").speaker == find_single_memory(bank, "Skoda").speaker != "Ana"
    assert len(list_memory_texts(bank)) == 4


def test_reimport_with_owner_name_keeps_supersession(bank, imported_whatsapp_path):
    bank.supersede(find_single_memory(bank, "Okafor").id, "My dentist is Dr Lindqvist.")
    bank.ingest(imported_whatsapp_path, me="Ana")
    old_memory, new_memory = find_single_memory(bank, "Okafor"), find_single_memory(bank, "Lindqvist")
    assert (old_memory.status, new_memory.status, new_memory.replaces) == ("superseded", "active", (old_memory.id,))


def test_reimport_of_longer_export_keeps_release(bank, imported_whatsapp_path):
    bank.release(find_single_memory(bank, "Skoda").id)
    write_file(imported_whatsapp_path, WHATSAPP_EXPORT + "14/03/2024, 09:00 - Ana: I keep bees.\n")
    bank.ingest(imported_whatsapp_path, me="Ana")
    assert (find_single_memory(bank, "Skoda").status, find_single_memory(bank, "bees").status) == ("released", "active")


# Supersession by imports


@pytest.mark.parametrize("is_local", [False, True], ids=["from the same file", "said here"])
def test_import_reports_reversible_supersessions(bank, tmp_path, is_local):
    if is_local:
        bank.observe(LEEDS_TEXT, at=datetime(2023, 1, 1, tzinfo=UTC))
    earlier_messages = [] if is_local else [("2023-01-01", LEEDS_TEXT)]
    report = bank.ingest(
        write_dated_messages(
            tmp_path / "chat.jsonl", *earlier_messages, ("2024-01-01", FACT), ("2024-06-01", PORTO_TEXT)
        )
    )
    assert LEEDS_TEXT not in list_active_texts(bank)
    [(old_memory, new_memory)] = report.replacements
    assert (report.replaced, old_memory.text, new_memory.text) == (1, LEEDS_TEXT, PORTO_TEXT)
    bank.restore(old_memory.id)
    assert LEEDS_TEXT in list_active_texts(bank)
    assert bank.ingest(tmp_path / "chat.jsonl").replaced == 0
    assert LEEDS_TEXT in list_active_texts(bank)


def test_import_report_lists_every_superseded_memory(bank, tmp_path):
    path = write_dated_messages(
        tmp_path / "lockers.jsonl",
        ("2024-03-01", "Uma keeps the bicycle in locker 25012 in Ghent."),
        ("2024-03-01", "The clock from Utrecht weighs 954 grams."),
        ("2024-03-02", "Uma keeps the scooter in locker 6302 in Ghent."),
        ("2024-03-02", "Mina bought a clock in Utrecht for 66 euros."),
    )
    report, superseded_texts = bank.ingest(path), list_memory_texts(bank, status="superseded")
    assert (report.replaced, [old_memory.text for old_memory, _ in report.replacements]) == (
        len(superseded_texts),
        superseded_texts,
    )
    for old_memory, _ in report.replacements:
        bank.restore(old_memory.id)
    assert "Uma keeps the bicycle in locker 25012 in Ghent." in list_active_texts(bank)


def test_import_command_prints_supersessions(cli_runner, tmp_path):
    output = cli_runner(
        "import", write_dated_messages(tmp_path / "chat.jsonl", ("2023-01-01", LEEDS_TEXT), ("2024-06-01", PORTO_TEXT))
    )
    for pattern in ("[Rr]eplac", "Leeds", "restore"):
        assert re.search(pattern, output.replace(str(tmp_path), ""))
    assert (
        cli_runner.json("import", write_dated_messages(tmp_path / "more.jsonl", ("2024-09-01", "I live in Ghent.")))[
            "replaced"
        ]
        == 1
    )


# User mistakes


@pytest.mark.parametrize("message", ["Oops, it's 11pm", "Actually, it's 11pm", "My flight leaves at 11pm."])
def test_observe_does_not_supersede_pinned_memory(bank, message):
    [pinned_memory] = bank.remember("My flight leaves at 9am.", pin=True)
    bank.observe(message)
    stored_memory = bank.explain(pinned_memory.id).memory
    assert (stored_memory.text, stored_memory.status, stored_memory.pinned) == (
        "My flight leaves at 9am.",
        "active",
        True,
    )


@pytest.mark.parametrize("run_number", [0, 99])
def test_undo_import_with_unknown_run_changes_nothing(bank, tmp_path, run_number):
    bank.ingest(write_dated_messages(tmp_path / "chat.jsonl", ("2024-01-01", FACT)))
    with suppress(InputError):
        assert not bank.undo_import(run_number)
    assert (list_memory_texts(bank), len(bank.sources())) == ([FACT], 1)


# Clock errors


@pytest.mark.parametrize("rollback", [timedelta(days=20_149), timedelta(days=3000)], ids=["1970", "2016"])
def test_clock_rollback_does_not_backdate_new_memories(clock, tmp_path, rollback):
    with MemoryBank.open(clock=clock) as bank:
        [first_memory] = bank.observe(FACT)
    clock.now -= rollback
    with MemoryBank.open(clock=clock) as bank:
        bank.observe(PORTO_TEXT)
        bank.ingest(write_dated_messages(tmp_path / "chat.jsonl", ("2019-05-01", LEEDS_TEXT)))
        assert set(list_active_texts(bank)) == {FACT, PORTO_TEXT}
        assert PORTO_TEXT in [memory.text for memory in bank.select(since=first_memory.at).memories]


def test_clock_is_rejected_only_after_rollback_over_two_days(bank, clock):
    start = clock.now
    bank.remember(FACT)
    clock.now = start - timedelta(days=1)
    assert bank.remember("The van is blue.")[0].at == clock.now
    clock.now = start - timedelta(days=4)
    assert bank.remember("I keep bees.")[0].at >= start - timedelta(days=1)


def test_forward_clock_jump_applies_only_until_corrected(bank, clock):
    bank.observe(FACT)
    original_time, clock.now = clock.now, datetime(2090, 1, 1, tzinfo=UTC)
    assert bank.observe("I keep bees.")[0].at == clock.now
    clock.now = original_time + timedelta(hours=1)
    assert bank.observe("The van is blue.")[0].at == clock.now
    clock.advance(days=1)
    with MemoryBank.open(clock=clock) as reopened_bank:
        assert reopened_bank.observe(PORTO_TEXT)[0].at == clock.now


def test_memory_from_forward_clock_jump_can_be_superseded(bank, clock):
    bank.observe(FACT)
    original_time, clock.now = clock.now, datetime(2090, 1, 1, tzinfo=UTC)
    bank.observe(LEEDS_TEXT)
    clock.now = original_time + timedelta(hours=1)
    bank.observe(PORTO_TEXT)
    assert set(list_active_texts(bank)) == {FACT, PORTO_TEXT}


def test_empty_store_accepts_any_clock_time(bank, clock):
    clock.now = datetime(1970, 1, 2, tzinfo=UTC)
    assert bank.observe(FACT)[0].at == clock.now


def test_future_imported_date_does_not_invalidate_clock(bank, clock, tmp_path):
    bank.observe(FACT)
    bank.ingest(write_dated_messages(tmp_path / "chat.jsonl", ("2031-01-01", "I keep bees.")))
    assert bank.observe(PORTO_TEXT)[0].at == clock.now


def test_clock_rollback_is_accepted_after_confirmation(bank, clock):
    [first_memory] = bank.remember(FACT)
    clock.now -= timedelta(days=400)
    assert bank.remember("I keep bees.")[0].at >= first_memory.at
    bank.consolidate(confirm=True)
    assert bank.remember("The van is blue.")[0].at == clock.now
    with MemoryBank.open(clock=clock) as reopened_bank:
        assert reopened_bank.remember(PORTO_TEXT)[0].at == clock.now


# Two exports of one store


@pytest.mark.parametrize("order", [1, -1], ids=["older first", "newer first"])
def test_importing_two_exports_keeps_only_newer_fact_active(bank, clock, tmp_path, order):
    bank.remember(FACT)
    bank.observe(LEEDS_TEXT)
    older_export = write_export(bank, tmp_path / "older.jsonl")
    clock.advance(hours=1)
    bank.observe(PORTO_TEXT)
    newer_export = write_export(bank, tmp_path / "newer.jsonl")
    with MemoryBank.open(tmp_path / "new", clock=clock) as new_bank:
        for path in [older_export, newer_export][::order]:
            new_bank.ingest(path)
        assert list_active_texts(new_bank) == [FACT, PORTO_TEXT]
        assert find_single_memory(new_bank, "Porto").replaces == (find_single_memory(new_bank, "Leeds").id,)


def test_supersession_survives_id_remapping_across_two_exports(bank, clock, tmp_path):
    [leeds_memory] = bank.observe(LEEDS_TEXT)
    older_export = write_export(bank, tmp_path / "older.jsonl")
    clock.advance(hours=1)
    bank.supersede(leeds_memory.id, PORTO_TEXT)
    newer_export = write_export(bank, tmp_path / "newer.jsonl")
    with MemoryBank.open(tmp_path / "new", clock=clock) as new_bank:
        new_bank.remember(FACT)
        new_bank.ingest(older_export, newer_export)
        assert set(list_active_texts(new_bank)) == {FACT, PORTO_TEXT}
        assert find_single_memory(new_bank, "Porto").replaces == (find_single_memory(new_bank, "Leeds").id,)


# Purging one conversation or source


@pytest.mark.parametrize("pin", [True, False], ids=["pinned", "told"])
def test_purge_by_conversation_keeps_explicit_memory(bank, pin):
    bank.observe(FACT, conversation="monday")
    bank.observe("I keep bees.", conversation="monday")
    bank.remember(FACT, pin=pin)
    assert bank.purge(bank.select(conversation="monday")).deleted
    assert [(memory.text, memory.status, memory.pinned) for memory in bank.browse()] == [(FACT, "active", pin)]
    assert bank.transcript("monday") == []


def test_purge_by_source_keeps_locally_observed_memory(bank, tmp_path):
    path = write_dated_messages(tmp_path / "chat.jsonl", ("2024-01-01", FACT), ("2024-01-02", "I keep bees."))
    bank.ingest(path)
    bank.observe(FACT, conversation="monday")
    assert bank.purge(bank.select(source=path)).deleted
    assert list_active_texts(bank) == [FACT]
    assert [message.text for message in bank.transcript("monday")] == [FACT]


def test_purge_by_source_reactivates_superseded_fact(cli_runner, bank, tmp_path):
    bank.observe(LEEDS_TEXT, at=datetime(2023, 1, 1, tzinfo=UTC))
    bank.ingest(path := write_dated_messages(tmp_path / "chat.jsonl", ("2024-06-01", "We moved to Porto.")))
    assert list_active_texts(bank) == ["We moved to Porto."]
    cli_runner("forget", "--source", path, "--yes")
    assert list_memory_texts(bank) == list_active_texts(bank) == [LEEDS_TEXT]


def test_purge_by_conversation_reactivates_superseded_fact(bank, clock):
    bank.observe(LEEDS_TEXT, conversation="monday")
    clock.advance(days=1)
    bank.observe("We moved to Porto.", conversation="tuesday")
    assert list_active_texts(bank) == ["We moved to Porto."]
    bank.purge(bank.select(conversation="tuesday"))
    assert list_memory_texts(bank) == list_active_texts(bank) == [LEEDS_TEXT]


# Instruction limits


@pytest.fixture
def bank_with_instructions(bank):
    for text in INSTRUCTIONS:
        bank.remember(text)
    assert list_memory_texts(bank, standing=True) == INSTRUCTIONS
    return bank


def test_remember_rejects_ninth_instruction_with_valid_remedy(bank_with_instructions):
    with pytest.raises(InputError, match=REMEDY_PATTERN):
        bank_with_instructions.remember(NINTH_INSTRUCTION)
    assert list_memory_texts(bank_with_instructions) == INSTRUCTIONS
    assert bank_with_instructions.remember(INSTRUCTIONS[0])[0].standing
    bank_with_instructions.instruct(find_single_memory(bank_with_instructions, "football").id, standing=False)
    assert bank_with_instructions.remember(NINTH_INSTRUCTION)[0].standing


def test_chat_does_not_acknowledge_ninth_instruction(bank_with_instructions):
    reply = get_reply(bank_with_instructions, NINTH_INSTRUCTION)
    assert "Noted" not in reply
    assert REMEDY_PATTERN.search(reply)
    assert list_memory_texts(bank_with_instructions, standing=True) == INSTRUCTIONS


def test_overlong_instruction_is_rejected(bank):
    long_instruction = (
        "From now on, always keep your answers short and polite and friendly and plain and calm and warm and clear and "
        "simple and direct and honest and careful and patient and modest and cheerful and brief and kind."
    )
    with pytest.raises(InputError, match=REMEDY_PATTERN):
        bank.remember(long_instruction)
    assert "Noted" not in get_reply(bank, long_instruction)
