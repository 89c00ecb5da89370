"""Regression tests for data being deleted or retired without a user request."""

import os
from datetime import date, timedelta

import pytest

from edge_arm import InputError, MemoryBank, ModelError, models
from tests.importers.samples import write_file


def write_statement(path, rows):
    """Write `rows` as a CSV bank statement and return `path`.

    Each call advances the modification time by 60 seconds, so that versions of equal size are detected as changed.
    """
    previous_time = path.stat().st_mtime if path.exists() else 1_700_000_000
    write_file(
        path, "Date,Description,Amount\n" + "".join(f"2025-{day},{payee},-{amount}\n" for day, payee, amount in rows)
    )
    os.utime(path, (previous_time + 60,) * 2)
    return path


JANUARY_ROWS = [("01-03", "BAKERY", "10.00"), ("01-17", "GARAGE", "120.00"), ("01-31", "CHEMIST", "7.50")]
FEBRUARY_ROWS = [("01-31", "FLORIST", "4.00"), ("02-10", "BAKERY", "3.00"), ("02-27", "CINEMA", "18.00")]


def list_payees(bank):
    return sorted(memory.text.split("; ")[1].partition(": ")[2] for memory in bank.browse(kind="passage"))


def test_overwritten_statement_keeps_earlier_transactions(bank, chat, tmp_path):
    bank.ingest(path := write_statement(tmp_path / "statement.csv", JANUARY_ROWS))
    write_statement(path, FEBRUARY_ROWS)
    assert "141.50" in chat("How much did I spend in January?").reply
    write_statement(path, [("03-01", "TOLL", "2.00"), ("03-02", "KIOSK", "1.00")])
    assert "kept: 6" in bank.sync().remarks[str(path)][-1]
    assert len(list_payees(bank)) == 8


def test_rolling_statement_keeps_older_rows_and_applies_edits_within_period(bank, tmp_path):
    bank.ingest(path := write_statement(tmp_path / "statement.csv", [*JANUARY_ROWS, *FEBRUARY_ROWS[1:]]))
    write_statement(path, [JANUARY_ROWS[1], ("02-10", "BAKERY", "3.50"), FEBRUARY_ROWS[2]])
    assert bank.sync().removed == 2
    assert list_payees(bank) == ["BAKERY", "BAKERY", "CINEMA", "GARAGE"]


@pytest.mark.parametrize("rows", [[], [("01-05", "VET", "60.00"), ("01-20", "TRAIN", "31.00")]], ids=["empty", "other"])
def test_empty_or_unrelated_statement_removes_nothing(bank, tmp_path, rows):
    bank.ingest(path := write_statement(tmp_path / "statement.csv", JANUARY_ROWS))
    write_statement(path, rows)
    assert bank.sync().removed == 0
    assert set(list_payees(bank)) >= {payee for _, payee, _ in JANUARY_ROWS + rows}


PIN_TEXTS = ["My bank PIN is 4821.", "My bike PIN is 9934.", "My phone PIN is 5107."]


def test_supersede_retires_only_matching_memory(bank):
    for text in PIN_TEXTS:
        bank.remember(text)
    bank.observe("Remind me tomorrow at 9am to change my bike PIN.")
    change = bank.supersede("my PIN", "my bike PIN is 2210")
    assert [memory.text for memory in change.retired] == [PIN_TEXTS[1]]
    assert len(bank.organizer.get_open_reminders()) == 1


def test_ambiguous_supersede_lists_candidates_and_changes_nothing(bank):
    for text in PIN_TEXTS:
        bank.remember(text)
    with pytest.raises(InputError, match=r"#1 “My bank PIN is ••••.*#2.*#3.*Give an id"):
        bank.supersede("my PIN", "my PIN is 2210")
    assert sorted(memory.text for memory in bank.browse(status="active")) == PIN_TEXTS


def format_calendar(*events):
    bodies = (
        f"BEGIN:VEVENT\nUID:{uid}\nDTSTART:{start}\nSUMMARY:{title}\nEND:VEVENT\n" for uid, start, title in events
    )
    return f"BEGIN:VCALENDAR\nVERSION:2.0\n{''.join(bodies)}END:VCALENDAR\n"


def test_eviction_keeps_future_events_and_contacts_over_episodes(bank, clock, tmp_path):
    bank.configure(budget="1MB")
    events = [(n, f"{date(2025, 9, 1) + timedelta(n):%Y%m%d}T100000", f"Lesson {n}") for n in range(5)]
    calendar_path = write_file(
        tmp_path / "diary.ics", format_calendar(*events, ("old", "20240101T100000", "Past party"))
    )
    vcard_path = write_file(
        tmp_path / "people.vcf", "BEGIN:VCARD\nVERSION:3.0\nFN:Odile Varga\nTEL:0113 496 0018\nEND:VCARD\n"
    )
    bank.ingest(calendar_path, vcard_path)
    first_episode = bank.observe("Had porridge today.")[0]
    for number in range(400):
        clock.advance(minutes=5)
        bank.observe(f"Had a rather long and rainy walk number {number} today. " * 6)
        if bank.explain(first_episode.id).memory is None:
            break
    assert bank.explain(first_episode.id).memory is None
    assert len(bank.organizer.agenda(365)) == 5
    assert [bool(list(bank.browse(query))) for query in ("Odile", "Past party")] == [True, False]


DENTIST_EVENT, CHOIR_EVENT = ("same", "20250305T100000", "Dentist"), ("same", "20250307T190000", "Choir")


@pytest.mark.parametrize(
    "files", [[(DENTIST_EVENT, CHOIR_EVENT)], [(DENTIST_EVENT,), (CHOIR_EVENT,)]], ids=["one file", "two files"]
)
def test_events_with_same_uid_are_stored_and_purged_separately(bank, tmp_path, files):
    paths = [write_file(tmp_path / f"{n}.ics", format_calendar(*events)) for n, events in enumerate(files)]
    reports = [bank.ingest(path) for path in paths]
    assert "Both are kept" in reports[-1].remarks[str(paths[-1])][0]
    dentist_entry, choir_entry = bank.organizer.agenda()
    assert (dentist_entry.text, choir_entry.text) == ("Dentist", "Choir")
    assert bank.purge(dentist_entry.memories[0]).verified
    for path in paths:
        path.write_text(path.read_text() + "\n")
    bank.sync()
    assert [entry.text for entry in bank.organizer.agenda()] == ["Choir"]


def test_later_export_replaces_rescheduled_event(bank, tmp_path):
    bank.ingest(write_file(tmp_path / "old.ics", format_calendar(DENTIST_EVENT)))
    report = bank.ingest(
        write_file(tmp_path / "new.ics", format_calendar(("same", "20250306T100000", "Dentist check-up")))
    )
    assert [(entry.text, entry.start.day) for entry in bank.organizer.agenda()] == [("Dentist check-up", 6)]
    assert "taken as an edit" in next(iter(report.remarks.values()))[0]


def raise_model_error(*_arguments, **_options):
    raise ModelError("It is not on this machine.")


def test_consolidate_detects_supersessions_missed_without_cross_encoder(clock, monkeypatch):
    with monkeypatch.context() as patch, MemoryBank.open(clock=clock) as bank:
        patch.setattr(models, "load_cross_encoder", raise_model_error)
        bank.observe("I live in Leeds.")
        clock.advance(days=2)
        bank.observe("We moved to Porto.")
        bank.consolidate()
        assert len(list(bank.browse(status="active"))) == 2
    with MemoryBank.open(clock=clock) as bank:
        bank.consolidate()
        assert [hit.memory.text for hit in bank.recall("Where do I live?")] == ["We moved to Porto."]
        bank.restore(1)
        bank.consolidate()
        assert len(list(bank.browse(status="active"))) == 2


def test_undo_reply_quotes_restored_and_removed_memories(chat):
    chat("I live in Leeds.", 2, "We moved to Porto.")
    first_reply, second_reply = chat("undo").reply, chat("undo").reply
    assert (
        "“I live in Leeds.” is current again" in first_reply
        and "“We moved to Porto.” no longer replaces it" in first_reply
    )
    assert "took back “We moved to Porto.”" in second_reply


def test_model_independent_commands_load_no_model(cli_runner, bank, monkeypatch, tmp_path):
    [secret_memory] = bank.remember("My wifi password is Tulip-7731x.")
    [other_memory] = bank.remember("The lodger has Tulip-7731x on a note.")
    monkeypatch.setenv("EDGE_ARM_MODELS", str(tmp_path / "empty"))
    for name in ("load_embedder", "load_parser_encoder", "load_cross_encoder"):
        monkeypatch.setattr(models, name, lambda *_: pytest.fail("a model was loaded"))
    for command in (
        ["backup"],
        ["export"],
        ["stats"],
        ["why", other_memory.id],
        ["pin", other_memory.id],
        ["sources"],
        ["sync"],
    ):
        cli_runner(*command)
    assert cli_runner.json("forget", secret_memory.id, "--yes")["verified"]
    assert [memory["text"] for memory in cli_runner.json("list")] == ["The lodger has … on a note."]


def test_purging_an_unknown_passphrase_spares_its_look_alike(bank):
    bank.remember("The crate is labelled kolybarin of tesamudor and pivelonat.")
    assert not bank.preview("purge", "kolebarin of tesamudor and pivelonat").memories
