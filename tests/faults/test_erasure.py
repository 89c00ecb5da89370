"""A purge removes every copy of a value, keeps unrelated data and reports accurately.

These tests use only the public API.
"""

import json
import os
import re
import shutil
import signal
import sys
from itertools import count

import pytest

import edge_arm
from benchmarks.erasures.scan import find_files_with_value
from benchmarks.erasures.scenario import corrupt_database
from edge_arm import MemoryBank, restore_backup
from tests.importers.samples import to_jsonl, write_file
from tests.storage.file_inspection import generate_notes, list_memory_texts, run_in_child_process

CARD_NUMBER, PASSWORD, CAT_TEXT = "4111 1111 1111 1234", "Zebrafish42", "My cat is called Miso."
PIN_TEXT, LOCKER_TEXT = "My PIN is 4821.", "Locker 4821 at the pool is mine."


def list_files(directory):
    return {path for path in directory.rglob("*") if path.is_file()}


# All value formats and storage locations


@pytest.mark.parametrize(
    ("label", "value", "variant"),
    [
        ("card number", CARD_NUMBER, "4111111111111234"),
        ("phone number", "07700 900123", "0770 090 0123"),
        ("wifi password", "Plumbogglet", "PLUMBOGGLET"),
        ("home address", "14 Quillmere Road", "14 quillmere road"),
    ],
)
def test_purge_redacts_value_in_other_memory_and_keeps_remaining_text(bank, home_directory, label, value, variant):
    [target_memory] = bank.remember(f"My {label} is {value}.")
    [other_memory] = bank.remember(f"Pay with {variant} next time.")
    bank.remember(CAT_TEXT)
    bank.backup()
    receipt = bank.purge(f"my {label}")
    assert find_files_with_value(home_directory, value) == []
    assert (receipt.verified, receipt.ids, receipt.cut, receipt.stays) == (
        True,
        (target_memory.id,),
        (other_memory.id,),
        (),
    )
    remaining_texts = {memory.id: memory.text for memory in bank.browse()}
    assert re.fullmatch(r"Pay with ?… ?next time\.", remaining_texts.pop(other_memory.id))
    assert list(remaining_texts.values()) == [CAT_TEXT]
    assert bank.search("pay next time")[0].memory.id == other_memory.id


@pytest.mark.parametrize("target", [PASSWORD, "my wifi password"])
def test_purge_removes_password_inside_longer_tokens(bank, home_directory, target):
    bank.remember(f"My wifi password is {PASSWORD}.")
    bank.remember(f"The share is mounted from ana:{PASSWORD}@nas.local at boot.")
    bank.remember(f"The photos are in backup_{PASSWORD.lower()}.zip on the stick.")
    assert bank.purge(target).verified
    assert find_files_with_value(home_directory, PASSWORD) == []
    share_text, photos_text = list_memory_texts(bank)
    assert re.fullmatch(r"The share is mounted from.*….*at boot\.", share_text)
    assert re.fullmatch(r"The photos are in.*….*on the stick\.", photos_text)


def test_purge_removes_value_from_questions_replies_lessons_and_labels(bank, home_directory, tmp_path):
    [target_memory] = bank.remember(f"My card number is {CARD_NUMBER}.")
    [cat_memory] = bank.remember(CAT_TEXT, conversation="About 4111-1111-1111-1234")
    bank.remember("The choir meets in the crypt.", speaker="visa4111111111111234")
    bank.observe("Is 41111111 11111234 still valid?", conversation="later")
    bank.observe("I cannot check 4111.1111.1111.1234 from here.", role="assistant", conversation="later")
    bank.feedback("Who sat on 4111111111111234?", helpful=[cat_memory.id])
    bank.ingest(write_file(tmp_path / "Statement 4111111111111234.md", "The hedge is trimmed in spring."))
    bank.backup()
    assert bank.purge(target_memory.id).verified
    assert find_files_with_value(home_directory, CARD_NUMBER) == []
    assert {CAT_TEXT, "The choir meets in the crypt.", "The hedge is trimmed in spring."} <= set(
        list_memory_texts(bank)
    )


@pytest.mark.parametrize("use_selection", [False, True])
def test_purge_removes_person_from_addresses_file_names_and_conversation_names(
    bank, home_directory, tmp_path, use_selection
):
    bank.remember("Zoltan is my oldest friend.")
    bank.remember("Invoices go to zoltan.k@example.org each month.")
    bank.remember("The ferry takes ninety minutes.", conversation="Chat with Zoltan")
    bank.remember(CAT_TEXT)
    bank.ingest(write_file(tmp_path / "Zoltan affair.md", "We met at the harbour."))
    bank.backup()
    assert bank.purge(bank.select(person="Zoltan") if use_selection else "everything about Zoltan").verified
    assert find_files_with_value(home_directory, "Zoltan") == []
    assert CAT_TEXT in list_memory_texts(bank)


def test_sync_does_not_restore_name_redacted_from_file_name(bank, home_directory, tmp_path):
    bank.remember("Zoltan is my oldest friend.")
    write_file(tmp_path / "notes" / "boiler.md", "The boiler is in the loft.")
    bank.ingest(write_file(tmp_path / "notes" / "Zoltan affair.md", "We met at the harbour.").parent)
    bank.purge(bank.select(person="Zoltan"))
    write_file(tmp_path / "notes" / "shed.md", "The ladder is behind the shed.")
    bank.sync()
    assert "The ladder is behind the shed." in list_memory_texts(bank)
    assert find_files_with_value(home_directory, "Zoltan") == []


# Retained data


def test_purge_of_one_appointment_keeps_doctor_in_other_memories(bank):
    [appointment] = bank.remember("I see Dr Okonkwo about my knee on 12 March.")
    other_texts = ["Dr Okonkwo renewed my inhaler prescription.", "Dr Okonkwo's surgery is next to the library."]
    for text in other_texts:
        bank.remember(text, conversation="health")
    receipt = bank.purge(appointment.id)
    assert (receipt.verified, receipt.ids) == (True, (appointment.id,))
    assert list_memory_texts(bank) == other_texts
    assert [message.text for message in bank.transcript("health")] == other_texts


def test_purge_keeps_similar_value(bank, home_directory):
    [target_memory] = bank.remember(f"My card number is {CARD_NUMBER}.")
    bank.remember(similar_text := "The crate in the loft is labelled 4111 1111 1111 1235.")
    assert bank.purge(target_memory.id).verified
    assert (list_memory_texts(bank), find_files_with_value(home_directory, CARD_NUMBER)) == ([similar_text], [])


def test_purge_keeps_and_reports_coincidental_match_of_short_value(bank, home_directory):
    [pin_memory], [locker_memory] = bank.remember(PIN_TEXT), bank.remember(LOCKER_TEXT, conversation="swimming")
    bank.observe("Is my PIN still 4821?", conversation="later")
    backup = bank.backup()
    reach = bank.preview("purge", "my PIN")
    assert ([memory.id for memory in reach.memories], [memory.id for memory in reach.stays]) == (
        [pin_memory.id],
        [locker_memory.id],
    )
    receipt = bank.purge(reach)
    assert (receipt.verified, receipt.cut, receipt.stays) == (True, (), (locker_memory.id,))
    assert list_memory_texts(bank) == [message.text for message in bank.transcript("swimming")] == [LOCKER_TEXT]
    assert find_files_with_value(backup, LOCKER_TEXT)
    assert find_files_with_value(home_directory, "4821", allowed_texts=[LOCKER_TEXT]) == []


def test_purge_everywhere_redacts_coincidental_match(bank, home_directory):
    [pin_memory], [locker_memory] = bank.remember(PIN_TEXT), bank.remember(LOCKER_TEXT)
    bank.backup()
    receipt = bank.purge(bank.preview("purge", "my PIN"), everywhere=True)
    assert (receipt.verified, receipt.ids, receipt.cut, receipt.stays) == (
        True,
        (pin_memory.id,),
        (locker_memory.id,),
        (),
    )
    [remaining_text] = list_memory_texts(bank)
    assert re.fullmatch(r"Locker ?… ?at the pool is mine\.", remaining_text)
    assert find_files_with_value(home_directory, "4821") == []


def test_forget_text_option_erases_every_matching_clause(bank, home_directory, cli_runner):
    for text in (PIN_TEXT, LOCKER_TEXT, CAT_TEXT):
        bank.remember(text)
    cli_runner("forget", "--text", "4821", "--yes")
    assert (list_memory_texts(bank), find_files_with_value(home_directory, "4821")) == ([CAT_TEXT], [])


# Previews and receipts


def test_preview_lists_every_redaction_and_changes_nothing(bank, tmp_path):
    [target_memory] = bank.remember(f"My wifi password is {PASSWORD}.")
    [other_memory] = bank.remember(f"The photos are in backup_{PASSWORD}.zip on the stick.")
    bank.observe(question := f"Why does ana:{PASSWORD}@nas.local time out?", conversation="later")
    bank.ingest(write_file(tmp_path / f"Router {PASSWORD}.md", "The hedge is trimmed in spring."))
    texts_before = list_memory_texts(bank)
    reach = bank.preview("purge", target_memory.id)
    assert list_memory_texts(bank) == texts_before
    assert [memory.id for memory in reach.memories] == [target_memory.id]
    [memory_cut] = [cut for cut in reach.cuts if (cut.place, cut.id) == ("memory", other_memory.id)]
    [message_cut] = [cut for cut in reach.cuts if (cut.place, cut.before) == ("message", question)]
    [source_cut] = [cut for cut in reach.cuts if cut.place == "source"]
    assert (memory_cut.before, f"Router {PASSWORD}.md" in source_cut.before) == (other_memory.text, True)
    assert not [cut for cut in reach.cuts if PASSWORD in cut.after]

    bank.purge(reach)
    assert bank.explain(other_memory.id).memory.text == memory_cut.after
    assert [message.text for message in bank.transcript("later")] == list(filter(None, [message_cut.after]))
    [source] = bank.sources()
    assert source.path.endswith(source_cut.after)


def test_printed_preview_is_not_truncated(bank, cli_runner, tmp_path):
    long_text = "Zoltan once walked " + "over one more hill then " * 15 + "down to the lighthouse."
    memories = [long_text, *(f"Zoltan keeps {n} goats in field {n + 100}." for n in range(2, 22))]
    questions = [f"Did Zoltan ever reach gate {n}?" for n in range(19)]
    bank.ingest(write_file(tmp_path / "chat.jsonl", to_jsonl(*memories, *questions)))
    output = " ".join(cli_runner("forget", "--person", "Zoltan", "--dry-run").split())
    assert [text for text in memories + questions if text not in output] == []
    assert not re.search(r"and [\d,]+ more|vectors|lessons", output)


def test_printed_receipt_omits_internal_terms_and_secret(bank, cli_runner):
    [target_memory] = bank.remember(f"My wifi password is {PASSWORD}.")
    bank.feedback("How do guests get online?", helpful=[target_memory.id])
    receipt = cli_runner("forget", target_memory.id, "--yes")
    assert "Verified" in receipt
    assert not re.search(f"vectors|lessons|stays|{PASSWORD}", receipt[receipt.index("Erased") :])


def test_forget_command_reports_retained_coincidental_match(bank, cli_runner):
    bank.remember(PIN_TEXT)
    bank.remember(LOCKER_TEXT)
    preview = cli_runner("forget", "my PIN", "--dry-run")
    assert (LOCKER_TEXT in preview, "--everywhere" in preview) == (True, True)
    receipt = cli_runner("forget", "my PIN", "--yes")
    assert "stays" in receipt[receipt.index("Erased") :]
    assert list_memory_texts(bank) == [LOCKER_TEXT]


def test_forget_everywhere_option_redacts_coincidental_match(bank, home_directory, cli_runner):
    bank.remember(PIN_TEXT)
    [locker_memory] = bank.remember(LOCKER_TEXT)
    receipt = cli_runner.json("forget", "my PIN", "--everywhere", "--yes")
    assert (receipt["verified"], receipt["cut"], receipt["stays"]) == (True, [locker_memory.id], [])
    assert find_files_with_value(home_directory, "4821") == []


@pytest.mark.parametrize("directory", ["store", "store-backups"])
def test_remaining_trace_fails_verification_and_command(bank, home_directory, cli_runner, directory):
    bank.remember(f"My card number is {CARD_NUMBER}.")
    bank.backup()
    stray_file = write_file(home_directory / directory / "mine.txt", "Pay with 4111111111111234 next time.")
    exit_code, stdout, _ = cli_runner.run("forget", "my card number", "--yes", "--json")
    receipt = json.loads(stdout)
    assert (exit_code, receipt["deleted"], receipt["verified"]) == (1, True, False)
    assert str(stray_file.parent) in receipt["problem"]
    assert find_files_with_value(home_directory, CARD_NUMBER) == [stray_file.relative_to(home_directory)]


# Values that are no longer in any memory


@pytest.mark.parametrize("backup_mode", ["never", "by hand", "daily"])
def test_value_deleted_from_source_file_can_be_purged(bank, home_directory, tmp_path, clock, cli_runner, backup_mode):
    note = write_file(tmp_path / "house.md", "The attic is insulated.\n\nThe alarm code is QX7-4492-KD.\n")
    bank.ingest(note)
    if backup_mode == "by hand":
        bank.backup()
    elif backup_mode == "daily":
        clock.advance(days=2)
        bank.consolidate()
    assert bool(find_files_with_value(home_directory / "store-backups", "QX7-4492-KD")) == (backup_mode != "never")
    write_file(note, "The attic is insulated.\n")
    bank.sync()
    has_traces = bool(find_files_with_value(home_directory, "QX7-4492-KD"))
    assert bool(bank.preview("purge", "QX7-4492-KD")) == has_traces
    if backup_mode == "never":
        assert bank.purge("QX7-4492-KD").verified == has_traces
    else:
        assert "Verified" in cli_runner("forget", "QX7-4492-KD", "--yes")
    assert (find_files_with_value(home_directory, "QX7-4492-KD"), list_memory_texts(bank)) == (
        [],
        ["The attic is insulated."],
    )


def test_absent_value_is_not_reported_as_purged(bank, cli_runner):
    bank.remember(CAT_TEXT)
    bank.backup()
    assert not bank.preview("purge", "QX7-4492-KD")
    assert "nothing like that" in cli_runner.error("forget", "QX7-4492-KD", "--yes")


def test_recently_evicted_value_can_be_purged(bank, home_directory, tmp_path):
    bank.configure(budget="1MB")
    bank.ingest(write_file(tmp_path / "house.md", "The alarm code is QX7-4492-KD.\n"))
    for start in range(0, 1000, 10):
        bank.observe(" ".join(generate_notes(start, 10)))
        if not any(bank.browse("alarm")):
            break
    assert not any(bank.browse("alarm"))
    texts_before = list_memory_texts(bank)
    has_traces = bool(find_files_with_value(home_directory, "QX7-4492-KD"))
    assert bank.purge("QX7-4492-KD").verified == has_traces
    assert (find_files_with_value(home_directory, "QX7-4492-KD"), list_memory_texts(bank)) == ([], texts_before)


@pytest.mark.parametrize(
    ("recovery_function", "is_backed_up"), [("restore_backup", True), ("restore_backup", False), ("repair", True)]
)
def test_purge_deletes_damaged_copy_listed_in_preview(
    bank, home_directory, cli_runner, recovery_function, is_backed_up
):
    bank.remember(CAT_TEXT)
    if not is_backed_up:
        bank.backup()
    bank.remember("The alarm code is QX7-4492-KD.")
    if is_backed_up:
        bank.backup()
    bank.close()
    corrupt_database(home_directory / "store")
    getattr(edge_arm, recovery_function)()
    [damaged_copy] = (home_directory / "store-backups").glob("damaged-*")
    assert find_files_with_value(damaged_copy, "QX7-4492-KD")

    assert damaged_copy.name in cli_runner("forget", "QX7-4492-KD", "--dry-run")
    with MemoryBank.open() as repaired_bank:
        reach = repaired_bank.preview("purge", "QX7-4492-KD")
        assert [os.fspath(path) for path in reach.damaged] == [os.fspath(damaged_copy)]
        assert repaired_bank.purge(reach).verified
        assert list_memory_texts(repaired_bank) == [CAT_TEXT]
    assert (find_files_with_value(home_directory, "QX7-4492-KD"), damaged_copy.exists()) == ([], False)


def test_purge_keeps_damaged_copy_without_value(bank, home_directory):
    bank.remember(CAT_TEXT)
    bank.backup()
    bank.close()
    corrupt_database(home_directory / "store")
    edge_arm.restore_backup()
    [damaged_copy] = (home_directory / "store-backups").glob("damaged-*")
    contents_before = {path: path.read_bytes() for path in list_files(damaged_copy)}
    with MemoryBank.open() as repaired_bank:
        repaired_bank.remember("The alarm code is QX7-4492-KD.")
        reach = repaired_bank.preview("purge", "QX7-4492-KD")
        assert not reach.damaged
        assert repaired_bank.purge(reach).verified
    assert {path: path.read_bytes() for path in list_files(damaged_copy)} == contents_before


def run_until_killed_before_rename(operation, store_path, completed_renames):
    """Run `operation` and send SIGKILL at the first rename after `completed_renames` renames.

    An atomic copy ends with a rename, so a complete temporary copy exists on disk at that point.
    """
    rename_counter = count()

    def kill_on_rename(event, _arguments):
        if event == "os.rename" and next(rename_counter) == completed_renames:
            os.kill(os.getpid(), signal.SIGKILL)

    if operation == "backup":
        with MemoryBank.open(store_path, upkeep=False) as bank:
            sys.addaudithook(kill_on_rename)
            bank.backup()
    else:
        sys.addaudithook(kill_on_rename)
        edge_arm.restore_backup(path=store_path)


@pytest.mark.parametrize("operation", ["backup", "restore"])
def test_purge_removes_temporary_copy_left_by_killed_process(bank, home_directory, tmp_path, clock, operation):
    bank.remember(CAT_TEXT)
    bank.remember(f"My wifi password is {PASSWORD}.")
    bank.backup()
    bank.close()
    for completed_renames in (0, 2, 4):
        home_copy = shutil.copytree(home_directory, tmp_path / f"after {completed_renames}")
        exit_code = run_in_child_process(
            run_until_killed_before_rename, operation, home_copy / "store", completed_renames
        )
        assert exit_code == -signal.SIGKILL or (exit_code == 0 and completed_renames)
        with MemoryBank.open(home_copy / "store", clock=clock) as reopened_bank:
            receipt = reopened_bank.purge("my wifi password")
            assert (receipt.verified, list_memory_texts(reopened_bank)) == (True, [CAT_TEXT]), (
                completed_renames,
                receipt.problem,
            )
        assert find_files_with_value(home_copy, PASSWORD) == []
        if exit_code == 0:
            break


# Purging the entire store


@pytest.fixture
def stored_words(bank, tmp_path):
    """One distinctive word from each storage location that this fixture populates."""
    bank.ingest(write_file(tmp_path / "Solicitor" / "Divorce plan.md", "The piano goes to the cottage.").parent)
    bank.ingest(
        write_file(tmp_path / "Custody.jsonl", to_jsonl({"text": "I keep alpacas.", "at": "2999-06-01T09:00:00Z"}))
    )
    [target_memory] = bank.remember(
        "I'm allergic to penicillin.", pin=True, speaker="Marisol", conversation="Infirmary"
    )
    bank.release(bank.remember("The ladder is behind the greenhouse.")[0].id)
    bank.observe("Always answer in Esperanto.")
    bank.observe("What is a quasar?", conversation="later")
    bank.feedback("What should the paramedic know?", helpful=[target_memory.id])
    bank.backup()
    words = (
        "Solicitor Divorce cottage Custody alpacas penicillin Marisol Infirmary greenhouse Esperanto quasar paramedic"
    )
    return words.split()


def test_purge_everything_removes_all_text_and_names(bank, home_directory, stored_words):
    assert [word for word in stored_words if not find_files_with_value(home_directory, word)] == []
    assert bank.purge(bank.select(everything=True)).verified
    assert [word for word in stored_words if find_files_with_value(home_directory, word)] == []
    assert (list_memory_texts(bank), bank.sources(), bank.conversations(), bank.lessons()) == ([], [], [], [])
    bank.sync()
    bank.remember(CAT_TEXT)
    assert list_memory_texts(bank) == [CAT_TEXT]


def test_forget_all_requires_confirmation(bank, home_directory, cli_runner, stored_words):
    texts_before = list_memory_texts(bank)
    assert "The piano goes to the cottage." in cli_runner("forget", "--all", "--dry-run")
    assert cli_runner.run("forget", "--all").code == 1
    cli_runner.run("forget", "--all", tty_input="n\n")
    cli_runner.error("forget", "--all", "the ladder", "--yes")
    assert list_memory_texts(bank) == texts_before
    assert "Verified" in cli_runner("forget", "--all", "--yes")
    assert [word for word in stored_words if find_files_with_value(home_directory, word)] == []
    assert cli_runner.json("sources") == []


def test_purge_by_source_removes_file_name_and_keeps_other_sources(bank, home_directory, tmp_path):
    plan_path = write_file(tmp_path / "Divorce plan.md", "The piano goes to the cottage.")
    bank.ingest(plan_path, shed_path := write_file(tmp_path / "shed.md", "The ladder is behind the shed."))
    bank.backup()
    assert bank.purge(bank.select(source=plan_path)).verified
    assert ([source.path for source in bank.sources()], find_files_with_value(home_directory, "Divorce")) == (
        [str(shed_path)],
        [],
    )


def test_undo_import_removes_text_from_backups(bank, clock, home_directory, tmp_path):
    bank.remember("I keep bees.")
    bank.ingest(write_file(tmp_path / "pw.txt", "The router password is Zebrafish42."))
    clock.advance(days=1)
    assert bank.consolidate().backup
    bank.backup()
    bank.undo_import()
    assert find_files_with_value(home_directory, "Zebrafish42") == []
    restore_backup()
    assert list_memory_texts(bank) == ["I keep bees."]


def test_purge_redacts_unlabelled_secret_in_other_memories(bank):
    (secret,) = bank.remember("the wifi is sunflower-meadow-7")
    bank.remember("I wrote sunflower-meadow-7 on the fridge for the babysitter.")
    assert bank.purge(secret.id).verified
    assert find_files_with_value(bank.path.parent, "sunflower-meadow-7") == []
    assert any("on the fridge" in text for text in list_memory_texts(bank))
