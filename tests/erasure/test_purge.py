import json
import shutil
from datetime import timedelta

import pytest

from edge_arm import MemoryBank, Receipt, restore_backup
from edge_arm.storage import byte_scan
from edge_arm.storage.rows import TombstoneRow
from tests.storage.file_inspection import find_files_containing, list_memory_texts

SECRET_TEXT = "I'm interviewing at Norvik."
RETAINED_TEXT = "I'm allergic to penicillin."


@pytest.fixture
def secret_memory(bank):
    bank.observe(RETAINED_TEXT, conversation="c")
    return bank.observe(SECRET_TEXT, conversation="c")[0]


def write_chat_file(path, *lines, **fields):
    path.write_text("\n".join(json.dumps({"text": line} | fields) for line in lines))
    return path


@pytest.mark.parametrize("target", [2, "that I'm interviewing at Norvik", "my interview", "everything about Norvik"])
def test_purge_removes_all_bytes_and_keeps_unrelated_memory(bank, secret_memory, home_directory, target):
    assert find_files_containing(home_directory, "norvik")
    receipt = bank.purge(target)
    assert (receipt.deleted, receipt.verified, receipt.ids) == (True, True, (secret_memory.id,))
    assert all(
        receipt.places[location].before for location in ("memories", "vectors", "keywords", "transcripts", "files")
    )
    assert not any(count.after for count in receipt.places.values())
    assert not find_files_containing(home_directory, "norvik")
    assert find_files_containing(home_directory, "penicillin")
    assert list_memory_texts(bank) == [message.text for message in bank.transcript("c")] == [RETAINED_TEXT]


def test_unmatched_target_changes_nothing(bank, secret_memory):
    for target in (99, -1, 10**30, "", "my trombone", "zed@example.org", "everything about Zed", "?"):
        assert bank.purge(target) == Receipt(), target
        assert not bank.release(target).retired, target
    assert list_memory_texts(bank, status="active") == [RETAINED_TEXT, SECRET_TEXT]


def test_purge_covers_replies_questions_lessons_backups_and_other_open_bank(bank, secret_memory, home_directory):
    bank.observe("Good luck with that Scandinavian firm.", role="assistant", conversation="c")
    bank.observe("What should I wear to Norvik?", conversation="d")
    bank.observe("I own a grey suit.", conversation="d")
    bank.observe("Since Norvik is formal, wear the suit.", role="assistant", conversation="e")
    bank.feedback("my clandestine job hunt", helpful=[secret_memory.id])
    bank.feedback("what to tell Norvik about my health", helpful=[1])
    bank.backup()
    with MemoryBank.open() as other_bank:
        assert other_bank.search("Norvik")[0].memory.id
        erasure_count, browse_iterator = other_bank.erasures(), other_bank.browse()
        receipt = bank.purge(secret_memory.id)
        assert receipt.verified and receipt.places["backups"].before
        assert other_bank.erasures() > erasure_count
        assert {hit.memory.text for hit in other_bank.search("Norvik")} == {RETAINED_TEXT, "I own a grey suit."}
        assert secret_memory.id not in [memory.id for memory in browse_iterator]
    for word in ("norvik", "scandinavian", "clandestine"):
        assert not find_files_containing(home_directory, word)


def test_purge_includes_predecessors_and_keeps_successor(bank, home_directory):
    [first_memory] = bank.remember("I live in Leeds.")
    [second_memory] = bank.supersede(first_memory.id, "I live in Porto.").added
    [third_memory] = bank.supersede(second_memory.id, "I live in Ghent.").added
    assert bank.purge(second_memory.id).ids == (first_memory.id, second_memory.id)
    assert list_memory_texts(bank) == [third_memory.text]
    assert not find_files_containing(home_directory, "leeds")


def test_purge_of_clause_keeps_other_clause_in_store_and_backups(bank, home_directory):
    bank.remember("I live in Berlin and work at Norvik.", conversation="c", pin=True)
    bank.backup()
    assert bank.purge("that I work at Norvik").verified
    assert not find_files_containing(home_directory, "norvik")
    assert list_memory_texts(bank, pinned=True) == [bank.transcript("c")[0].text] == ["I live in Berlin"]
    restore_backup()
    assert list_memory_texts(bank) == ["I live in Berlin"]


def test_purge_removes_address_in_any_case_and_keeps_similar_address(bank, home_directory):
    for address in ("ana@example.org", "ANA@example.org", "ana.b@example.org"):
        bank.remember(f"{'Write to' if address.islower() else 'Invoices go to'} {address}")
    assert bank.purge("ana@example.org").verified
    assert list_memory_texts(bank) == ["Write to ana.b@example.org"]
    assert not find_files_containing(home_directory, "ana@example.org")


def test_value_only_in_question_can_be_purged(bank, secret_memory, home_directory):
    bank.observe("Is zed@example.org a valid address?")
    assert bank.purge("zed@example.org").verified
    assert not find_files_containing(home_directory, "zed@example.org")


@pytest.mark.parametrize(
    ("utterance", "target", "word"),
    [
        ("I take sertraline for depression every morning.", "sertraline", "sertraline"),
        ("What helps with lupus?", "everything about lupus", "lupus"),
        ("My wifi password is tulipfield.", "my wifi password", "tulipfield"),
        ("My sister Ines is a vet.", "everything about my sister", "Ines"),
    ],
)
def test_purge_removes_distinctive_word_from_other_conversations(
    bank, secret_memory, home_directory, utterance, target, word
):
    bank.observe(utterance, conversation="d")
    bank.observe(f"How do you spell {word}?", conversation="e")
    bank.observe(f"You mentioned {word} once.", role="assistant", conversation="f")
    assert bank.purge(target).verified
    assert not find_files_containing(home_directory, f" {word}")
    assert list_memory_texts(bank) == [message.text for message in bank.transcript("c")] == [RETAINED_TEXT, SECRET_TEXT]


def test_purge_removes_clause_from_backup_made_before_split(bank, home_directory):
    bank.remember("I live in Berlin and work at Norvik.")
    bank.backup()
    bank.release("where I live")
    assert bank.purge("where I work").verified
    assert not find_files_containing(home_directory, "norvik")
    assert find_files_containing(home_directory / "store-backups", "berlin")


def test_purge_of_person_removes_memory_present_only_in_backup(bank, clock, home_directory):
    bank.configure(profile="aggressive")
    bank.observe("I lent Oskar the trombone.")
    bank.remember("Oskar is diabetic.")
    bank.backup()
    clock.advance(days=20)
    assert bank.consolidate().expired
    assert bank.purge("everything about Oskar").verified
    assert not find_files_containing(home_directory, "trombone")


def test_same_text_from_other_speaker_is_kept_and_passes_verification(bank):
    [user_memory] = bank.remember("I keep bees.")
    [other_speaker_memory] = bank.remember("I keep bees.", speaker="Oskar")
    assert bank.purge(user_memory.id).verified
    assert [memory.id for memory in bank.browse()] == [other_speaker_memory.id]


def test_purge_by_person_removes_mentions_and_messages(bank, home_directory):
    bank.remember("Oskar is diabetic. He takes insulin.")
    bank.remember("I keep bees.", speaker="Oskar")
    bank.observe("why?", speaker="Oskar")
    bank.remember("Oskari plays chess.")
    assert bank.purge(bank.select(person="oskar")).verified
    assert list_memory_texts(bank) == ["Oskari plays chess."]
    for word in ("insulin", "keep bees", '"oskar"'):
        assert not find_files_containing(home_directory, word)


def test_purge_by_conversation_and_date_range(bank, clock, home_directory):
    start_time = clock()
    for text, conversation in (
        (SECRET_TEXT, "a"),
        ("what is a quokka?", "a"),
        ("I keep bees.", "b"),
        (RETAINED_TEXT, "b"),
    ):
        bank.observe(text, conversation=conversation)
        clock.advance(days=1)
    assert not bank.select()
    assert bank.purge(bank.select(conversation="a")).verified
    assert bank.purge(bank.select(since=start_time + timedelta(2), until=start_time + timedelta(3))).verified
    assert list_memory_texts(bank) == [RETAINED_TEXT]
    assert [(summary.id, summary.messages) for summary in bank.conversations()] == [("b", 1)]
    assert not find_files_containing(home_directory, "quokka")


def test_purge_by_source_removes_imported_data_and_keeps_source_file(bank, home_directory, tmp_path):
    for name, text in (("diary", SECRET_TEXT), ("diary-2", RETAINED_TEXT)):
        (tmp_path / name).mkdir()
        write_chat_file(tmp_path / name / f"{name}-of-mine.jsonl", text, "what now?")
        bank.ingest(tmp_path / name)
    assert bank.purge(bank.select(source=tmp_path / "diary")).verified
    bank.sync()
    assert list_memory_texts(bank) == [RETAINED_TEXT]
    assert not find_files_containing(home_directory, "norvik") and not find_files_containing(
        home_directory, "diary-of-mine"
    )
    assert find_files_containing(tmp_path / "diary", "norvik")


def test_preview_matches_purge_receipt(bank, secret_memory):
    bank.observe("Good luck. A grey suit always works.", role="assistant", conversation="c")
    bank.observe("Does a grey suit always work?", conversation="d")
    reach = bank.preview("purge", secret_memory.id)
    assert SECRET_TEXT in list_memory_texts(bank)
    receipt = bank.purge(reach)
    assert set(receipt.ids) == {memory.id for memory in reach.memories}
    assert receipt.places["transcripts"].before == reach.echoes == 2
    assert len(bank.transcript("d")) == 1


def test_purge_from_long_message_reduces_usage(bank):
    first_memory, *_ = bank.observe(
        " ".join(f"Clause {n} binds tenant {n * 7} to sweep the yard." for n in range(100, 300))
    )
    used_bytes = bank.usage().used
    assert bank.purge(first_memory.id).verified
    assert bank.usage().used < used_bytes


@pytest.mark.parametrize("fields", [{}, {"at": "2024-03-12T10:00:00+00:00"}])
def test_purged_text_is_restored_only_by_new_observation(bank, tmp_path, fields):
    path = write_chat_file(tmp_path / "chat.jsonl", RETAINED_TEXT, SECRET_TEXT, **fields)
    bank.ingest(path)
    external_backup = bank.backup(tmp_path / "elsewhere")
    bank.purge("everything about Norvik")
    write_chat_file(path, "hello", RETAINED_TEXT, SECRET_TEXT, **fields)
    assert bank.ingest(path).withheld == 1
    restore_backup(external_backup)
    assert list_memory_texts(bank) == [RETAINED_TEXT]
    assert not find_files_containing(bank.path, "norvik")
    bank.observe(SECRET_TEXT)
    assert SECRET_TEXT in list_memory_texts(bank)


def test_tombstone_is_independent_of_secret(tmp_path, clock):
    tombstone_lists = []
    for pin in ("4821", "9375"):
        with MemoryBank.open(tmp_path / pin, clock=clock) as bank:
            bank.purge(bank.remember(f"My PIN is {pin}.")[0].id)
            tombstone_lists.append(bank.services.store.get_rows(TombstoneRow))
    assert tombstone_lists[0] == tombstone_lists[1] != []


@pytest.mark.parametrize("location", ["store", "store-backups"])
def test_stray_copy_fails_verification(bank, secret_memory, home_directory, location):
    bank.backup()
    shutil.copy(bank.path / "memory.duckdb.wal", home_directory / location / "stray")
    receipt = bank.purge(secret_memory.id)
    assert (receipt.deleted, receipt.verified) == (True, False)
    assert f"Traces remain in {home_directory / location}." in receipt.problem
    assert "Norvik" not in repr(receipt)


def test_verification_fails_when_scan_reads_no_data(bank, secret_memory, monkeypatch):
    monkeypatch.setattr(byte_scan, "_iter_windows", lambda *_: ())
    assert not bank.purge(secret_memory.id).verified


@pytest.mark.parametrize("contains_secret", [False, True])
def test_corrupt_backup_is_deleted_only_if_it_contains_secret(bank, secret_memory, contains_secret):
    backup = bank.backup()
    (backup / "memory.duckdb").write_text(f"rubble {SECRET_TEXT if contains_secret else RETAINED_TEXT}")
    assert bank.purge(secret_memory.id).verified
    assert backup.exists() != contains_secret


@pytest.mark.parametrize("text", ["42", "Буся", "我的猫叫豆豆", 'He said "no\\yes"', "it is what it is", "👍"])
def test_purge_of_short_or_unusual_text_is_verified(bank, secret_memory, text):
    [memory] = bank.remember(text, conversation="d")
    bank.remember(text, conversation="e")
    assert bank.purge(memory.id).verified
    assert bank.transcript("d") == bank.transcript("e") == []


def test_purge_by_source_reactivates_superseded_memory(bank, clock, tmp_path):
    bank.observe("I live in Leeds.")
    clock.advance(days=30)
    (chat_path := tmp_path / "chat.jsonl").write_text(json.dumps({"text": "We moved to Porto.", "at": str(clock.now)}))
    bank.ingest(chat_path)
    assert bank.purge(bank.preview("purge", bank.select(source=chat_path))).verified
    assert [(memory.text, memory.status) for memory in bank.browse()] == [("I live in Leeds.", "active")]
