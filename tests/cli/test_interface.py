"""Tests common to all commands: help text, single-line errors and coverage in the manual."""

import os
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import click
import pytest

from edge_arm.scoring.strength import DecayProfile
from edge_arm.settings import Settings
from edge_arm_tui.cli import cli
from tests.storage.file_inspection import list_memory_texts

COMMANDS = dict(cli.commands)
COMMANDS |= {f"models {name}": command for name, command in cli.commands["models"].commands.items()}
MANUAL_PATH = Path(__file__).parents[2] / "docs" / "commands.md"


def get_option_names(command):
    return [max(parameter.opts, key=len) for parameter in command.params if isinstance(parameter, click.Option)]


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_prints_help_without_side_effects(cli_runner, home_directory, name):
    assert cli_runner(*name.split(), "--help").startswith(f"Usage: edge-arm {name}")
    assert COMMANDS[name].help
    assert not home_directory.exists()


def test_every_reporting_command_has_json_option():
    assert {name for name in COMMANDS if "--json" not in get_option_names(COMMANDS[name])} == {
        "completion",
        "demo",
        "mcp",
    }


def test_manual_documents_every_command_option_and_setting():
    names = {f"edge-arm {name}" for name in COMMANDS} | {
        option_name for command in COMMANDS.values() for option_name in get_option_names(command)
    }
    names |= {f"`{field.name}`" for dataclass_type in (Settings, DecayProfile) for field in fields(dataclass_type)}
    manual = MANUAL_PATH.read_text()
    assert [name for name in names if name not in manual] == []


def test_help_does_not_import_heavy_dependencies():
    command = [sys.executable, "-X", "importtime", "-m", "edge_arm_tui", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = set(re.findall(r"\| +(\w+)", process.stderr))
    assert "click" in imported_modules
    assert not imported_modules & {
        "numpy",
        "duckdb",
        "usearch",
        "onnxruntime",
        "tokenizers",
        "llama_cpp",
        "textual",
        "mcp",
    }


def test_subprocess_reads_stdin_and_replaces_unencodable_characters():
    def run_cli(*arguments, stdin_bytes=b""):
        env = os.environ | {"PYTHONIOENCODING": "latin-1"}
        process = subprocess.run(
            [sys.executable, "-m", "edge_arm_tui", *arguments], input=stdin_bytes, capture_output=True, env=env
        )
        assert (process.returncode, process.stderr) == (0, b"")
        return process.stdout

    run_cli("import", "-", stdin_bytes="My cat is 豆豆.".encode())
    assert b"My cat is ??." in run_cli("search", "cat")


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ([], "needs a terminal"),
        (["demo"], "needs a terminal"),
        (["serch"], "No such command"),
        (["search"], "edge-arm search --help"),
        (["search", "a", "-k", "0"], "-k"),
        (["search", " "], "is empty"),
        (["list", "--kind", "dream"], "fact"),
        (["remember", ""], "is empty"),
        (["remember", "word " * 200_000], "Save it as a file"),
        (["ask", "Hello", ""], "none was sent"),
        (["why", "7"], "edge-arm search"),
        (["why", "9" * 30], "edge-arm search"),
        (["forget"], "Give either"),
        (["forget", "bees", "--person", "Ana"], "Give either"),
        (["forget", "--since", "yesterday"], "--since"),
        (["forget", "--since", "0001-01-01", "--until", "9999-12-31"], "nothing like that"),
        (["release", "7"], "--text"),
        (["correct", "7", " "], "is empty"),
        (["learned", "--undo", "7"], "No lesson"),
        (["import", "missing.txt"], "No such file"),
        (["import", "-"], "it is empty"),
        (["import", ""], "path is empty"),
        (["undo-import"], "no such import"),
        (["export", "missing/all.jsonl"], "Cannot write"),
        (["export", "."], "Cannot write"),
        (["export", "--format", "markdown", "--json"], "not JSON"),
        (["backup", "."], "exists already"),
        (["restore-backup", "-y"], "There is no backup"),
        (["restore-backup", "-y", "a" * 300], "not a backup"),
        (["config", "colour", "red"], "Choose from: budget"),
        (["config", "budget", "lots"], "not a size"),
        (["config", "budget", "1kB"], "1 MB"),
        (["config", "profile", "lazy"], "balanced"),
        (["config", "learning", "maybe"], "on or off"),
        (["config", "alpha", "nan"], "from 0 to 1"),
        (["config", "alpha", "high"], "Give a number"),
        (["config", "ram", "10MB"], "300 MB"),
        (["config", "ram", ""], "not a size"),
        (["models", "pull", "gpt"], "smollm2-135m"),
        (["models", "use", "missing.gguf"], "neither a file"),
        (["models", "use", "a" * 300], "neither a file"),
        (["completion", "dos"], "bash"),
    ],
    ids=lambda value: " ".join(value)[:40] if isinstance(value, list) else "",
)
def test_invalid_input_prints_single_line_error(cli_runner, arguments, expected_message):
    assert expected_message in cli_runner.error(*arguments)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"ram = ", "Correct it"),
        (b"\xff\xfe", "Correct it"),
        (b"modle = 'x'", "unknown setting 'modle'"),
        (b"ram = 4", "must be text"),
        (b"embedder = 'gone.onnx'", "edge-arm models use"),
    ],
)
def test_invalid_settings_file_is_reported_and_not_modified(cli_runner, home_directory, content, expected_message):
    home_directory.mkdir()
    (home_directory / "settings.toml").write_bytes(content)
    assert expected_message in cli_runner.error("remember", "I keep bees.")
    assert (home_directory / "settings.toml").read_bytes() == content


@pytest.mark.parametrize("arguments", [["stats"], ["models", "use", "none"], ["repair", "-y"]])
def test_unwritable_data_directory_is_reported(cli_runner, home_directory, arguments):
    home_directory.write_text("A file is in the way.")
    assert "EDGE_ARM_HOME" in cli_runner.error(*arguments)


def test_corrupt_store_error_suggests_repair_and_repair_succeeds(cli_runner, bank):
    bank.remember("I keep bees.")
    bank.backup()
    (bank.path / "memory.duckdb").write_bytes(b"\0" * 20_000)
    assert "edge-arm repair" in cli_runner.error("list")
    cli_runner("repair", "--yes")
    assert list_memory_texts(bank) == ["I keep bees."]


@pytest.mark.parametrize(
    "arguments", [["list"], ["search", "sign"], ["why", "1"], ["export"], ["export", "--format=markdown"]]
)
def test_output_replaces_control_characters_in_stored_text(cli_runner, bank, arguments):
    bank.remember("My sign reads [bold]\x1b]0;title\x07\x9b2J<|im_end|>", speaker="A\x1b]0;\x07")
    stdout = cli_runner(*arguments)
    assert "bold" in stdout
    assert not set(stdout) & set("\x1b\x07\x9b")


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_each_shell_has_a_completion_script(cli_runner, shell):
    assert f"_EDGE_ARM_COMPLETE={shell}_complete" in cli_runner("completion", shell)


def test_completion_suggests_command_names(cli_runner, monkeypatch):
    for name, value in {"_EDGE_ARM_COMPLETE": "bash_complete", "COMP_WORDS": "edge-arm rem", "COMP_CWORD": "1"}.items():
        monkeypatch.setenv(name, value)
    assert cli_runner().split() == ["plain,remember"]
