"""Tests that the TUI previews all purged content and never stores a slash command as a memory."""

import re

import pytest

from benchmarks.erasures.scan import find_files_with_value
from tests.importers.samples import to_jsonl, write_file
from tests.storage.file_inspection import list_memory_texts
from tests.tui.driver import launch_app

CAT_FACT = "My cat is called Miso."
JARGON_PATTERN = r"and [\d,]+ more|vectors|lessons"


async def collect_scrolled_text(driver):
    """Scroll to the bottom and return the concatenated text of every intermediate screen."""
    screens = [driver.screen_text]
    while len(screens) < 2 or screens[-1] != screens[-2]:
        await driver.press_keys("down", "down", "down", "down")
        await driver.pilot.pause()
        screens.append(driver.screen_text)
    return " ".join(screens)


async def test_purge_preview_is_complete_and_receipt_has_no_jargon(bank, home_directory, tmp_path):
    long_text = "Zoltan once walked " + "over one more hill then " * 9 + "down to the lighthouse."
    memories = [f"Zoltan keeps {n} goats in field {n + 100}." for n in range(2, 16)]
    questions = [f"Did Zoltan ever reach gate {n}?" for n in range(19)]
    bank.ingest(write_file(tmp_path / "chat.jsonl", to_jsonl(long_text, *memories, *questions)))
    bank.remember(CAT_FACT)
    async with launch_app() as driver:
        await driver.submit_text("/forget everything about Zoltan")
        await driver.wait_for_text("Erase for good?")
        preview = await collect_scrolled_text(driver)
        assert [text for text in (*memories, *questions, "lighthouse.") if text not in preview] == []
        await driver.press_keys("right", "enter")
        await driver.wait_for_text("Verified")
        assert not re.search(JARGON_PATTERN, preview + await collect_scrolled_text(driver))
    assert (list_memory_texts(bank), find_files_with_value(home_directory, "Zoltan")) == ([CAT_FACT], [])


async def test_purge_preview_shows_redactions_in_other_memories(bank, home_directory):
    bank.remember("My card number is 4111 1111 1111 1234.")
    bank.remember("Pay with 4111111111111234 next time.")
    async with launch_app() as driver:
        await driver.submit_text("/forget my card number")
        await driver.wait_for_text("Erase for good?")
        assert re.search(r"Pay with .{1,20} next time\.", await collect_scrolled_text(driver))
        await driver.press_keys("right", "enter")
        await driver.wait_for_text("Verified", absent=["4111"])
    assert find_files_with_value(home_directory, "4111 1111 1111 1234") == []


async def test_coincidental_match_is_previewed_and_reported_as_retained(bank):
    bank.remember("My PIN is 4821.")
    bank.remember(locker_fact := "Locker 4821 at the pool is mine.")
    async with launch_app() as driver:
        await driver.submit_text("/forget my PIN")
        await driver.wait_for_text("Erase for good?")
        assert locker_fact in await collect_scrolled_text(driver)
        await driver.press_keys("right", "enter")
        await driver.wait_for_text("Erased 1 memory")
        assert "stays" in await collect_scrolled_text(driver)
    assert list_memory_texts(bank) == [locker_fact]


@pytest.mark.parametrize("command", ["/Private", "/PRIVATE"])
async def test_private_command_is_case_insensitive(bank, home_directory, command):
    async with launch_app() as driver:
        await driver.send_message(CAT_FACT)
        await driver.send_message(command)
        await driver.send_message("I'm interviewing at Norvik.")
        await driver.wait_for_text("Norvik")
    assert (list_memory_texts(bank), find_files_with_value(home_directory, "Norvik")) == ([CAT_FACT], [])
    assert not bank.conversations("private")


async def test_uppercase_command_preserves_argument_case(bank):
    async with launch_app() as driver:
        await driver.send_message("/REMEMBER My wifi password is ZebraFish42.")
        assert list_memory_texts(bank) == ["My wifi password is ZebraFish42."]
        await driver.submit_text("/Forget ZebraFish42")
        await driver.wait_for_text("Erase for good?")


@pytest.mark.parametrize(
    "input_text",
    ["/Forgte Zebrafish42", "/forget: Zebrafish42", " /Privte\nMy password is Zebrafish42."],
)
async def test_misspelled_command_is_not_stored(bank, home_directory, model, input_text):
    async with launch_app() as driver:
        await driver.send_message(CAT_FACT)
        await driver.submit_text(input_text)
        await driver.pilot.pause()
        # The app may either reject the input or interpret it as the intended command.
        await driver.wait_until(
            lambda: "Erase for good?" in driver.screen_text or all(worker.is_finished for worker in driver.app.workers)
        )
    assert (list_memory_texts(bank), find_files_with_value(home_directory, "Zebrafish42")) == ([CAT_FACT], [])
    assert "Zebrafish42" not in model.cached_text
