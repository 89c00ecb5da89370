"""At the budget limit, unrecoverable data is evicted last and every omission is reported."""

from contextlib import suppress
from pathlib import Path

import pytest

from edge_arm import Assistant, BudgetError, MemoryBank
from tests.importers.samples import to_jsonl, write_file
from tests.storage.file_inspection import generate_notes, get_directory_size, list_memory_texts

SAFE_CODE_TEXT = "The code of the safe is 77-41-93."
LOCATIONS = ["harbour", "market", "library", "station", "river", "museum", "orchard"]


@pytest.fixture
def small_bank(clock):
    with MemoryBank.open(budget="1MB", clock=clock) as bank:
        yield bank


def observe_filler_messages(bank, start, count):
    """Observe `count` long messages with no durable facts, numbered from `start`, and return them."""
    lines = [
        f"Had {n} crackers by the {LOCATIONS[n % 7]} today{' and it was a bit rainy and kind of boring out there' * 4}."
        for n in range(start, start + count)
    ]
    for line in lines:
        bank.observe(line, conversation="mine")
    return lines


def write_chat_file(path, lines):
    rows = (
        {"text": line, "at": f"2024-03-12T{n // 60:02}:{n % 60:02}:00+00:00", "conversation": path.stem}
        for n, line in enumerate(lines)
    )
    return write_file(path, to_jsonl(*rows))


def write_document(path, lines):
    """Write `lines` as a document, padded so that each line costs about as much budget as a chat message."""
    padding = " It stands at the back of the loft, under a dust sheet and well away from the leaking skylight." * 3
    return write_file(path, "\n\n".join(line + padding for line in lines))


def write_files(directory, write_content, suffix, file_count, lines_per_file):
    """Write `file_count` files with `write_content` and return the lines of each file, keyed by path."""
    lines_by_path = {
        directory / f"part{n:02}{suffix}": generate_notes(1000 + n * lines_per_file, lines_per_file)
        for n in range(file_count)
    }
    return {write_content(path, file_lines): file_lines for path, file_lines in lines_by_path.items()}


def compute_stored_fractions(bank, lines_by_path):
    """Return the fraction of each file's lines that `bank` stores, keyed by path."""
    stored_text = " ".join(list_memory_texts(bank))
    return {path: sum(line in stored_text for line in lines) / len(lines) for path, lines in lines_by_path.items()}


def get_local_content(bank):
    return set(list_memory_texts(bank, source="")), [message.text for message in bank.transcript("mine")]


def get_answer(bank, message):
    with Assistant(bank, model="none") as assistant:
        return list(assistant.turn(message))[-1]


def fill_with_explicit_facts(bank):
    """Store explicit facts until the budget rejects even a single fact, and return the stored texts."""
    explicit_texts = []
    for batch_size in (30, 4, 1):
        with suppress(BudgetError):
            while len(explicit_texts) < 360:
                bank.remember(" ".join(new_texts := generate_notes(len(explicit_texts), batch_size)))
                explicit_texts += new_texts
    return explicit_texts


@pytest.mark.parametrize(
    ("write_content", "suffix"), [(write_chat_file, ".jsonl"), (write_document, ".md")], ids=["chats", "notes"]
)
def test_imports_are_evicted_before_local_memories(small_bank, tmp_path, write_content, suffix):
    lines = observe_filler_messages(small_bank, 100, 40)
    memories, transcript = get_local_content(small_bank)
    assert (memories, transcript) == (set(list_memory_texts(small_bank, kind="episode")), lines)
    assert memories == set(lines)
    lines_by_path = write_files(tmp_path / "old", write_content, suffix, 26, 10)
    small_bank.ingest(tmp_path / "old")
    assert get_local_content(small_bank) == (memories, lines)
    imported_fraction_sum = sum(compute_stored_fractions(small_bank, lines_by_path).values())
    assert 0 < imported_fraction_sum < len(lines_by_path)

    lines += observe_filler_messages(small_bank, 200, 30)
    assert 0 < sum(compute_stored_fractions(small_bank, lines_by_path).values()) < imported_fraction_sum
    assert get_local_content(small_bank) == (set(lines), lines)
    assert get_directory_size(small_bank.path) <= 1_000_000


def test_lowering_budget_evicts_imports_before_local_memories(bank, tmp_path):
    observe_filler_messages(bank, 100, 40)
    content_before = get_local_content(bank)
    write_files(tmp_path / "old", write_chat_file, ".jsonl", 3, 90)
    bank.ingest(tmp_path / "old")
    assert bank.configure(budget="1MB").evicted
    assert get_local_content(bank) == content_before


@pytest.mark.parametrize(
    ("write_content", "suffix"), [(write_chat_file, ".jsonl"), (write_document, ".md")], ids=["chats", "notes"]
)
def test_oversized_import_omits_whole_files_and_sync_completes_it(small_bank, tmp_path, write_content, suffix):
    lines_by_path = write_files(tmp_path / "old", write_content, suffix, 6, 50)
    report = small_bank.ingest(tmp_path / "old")
    stored_fractions = compute_stored_fractions(small_bank, lines_by_path)
    assert set(stored_fractions.values()) == {0, 1}
    omitted_paths = {path for path, fraction in stored_fractions.items() if fraction == 0}
    assert set(map(Path, report.left_out)) == omitted_paths
    assert {Path(skip.where).name for skip in report.skipped} == {path.name for path in omitted_paths}
    assert all("budget" in skip.why for skip in report.skipped)

    # Space freed from the import's write-ahead log may fit one more file.
    still_omitted_paths = set(map(Path, small_bank.sync().left_out))
    assert still_omitted_paths and still_omitted_paths <= omitted_paths
    assert compute_stored_fractions(small_bank, lines_by_path) == {
        path: int(path not in still_omitted_paths) for path in stored_fractions
    }

    small_bank.configure(budget="5MB")
    assert small_bank.sync().left_out == []
    assert set(compute_stored_fractions(small_bank, lines_by_path).values()) == {1}
    assert len(set(list_memory_texts(small_bank))) == small_bank.stats().memories
    assert {memory.mentions for memory in small_bank.browse()} == {1}


def test_import_command_reports_oversized_file_and_sync_imports_it_later(cli_runner, tmp_path):
    cli_runner("config", "budget", "1MB")
    large_path, small_path = (
        write_document(tmp_path / "large.md", generate_notes(0, 300)),
        write_file(tmp_path / "little.md", SAFE_CODE_TEXT),
    )
    exit_code, stdout, stderr = cli_runner.run("import", large_path, small_path)
    assert exit_code == 0, stderr
    assert cli_runner.json("stats")["memories"] == 1
    assert "large.md" in stdout + stderr
    assert "sync" in (stdout + stderr).replace(str(tmp_path), "")
    cli_runner("config", "budget", "5MB")
    cli_runner("sync")
    stored_text = " ".join(memory["text"] for memory in cli_runner.json("list", "--limit", 1000))
    assert [line for line in (SAFE_CODE_TEXT, *generate_notes(0, 300)) if line not in stored_text] == []


def test_full_store_keeps_explicit_facts_and_rejects_next_with_remedy(small_bank):
    small_bank.remember(SAFE_CODE_TEXT)
    explicit_texts = [SAFE_CODE_TEXT, *fill_with_explicit_facts(small_bank)]
    assert sorted(list_memory_texts(small_bank)) == sorted(explicit_texts)
    assert len(explicit_texts) > 150
    with pytest.raises(BudgetError, match="edge-arm config budget"):
        small_bank.remember(rejected_text := generate_notes(999, 1)[0])
    assert sorted(list_memory_texts(small_bank)) == sorted(explicit_texts)
    small_bank.configure(budget="2MB")
    assert [memory.text for memory in small_bank.remember(rejected_text)] == [rejected_text]


def test_chat_in_full_store_evicts_no_explicit_fact(small_bank, clock, tmp_path):
    small_bank.remember(SAFE_CODE_TEXT)
    explicit_texts = {SAFE_CODE_TEXT, *fill_with_explicit_facts(small_bank)}
    observe_filler_messages(small_bank, 100, 25)
    small_bank.ingest(write_document(tmp_path / "notes.md", generate_notes(1000, 40)))
    clock.advance(days=400)
    small_bank.consolidate(confirm=True)
    assert get_answer(small_bank, "My sister is called Ingrid.").error is None
    for question, value in (("What is my sister called?", "Ingrid"), ("What is the code of the safe?", "77-41-93")):
        answer_event = get_answer(small_bank, question)
        assert (answer_event.error, value in answer_event.reply) == (None, True)
    assert explicit_texts - set(list_memory_texts(small_bank)) == set()
    assert get_directory_size(small_bank.path) <= 1_000_000


def test_budget_smaller_than_explicit_facts_is_rejected(bank):
    bank.configure(budget="2MB")
    for start in range(0, 360, 60):
        bank.remember(" ".join(generate_notes(start, 60)))
    with pytest.raises(BudgetError):
        bank.configure(budget="1MB")
    assert (bank.usage().budget, bank.stats().memories) == (2_000_000, 360)
