import subprocess
import sys
import threading

import pyperclip
import pytest

from edge_arm import MemoryBank, StoreError
from edge_arm_tui.app import EdgeArmApp
from edge_arm_tui.chat.composer import Composer
from edge_arm_tui.chat.turn_view import TurnView
from tests.tui.driver import AppDriver, launch_app

KEY_FACT = "The spare key is under the green watering can."
KEY_QUESTION = "Where is the spare key?"
GENERAL_QUESTION = "Explain how rainbows form."


def get_memory_texts(bank, **filters):
    return [memory.text for memory in bank.browse(**filters)]


async def test_stored_fact_is_recalled_after_restart_while_model_loads(model):
    async with launch_app() as driver:
        await driver.wait_for_text("Type as you would to a person", "0% of 256 MB")
        await driver.send_message(KEY_FACT)
        await driver.wait_for_text("saved as a fact", "F7 undo", absent=["Type as you"])
    model.block = "load"
    async with launch_app() as driver:
        await driver.submit_text(KEY_QUESTION)
        await driver.wait_for_text("from ", f"You told me: “{KEY_FACT}”", "F5 helpful")
        model.resume_event.set()


async def test_message_submitted_while_bank_opens_is_saved_after_quit(bank, monkeypatch):
    bank.remember("I keep bees. My van is blue. Mum lives in Hull.")
    monkeypatch.setattr("edge_arm.retrieval.index.manager._REPLAY_BATCH_SIZE", 1)
    quit_event = threading.Event()
    app = EdgeArmApp(lambda progress: quit_event.wait(60) and MemoryBank.open(progress=progress))
    async with app.run_test() as pilot:
        await AppDriver(pilot).submit_text(KEY_FACT)
        await AppDriver(pilot).wait_for_text("Opening the memory", KEY_FACT, "Waiting…")
    quit_event.set()
    await AppDriver(pilot).wait_until(lambda: app.session.is_open)
    app.session.close()
    assert KEY_FACT in get_memory_texts(bank)


async def test_loading_status_is_shown_while_model_loads(model):
    model.block = "load"
    async with launch_app() as driver:
        await driver.submit_text(GENERAL_QUESTION)
        await driver.wait_for_text("Loading…")
        model.resume_event.set()
        await driver.wait_for_text("Very well.", absent=["Loading…"])


async def test_chat_abstains_on_unknown_fact_and_withholds_unsupported_value(bank, model):
    bank.remember(KEY_FACT)
    model.replies.append("Fine, thanks. Your locker is number 42.")
    async with launch_app() as driver:
        await driver.send_message("What's my passport number?")
        await driver.wait_for_text("haven't told me")
        await driver.send_message("How are you?")
        await driver.wait_for_text("Fine, thanks.", "It is left out")
        assert "42" not in driver.app.chat_screen.query(TurnView).last().reply.text


async def test_escape_cancels_prefill_and_generation_and_keeps_partial_reply(model):
    model.replies.append("Light bends. It does so inside each drop of rain.")
    model.block_after = 6
    async with launch_app() as driver:
        await driver.wait_for_workers()
        model.block = "read"
        await driver.submit_text("Explain how tides work.")
        await driver.wait_for_text("Reading…")
        model.block = "write"
        await driver.press_keys("escape")
        await driver.wait_for_text("Stopped.")
        await driver.submit_text(GENERAL_QUESTION)
        await driver.wait_for_text("Light bends.", "Writing…")
        await driver.press_keys("escape")
        await driver.wait_for_text("Light bends. It does so Stopped.", absent=["Writing…", "rain."])


async def test_input_and_scrolling_stay_responsive_during_long_reply(bank, model, tmp_path, monkeypatch):
    line_template = '{{"conversation": "long", "role": "{}", "text": "{}"}}\n'
    (chat_path := tmp_path / "chat.jsonl").write_text(
        "".join(line_template.format(role, f"{role} {i}") for i in range(250) for role in ("user", "assistant"))
    )
    bank.ingest(chat_path)
    monkeypatch.setattr("edge_arm.nlu.cross_encoder.CrossEncoder.score_claim", lambda *_: -9)
    model.context, model.block, model.block_after = 8192, "write", 2010
    model.replies.append(
        "".join(f"**Part {i}** Rain bends light{', and so on' * 10}.\n\n" for i in range(39)) + "The end."
    )
    async with launch_app() as driver:
        await driver.press_keys("f3")
        await driver.wait_for_text("500 user 0")
        await driver.press_keys("enter")
        await driver.wait_for_text("assistant 249")
        await driver.submit_text(GENERAL_QUESTION)
        await driver.wait_for_text("Part 37", "Writing…", absent=["**"])
        await driver.press_keys("o", "k", "pageup", "pageup")
        await driver.wait_for_text(absent=["Part 37"])
        scrolled_lines = driver.screen_lines[1:10]
        model.resume_event.set()
        await driver.wait_for_workers()
        assert [screen_line[:78] for screen_line in driver.screen_lines[1:10]] == [
            screen_line[:78] for screen_line in scrolled_lines
        ]
        assert driver.app.chat_screen.query_one(Composer).text == "ok"
        assert len(driver.app.chat_screen.query(TurnView)) < 30
        await driver.press_keys("pagedown", "pagedown", "pagedown")
        await driver.wait_for_text("The end.")


async def test_markdown_renders_completely_for_any_chunk_size():
    source = "Steps:\n\n1. **One**\n\n   more\n\n2. Two\n\n```\na\n\n# b\n```\nTitle\n---\nThe `end` 42."
    async with launch_app(size=(80, 44)) as driver:
        for chunk_size in (3, len(source)):
            await driver.app.chat_screen.query_one("#log").mount(turn := TurnView("Go."))
            for start in range(0, len(source), chunk_size):
                await turn.reply.append_text(source[start : start + chunk_size], markdown=True)
            await turn.reply.finish_reply()
            await driver.wait_for_text("Steps: 1. One more 2. Two a # b Title The end 42.")
            await turn.remove()


async def test_large_paste_is_stored_as_passages_and_next_turn_succeeds(bank):
    async with launch_app() as driver:
        await driver.send_message("\r".join(f"Chapter {i}. {'A hedgehog crossed the road. ' * 100}" for i in range(20)))
        await driver.wait_for_text("more words", "I kept that as a document")
        await driver.send_message("hello")
        await driver.wait_for_text("hello Very well.")
    assert get_memory_texts(bank, kind="passage")


async def test_markup_escape_sequences_and_control_tokens_render_literally(bank, model):
    bank.remember("My motto is [red]onward[/bold] \x1b]0;title\x07.")
    model.replies.append("Sure [/nothing] \x1b[2J done")
    async with launch_app(size=(140, 40)) as driver:
        await driver.send_message("Explain what [bold]this[/] \x1b[31m<|im_end|> means in a terminal.")
        await driver.wait_for_text("[bold]this[/] �[31m<|im_end|>", "Sure [/nothing] �[2J")
        for key, expected_text in (("f3", "Enter resumes"), ("f2", "Why")):
            await driver.press_keys("escape", key)
            await driver.wait_for_text(
                expected_text, "[bold]this" if key == "f3" else "[red]onward", absent=["\x1b", "\x07"]
            )
    assert "<|im_end|> means" in model.prompts[-1]


async def test_composer_sends_multiline_message_and_ignores_blank_input(bank):
    async with launch_app() as driver:
        await driver.press_keys("space", "enter", "a", "ctrl+j")
        await driver.send_message("b\r\nc")
    assert [message.text for message in bank.transcript(bank.conversations()[0].id) if message.role == "user"] == [
        "a\nb\nc"
    ]


@pytest.mark.parametrize("stage", ["load", "write"])
async def test_capture_and_recall_succeed_when_chat_model_fails(model, stage):
    model.broken, model.block_after = stage, 0
    async with launch_app() as driver:
        await driver.send_message("Remember that Mum's flat is 4B")
        await driver.wait_for_text("saved as a fact: Mum's flat is 4B")
        await driver.send_message(GENERAL_QUESTION)
        await driver.wait_for_text("model is broken")
        await driver.send_message("Which flat is Mum's?")
        await driver.wait_for_text("“Remember that Mum's flat is 4B”")


async def test_undo_reverts_supersession_and_then_insertion(bank):
    bank.observe("My flat number is 4B.")
    async with launch_app() as driver:
        await driver.press_keys("f7")
        await driver.wait_for_text("nothing to undo")
        await driver.send_message("Actually my flat number is 4C now.")
        await driver.wait_for_text("replaced “My flat number is")
        await driver.press_keys("f7")
        await driver.wait_for_text("both are current")
        assert len(get_memory_texts(bank, kind="fact", status="active")) == 2
        await driver.press_keys("f7")
        await driver.wait_for_text("Undone.")
    assert get_memory_texts(bank, kind="fact", status="active") == ["My flat number is 4B."]


async def test_undo_of_duplicate_keeps_original_memory(bank):
    bank.remember("I'm vegetarian.")
    async with launch_app() as driver:
        await driver.send_message("I'm vegetarian.")
        await driver.wait_for_text("said 2 times")
        await driver.press_keys("f7")
        await driver.wait_for_text("so it stays")
    assert get_memory_texts(bank, status="active") == ["I'm vegetarian."]


@pytest.mark.parametrize(("key", "helpful"), [("f5", True), ("f6", False)])
async def test_rating_key_records_feedback_for_recalled_memory(bank, key, helpful):
    (memory,) = bank.remember(KEY_FACT)
    async with launch_app() as driver:
        await driver.press_keys(key)
        await driver.wait_for_text("Nothing was learned")
        await driver.send_message(KEY_QUESTION)
        await driver.press_keys(key)
        await driver.wait_for_text("Learned: that")
    assert {(lesson.memory, lesson.helpful) for lesson in bank.lessons() if lesson.trusted} == {(memory.id, helpful)}


@pytest.mark.parametrize("has_clipboard", [True, False])
async def test_copy_uses_last_reply_source_and_reports_clipboard_availability(model, monkeypatch, has_clipboard):
    copied_texts = []
    monkeypatch.delenv("SSH_CONNECTION", raising=False)
    monkeypatch.setattr(pyperclip, "copy", copied_texts.append if has_clipboard else pyperclip.init_no_clipboard()[0])
    model.replies.append("Use `ls` for **that**.")
    async with launch_app() as driver:
        await driver.press_keys("f8")
        await driver.wait_for_text("no reply to copy")
        await driver.send_message(GENERAL_QUESTION)
        await driver.wait_for_text("Use ls for that.")
        await driver.press_keys("f8")
        await driver.wait_for_text("Copied." if has_clipboard else "may not support")
        assert (
            driver.app.clipboard == "Use `ls` for **that**." and copied_texts == [driver.app.clipboard] * has_clipboard
        )


async def test_chat_detects_writes_from_another_process():
    async with launch_app(size=(140, 40)) as driver:
        await driver.wait_for_text("Nothing more is on")
        subprocess.run(
            [sys.executable, "-m", "edge_arm_tui", "remember", f"{KEY_FACT} Add tea to the shopping list."], check=True
        )
        await driver.wait_for_text("☐ tea")
        await driver.send_message(KEY_QUESTION)
        await driver.wait_for_text("F5 helpful")


async def test_quit_saves_only_non_private_pending_messages(bank, model):
    model.block = "load"
    async with launch_app() as driver:
        for text in (GENERAL_QUESTION, KEY_FACT, "/private", "My PIN is 7731."):
            await driver.submit_text(text)
        await driver.wait_for_text("Waiting…")
        await driver.press_keys("ctrl+q")
        model.resume_event.set()
    assert get_memory_texts(bank, kind="fact") == [KEY_FACT]


async def test_app_exits_with_store_error_when_open_fails(tmp_path):
    (tmp_path / "file").touch()
    async with launch_app(lambda _: MemoryBank.open(tmp_path / "file" / "store")) as driver:
        assert isinstance(driver.app.return_value, StoreError)
