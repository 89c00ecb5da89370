import sys
from pathlib import Path

import click

from edge_arm_tui.cli import cli, console
from tests.importers.samples import to_jsonl, write_file
from tests.storage.file_inspection import list_memory_texts

CHAT_EXPORT = "13/03/2024, 18:30 - Ana: I am allergic to penicillin.\n13/03/2024, 18:31 - Bob: I live in Leeds.\n"


def test_partial_import_succeeds_and_lists_skipped_files(cli_runner):
    write_file(Path("chat.txt"), CHAT_EXPORT)
    assert "Would import 1 file (1 conversation, 2 messages)" in cli_runner("import", "chat.txt", "--dry-run")
    stdout = cli_runner("import", "chat.txt", "missing.pdf")
    assert all(fragment in stdout for fragment in ("2 new memories", "1 skipped", "missing.pdf", "Speakers: Ana, Bob"))
    report = cli_runner.json("import", "chat.txt", "-", "--me", "Ana", stdin_bytes=to_jsonl("I keep bees.").encode())
    assert (report["files"], report["speakers"], report["skipped"]) == (2, ["Bob"], [])


def test_import_dry_run_warns_when_budget_is_exceeded(cli_runner):
    cli_runner("config", "budget", "1MB")
    write_file(Path("a.csv"), "crate,tent\n" * 1000)
    assert "would be left out" in cli_runner("import", "a.csv", "--dry-run")


def test_directory_import_is_synced_listed_and_rolled_back(cli_runner, bank):
    assert "Nothing is imported yet" in cli_runner("sources")
    assert cli_runner.json("sync")["files"] == 0
    cli_runner("import", write_file(Path("notes/a.md"), "The bins go out on Friday.").parent)
    write_file(Path("notes/a.md"), "The bins go out on Wednesday.")
    assert "(stale)" in cli_runner("sources")
    assert "Old passages removed: 1" in cli_runner("sync")
    assert cli_runner.json("sources") == [
        {"path": str(Path("notes/a.md").resolve()), "run": 1, "memories": 1, "stale": False}
    ]
    assert "Wednesday" in cli_runner("forget", "--source", "notes", "--dry-run")
    assert cli_runner.run("undo-import").code == 1
    assert cli_runner.json("undo-import", 1, "--yes")["memories"] == 1
    assert list_memory_texts(bank) == []


def test_export_creates_owner_only_file_and_does_not_overwrite(cli_runner, bank):
    bank.remember("I keep bees.")
    assert cli_runner.json("export", "all.jsonl") == {"memories": 1, "path": "all.jsonl"}
    assert "File exists" in cli_runner.error("export", "all.jsonl")
    assert Path("all.jsonl").read_text() == cli_runner("export") == cli_runner("export", "-")
    assert Path("all.jsonl").stat().st_mode & 0o077 == 0
    cli_runner("export", "ALL.MD")
    assert Path("ALL.MD").read_text().startswith("# Memories")


def test_export_round_trips_through_stdin_import(cli_runner, bank, tmp_path, monkeypatch):
    bank.remember("Мою кошку зовут Буся.")
    exported_bytes, expected_listing = cli_runner("export").encode(), cli_runner("list")
    monkeypatch.setenv("EDGE_ARM_HOME", str(tmp_path / "elsewhere"))
    cli_runner("import", "-", stdin_bytes=exported_bytes)
    assert cli_runner("list") == expected_listing


def test_restore_backup_requires_confirmation(cli_runner, bank):
    bank.remember("I keep bees.")
    backup_result = cli_runner.json("backup")
    assert "stays in this folder" in cli_runner.run("backup", "stick").err
    bank.remember("I play chess.")
    assert cli_runner.run("restore-backup", tty_input="n\n").code == 1
    assert len(list_memory_texts(bank)) == 2
    assert cli_runner.json("restore-backup", tty_input="y\n") == backup_result
    assert list_memory_texts(bank) == ["I keep bees."]


def test_mcp_without_extra_reports_install_hint(cli_runner, monkeypatch):
    monkeypatch.setitem(sys.modules, "edge_arm.mcp", None)
    assert "edge-arm[mcp]" in cli_runner.error("mcp")


def test_progress_bar_shows_remaining_time_and_clears_on_completion(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    progress_line = console.ProgressLine()
    with click.Context(cli):
        for now, completed in ((100, 0), (130, 25), (160, 50), (200, 100)):
            monkeypatch.setattr(console, "monotonic", lambda now=now: now)
            progress_line("Importing", completed, 100)
    stdout, stderr = capsys.readouterr()
    assert stdout == ""
    assert [fragment for fragment in ("Importing", "50%", "0:01:00") if fragment not in stderr] == []
    assert stderr.endswith("\x1b[2K")
