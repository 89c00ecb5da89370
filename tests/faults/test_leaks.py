"""Regression tests for purged or secret values that persist on disk, are reimported or are displayed."""

import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from icalendar import Calendar

from edge_arm import InputError, MemoryBank, masked
from edge_arm.nlu.secret_fields import find_labelled_secrets
from tests.importers.samples import write_file
from tests.storage.file_inspection import find_files_containing

SECRET = "Tulip-7731x"


class BackupDisk:
    """Simulated removable disk. Unmounting leaves an empty directory at `mount_point`."""

    def __init__(self, directory):
        self.mount_point, self.unmounted_path = directory / "disk", directory / "unmounted"

    def unmount(self):
        self.mount_point.rename(self.unmounted_path)
        self.mount_point.mkdir()

    def mount(self):
        self.mount_point.rmdir()
        self.unmounted_path.rename(self.mount_point)


@pytest.fixture
def backup_disk(bank, clock, tmp_path):
    disk = BackupDisk(tmp_path)
    bank.remember(f"My wifi password is {SECRET}.")
    bank.remember(f"The lodger has {SECRET} on a note.")
    bank.remember("The ladder is behind the shed.")
    bank.ingest(
        note := write_file(tmp_path / "note.md", f"The pond has newts.\n\n# Router\n\nIt takes {SECRET} to log in.")
    )
    bank.configure(backups=disk.mount_point)
    clock.advance(days=1)
    assert bank.consolidate().backup.parent == disk.mount_point
    write_file(note, "The pond has newts.")
    bank.sync()
    return disk


def test_purge_is_unverified_while_backup_disk_is_unmounted_and_replayed_later(bank, clock, backup_disk):
    backup_disk.unmount()
    receipt = bank.purge("my wifi password")
    assert (receipt.deleted, receipt.verified, str(backup_disk.mount_point) in receipt.problem) == (True, False, True)
    clock.advance(days=1)
    assert bank.consolidate().backup.parent != backup_disk.mount_point
    backup_disk.mount()
    assert find_files_containing(backup_disk.mount_point, "7731x")
    MemoryBank.open(clock=clock).close()
    assert not find_files_containing(backup_disk.mount_point, "7731x")
    assert find_files_containing(backup_disk.mount_point, "behind the shed") and find_files_containing(
        backup_disk.mount_point, "on a note"
    )


def test_undo_import_is_replayed_on_backup_disk(bank, backup_disk):
    backup_disk.unmount()
    bank.undo_import()
    backup_disk.mount()
    bank.consolidate()
    assert not find_files_containing(backup_disk.mount_point, "newts")


def test_abandoning_unmounted_backups_requires_confirmation(cli_runner, bank, backup_disk):
    backup_disk.unmount()
    with pytest.raises(InputError, match="out of reach"):
        bank.configure(backups="default")
    assert "never erase from them" in cli_runner.run("config", "backups", "default").err
    cli_runner("config", "backups", "default", "--yes")
    assert bank.get_unreachable_backups() is None


@pytest.fixture
def recent_bank(bank, clock):
    """A bank whose clock is 30 minutes behind the system clock, which the CLI uses."""
    clock.now = datetime.now(UTC) - timedelta(minutes=30)
    return bank


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_exports_in_imported_directory_never_restore_purged_text(cli_runner, recent_bank, tmp_path, encoding):
    bank, notes_directory = recent_bank, tmp_path / "notes"
    bank.ingest(write_file(notes_directory / "boiler.md", "The boiler is in the loft.").parent)
    bank.observe("My friend Oskar keeps wombats.")
    bank.observe("Wombats vaccination tomorrow at 3pm.")
    exports = {
        "agenda.ics": cli_runner("agenda", "--ics"),
        "other.ics": cli_runner("agenda", "--ics").replace("edge-arm//agenda", "Another//calendar"),
        "oskar.md": cli_runner("export", "--person", "Oskar"),
        "unmarked.md": cli_runner("export", "--person", "Oskar").replace("<!-- Exported by edge-arm -->\n\n", ""),
        "all.md": cli_runner("export", "--format", "markdown"),
        "all.jsonl": cli_runner("export"),
        "list.json": cli_runner("list", "--json"),
    }
    with zipfile.ZipFile(notes_directory / "exports.zip", "w") as archive:
        for name, text in exports.items():
            assert "ombats" in text
            (notes_directory / name).write_bytes(text.encode(encoding))
            archive.writestr(name, text)
    for memory in bank.browse("wombats"):
        assert bank.purge(memory.id).verified
    bank.sync()
    bank.ingest(notes_directory)
    assert not find_files_containing(bank.path, "ombats")


@pytest.mark.parametrize(
    ("name", "content", "secrets"),
    [
        ("chrome.csv", "name,url,username,password\nShop,https://shop.example,ana,kT9; vq! Zw\n", ["kT9", "vq!", "Zw"]),
        (
            "vault.csv",
            "name,login_username,login_password,login_totp\nBank,ana,plainword,JBSWY3DP\n",
            ["plain", "JBSW"],
        ),
        ("router.md", "Router\nuser: admin\npwd: marmalade\nPIN = 77310\n", ["marmalade", "77310"]),
        ("disk.md", "**Passphrase:** the owl and a kettle of bees\n", ["owl", "kettle", "bees"]),
        ("wallet.md", "## Recovery phrase\n\n1. abandon\n2. about\n3. absent\n\nKept offline.", ["abandon", "absent"]),
        ("seed.md", "My seed phrase is all among bacon cable over velvet.", ["among", "bacon", "velvet"]),
        ("two.md", "The wifi password is Hx7731q and the alarm PIN is 5520.", ["Hx7731q", "5520"]),
    ],
)
def test_labelled_values_in_imported_file_are_masked(bank, tmp_path, name, content, secrets):
    bank.ingest(write_file(tmp_path / name, content))
    stored_text, masked_text = (
        " ".join(map(get_text, bank.browse())) for get_text in (lambda memory: memory.text, masked)
    )
    assert [(secret in stored_text, secret in masked_text) for secret in secrets] == [(True, False)] * len(secrets)


@pytest.mark.parametrize("text", ["Bus pass: renew in May", "Key: C major", "Spin: 1200 rpm", "Password:\nUser: ana"])
def test_non_credential_field_is_not_masked(text):
    assert find_labelled_secrets(text) == []


@given(
    st.sampled_from(
        ["password", "Pwd", "login_password", "otpSecret", "API key", "recovery phrase", "PIN for the safe"]
    ),
    st.sampled_from([": ", ":", " = ", ":: ", " - "]),
    st.from_regex(r"[A-Za-z0-9!#$%^&]{1,12}( [a-z0-9!.]{1,8}){0,11}", fullmatch=True),
    st.sampled_from(["", "\nuser: ana", "; note: shared"]),
)
def test_labelled_secret_span_covers_entire_value(label, separator, value, suffix):
    text = f"site: shop; {label}{separator}{value}{suffix}"
    start, end = find_labelled_secrets(text)[0]
    assert text[start:end] == value


@pytest.mark.parametrize("is_secret_first", [True, False])
def test_known_secret_is_masked_in_every_record(cli_runner, recent_bank, is_secret_first):
    bank = recent_bank
    texts = [f"My wifi password is {SECRET}.", f"Remind me in 10 minutes to give {SECRET.lower()} to the lodger"]
    for text in texts if is_secret_first else reversed(texts):
        bank.observe(text, conversation=text[:6])
    records = [*bank.browse(), *bank.organizer.get_open_reminders(), *bank.conversations()]
    assert len(records) == 5 and not any("7731" in masked(record) for record in records)
    assert "give •••• to the lodger" in cli_runner("due")


@pytest.mark.parametrize(
    "command", ["today", "agenda", "agenda --ics", "agenda --json", "lists", "lists --json", "due"]
)
def test_commands_mask_hidden_entries_and_secrets_unless_revealed(cli_runner, recent_bank, command):
    bank = recent_bank
    for template in ("Remind me in 10 minutes to {}", "Remind me in 50 minutes to {}", "Add to my to-do list: {}"):
        bank.hide(bank.observe(template.format("book the clinic"))[0].id)
        bank.observe(template.format("ring the bank about card 4929 1234 5678 9012"))
        bank.observe(template.format("wash the car\x1bc now"))
    masked_output, revealed_output = cli_runner(*command.split()), cli_runner(*command.split(), "--reveal")
    assert [(text in masked_output, text in revealed_output) for text in ("clinic", "5678")] == [(False, True)] * 2
    assert "wash the car" in masked_output and "\x1b" not in masked_output + revealed_output
    assert "--ics" not in command or Calendar.from_ical(masked_output).walk("VEVENT")


def test_reply_does_not_reveal_hidden_entry(bank, chat):
    for message in ("add a pregnancy test to the shopping list", "clinic thursday at 3pm"):
        bank.hide(bank.observe(message)[0].id)
    assert "pregnancy" not in chat("add milk to the shopping list").reply
    assert "clashes with •••• (hidden)" in chat("dentist thursday at 3pm").reply
