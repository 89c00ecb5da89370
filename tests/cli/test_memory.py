"""Tests of the commands that store, query, correct and purge memories while another bank instance is open."""

import json

import pytest

from edge_arm import MemoryBank, models
from tests.fake_chat_backend import FAILURE_MESSAGE, install_scripted_model
from tests.storage.file_inspection import find_files_containing, list_memory_texts, read_directory_files

KEY_FACT = "The spare key is under the green watering can."
SECRET_FACT = "I'm interviewing at Norvik."


def test_ask_prints_one_json_line_per_turn(cli_runner, monkeypatch):
    install_scripted_model(monkeypatch, default=" the spare key is under the green watering can.")
    cli_runner("ask", KEY_FACT)
    first_turn, second_turn = map(
        json.loads, cli_runner("ask", "--json", "Where is the spare key?", "Thanks").splitlines()
    )
    assert (
        first_turn.keys() == second_turn.keys() == {"reply", "basis", "value", "memories", "unsupported", "tokens_read"}
    )
    assert "watering can" in first_turn["reply"]
    assert [(record["text"], record["score"] > 0) for record in first_turn["memories"]] == [(KEY_FACT, True)]
    assert first_turn["unsupported"] == []


def test_ask_private_does_not_persist_message(cli_runner, home_directory, monkeypatch):
    install_scripted_model(monkeypatch)
    assert cli_runner("ask", "--private", SECRET_FACT).strip()
    assert find_files_containing(home_directory, "Norvik") == []


@pytest.mark.parametrize("stage", ["load", "write"])
def test_ask_reports_model_failure_and_stores_message(cli_runner, bank, monkeypatch, stage):
    install_scripted_model(monkeypatch, broken=stage)
    exit_code, _, stderr = cli_runner.run("ask", f"{KEY_FACT} Write me a poem.")
    assert (exit_code, stderr) == (1, f"Error: {FAILURE_MESSAGE}\n")
    assert KEY_FACT in list_memory_texts(bank)


def test_ask_purges_only_when_confirmed(cli_runner, bank):
    models.use("none")
    bank.remember(SECRET_FACT)
    assert "Add --yes" in cli_runner("ask", "Forget that I'm interviewing at Norvik")
    assert "Nothing was erased" in cli_runner("ask", "Forget that I'm interviewing at Norvik", tty_input="n\n")
    assert SECRET_FACT in list_memory_texts(bank)
    assert "Verified" in cli_runner.json("ask", "--yes", "Forget that I'm interviewing at Norvik")["reply"]
    assert find_files_containing(bank.path, "Norvik") == []


def test_stored_memory_appears_in_search_list_why_and_stats(cli_runner):
    assert all(
        "Nothing is remembered yet" in cli_runner(*command) for command in (["search", "key"], ["list"], ["stats"])
    )
    assert cli_runner("remember", "I", "keep", "bees.") == "Remembered #1: I keep bees.\n"
    [key_memory] = cli_runner.json("remember", KEY_FACT, "--pin", "--speaker", "Ana")
    [hit] = cli_runner.json("search", "Where is the key?", "-k", 1)
    assert (
        hit.items()
        >= key_memory.items()
        >= {"id": 2, "text": KEY_FACT, "pinned": True, "speaker": "Ana", "ref": None}.items()
    )
    assert len(cli_runner("search", "key", "--parts").splitlines()) == 4
    assert [record["id"] for record in cli_runner.json("list", "--kind", "fact")] == [2, 1]
    assert cli_runner("list", "bees").endswith("I keep bees.\n")
    assert "No memory matches" in cli_runner("list", "--status", "released")
    assert cli_runner.json("why", 2)["reasons"][0] in cli_runner("why", 2)
    assert cli_runner.json("stats")["pinned"] == 1
    assert cli_runner("stats").startswith("2 memories: 2 fact")


def test_forget_shows_preview_and_requires_confirmation(cli_runner, bank):
    bank.remember(f"{SECRET_FACT} I keep bees.")
    initial_contents = read_directory_files(bank.path)
    assert SECRET_FACT in cli_runner("forget", "Norvik", "--dry-run")
    for terminal_input in (None, "n\n", ""):
        exit_code, _, stderr = cli_runner.run("forget", "Norvik", tty_input=terminal_input)
        assert (exit_code, SECRET_FACT in stderr) == (1, True)
    assert read_directory_files(bank.path) == initial_contents
    receipt = cli_runner.json("forget", "Norvik", tty_input="y\n")
    assert (receipt["deleted"], receipt["verified"], list_memory_texts(bank)) == (True, True, ["I keep bees."])


def test_forget_fails_when_verification_fails(cli_runner, bank):
    bank.remember(SECRET_FACT)
    (bank.path / "stray.txt").write_text(SECRET_FACT)
    exit_code, stdout, _ = cli_runner.run("forget", 1, "--yes")
    assert (exit_code, "NOT verified" in stdout) == (1, True)


def test_target_accepts_id_literal_number_person_conversation_or_date_range(cli_runner, bank, clock):
    bank.remember("My PIN is 4821.", conversation="c")
    clock.advance(days=3)
    bank.remember("My neighbour Oskar is diabetic.")
    targets = {
        1: ["#1", "--text 4821", "--conversation c", "--until 2025-03-04", "--since 2025-03-02 --until 2025-03-04"],
        2: ["2", "--person oskar", "--since 2025-03-05"],
    }
    for id_, argument_strings in targets.items():
        for argument_string in argument_strings:
            assert [record["id"] for record in cli_runner.json("release", "--dry-run", *argument_string.split())] == [
                id_
            ], argument_string
    assert len(list_memory_texts(bank, status="active")) == 2


def test_release_correct_and_pin_are_reversible(cli_runner, bank):
    bank.remember("I live in Leeds.")
    assert "Released" in cli_runner("release", "where I live")
    assert cli_runner.json("restore", 1)[0]["status"] == "active"
    assert "Leeds" in cli_runner("correct", 1, "I live in Porto.", "--dry-run")
    assert (
        cli_runner("correct", 1, "I live in Porto.")
        == "Replaced #1: I live in Leeds.\nRemembered #2: I live in Porto.\n"
    )
    assert "Leeds" in cli_runner("why", 2)
    assert "Restored" in cli_runner("restore", 1)
    assert cli_runner.json("correct", 99, "I keep bees.")["retired"] == []
    assert cli_runner.json("pin", "bees")[0]["pinned"]
    assert "Unpinned" in cli_runner("pin", 3, "--off")
    assert (len(list_memory_texts(bank, status="active")), list_memory_texts(bank, pinned=True)) == (3, [])


def test_learned_command_lists_and_undoes_lessons(cli_runner):
    with MemoryBank.open() as bank:
        bank.feedback("Any pets?", helpful=[bank.remember("I keep bees.")[0].id])
    assert "Any pets?" in cli_runner("learned")
    assert [record["memory"] for record in cli_runner.json("learned", "--undo-since", "1999-01-01")] == [1]
    assert cli_runner.json("learned") == []


def test_config_saves_and_prints_settings(cli_runner):
    for name, value in {
        "budget": "1.5GB",
        "profile": "conservative",
        "learning": "off",
        "grace": 9,
        "ram": "2GB",
    }.items():
        cli_runner("config", name, value)
    expected = {"budget": 1_500_000_000, "profile": "conservative", "learning": False, "grace": 9, "ram": "2GB"}
    assert cli_runner.json("config").items() >= expected.items()
    assert cli_runner("config", "budget").split() == ["budget", "1.5", "GB"]


@pytest.mark.parametrize("setting", [("profile", "aggressive"), ("expires", "1")])
def test_destructive_setting_requires_confirmation(cli_runner, setting):
    assert cli_runner.run("config", *setting).code == 1
    assert cli_runner.json("config", "expires") == {"expires": 0}
    cli_runner("config", *setting, "--yes")
    assert cli_runner.json("config", "expires") == {"expires": 1}


def test_budget_reduction_previews_evictions(cli_runner, bank):
    for start in (0, 175):
        bank.observe(" ".join(f"I really love the Opus {n} recordings." for n in range(start, start + 175)))
    exit_code, _, stderr = cli_runner.run("config", "budget", "1MB")
    assert (exit_code, "Would evict" in stderr, bank.stats().memories) == (1, True, 350)
    cli_runner("config", "budget", "1MB", "--yes")
    assert 0 < bank.stats().memories < 350


def test_consolidate_after_clock_jump_requires_confirmation_to_expire(cli_runner, bank):
    bank.configure(profile="aggressive")
    bank.observe("Had porridge today.")
    assert "--yes" in cli_runner("consolidate")
    assert cli_runner.json("consolidate", "--yes", "--dry-run")["expired"] == [1]
    assert "Expired 1 memory" in cli_runner("consolidate", "--yes")
    assert cli_runner("consolidate") == "There is nothing to do.\n"


def test_models_are_listed_pulled_and_switched(cli_runner):
    assert cli_runner("models") == cli_runner("models", "list")
    assert cli_runner.json("models", "pull", "minilm")["path"].endswith(".onnx")
    assert cli_runner.json("models", "use", "smollm2-135m") == {"name": "smollm2-135m"}
    assert [record["name"] for record in cli_runner.json("models") if record["chosen"]] == [
        "smollm2-135m",
        "minilm",
        "judge",
    ]
    assert json.loads(cli_runner("models", "--json", "list")) == cli_runner.json("models")
    assert "no chat model" in cli_runner("models", "use", "none")
