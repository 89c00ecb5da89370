import pytest

from tests.tui.driver import launch_app

SECRET_FACT, UNRELATED_FACT = "I'm interviewing at Norvik.", "My cat is called Miso."


def read_all_file_bytes(directory):
    return b"".join(path.read_bytes() for path in directory.rglob("*") if path.is_file())


@pytest.mark.parametrize("command", ["Forget that I'm interviewing at Norvik", "/forget Norvik"])
async def test_purge_removes_text_from_screen_clipboard_prompt_and_disk(home_directory, model, command):
    async with launch_app(size=(140, 40)) as driver:
        await driver.send_message(UNRELATED_FACT)
        await driver.send_message(SECRET_FACT)
        await driver.send_message("Where am I interviewing?")
        await driver.press_keys("f8")
        await driver.wait_for_workers()
        assert "Norvik" in driver.app.clipboard and b"Norvik" in read_all_file_bytes(home_directory)
        await driver.submit_text(command)
        await driver.wait_for_text("Erase for good?", f"{SECRET_FACT} (fact)", absent=["Miso. (fact)"])
        await driver.press_keys("right", "enter")
        await driver.wait_for_text("Erased 1 memory. Verified", "1 before 0 after", absent=["Norvik"])
        await driver.press_keys("enter")
        await driver.send_message("Where am I interviewing?")
        await driver.send_message("Explain how rainbows form.")
        await driver.wait_for_text("Miso", "haven't told me", absent=["Norvik"])
        assert "Norvik" not in driver.app.clipboard + model.cached_text + model.prompts[-1]
    assert b"Norvik" not in read_all_file_bytes(home_directory) and b"Miso" in read_all_file_bytes(home_directory)


async def test_purge_requires_explicit_confirmation(bank):
    bank.remember(SECRET_FACT)
    async with launch_app() as driver:
        for command, key in (
            ("Forget everything about Norvik", "escape"),
            ("Forget that I'm interviewing at Norvik", "enter"),
        ):
            await driver.submit_text(command)
            await driver.wait_for_text("Erase for good?")
            await driver.press_keys(key)
            await driver.wait_for_text("Nothing was erased.", absent=["Erase for good?"])
        await driver.submit_text("/forget the boiler's serial number")
        await driver.wait_for_text("found nothing like that")
    assert [memory.text for memory in bank.browse()] == [SECRET_FACT]


@pytest.mark.parametrize("keys", [(), ("f2",), ("f3",), ("f2", "down", "c")])
async def test_external_purge_clears_open_screens_and_dialogs(bank, model, keys):
    bank.remember(UNRELATED_FACT)
    async with launch_app() as driver:
        await driver.send_message(SECRET_FACT)
        for key in keys:
            await driver.press_keys(key)
            await driver.wait_for_text("Norvik")
        assert bank.purge("Norvik").verified
        await driver.wait_for_text(absent=["Norvik"])
        await driver.wait_for_workers()
        await driver.press_keys("escape")
        await driver.wait_for_tab("Chat")
        await driver.wait_for_text(absent=["Norvik"])
        assert "Norvik" not in model.cached_text


async def test_external_purge_stops_reply_containing_purged_text(bank, model):
    bank.remember(SECRET_FACT)
    model.replies.append("Good luck at Norvik! May it all go very well indeed.")
    model.block, model.block_after = "write", 8
    async with launch_app() as driver:
        await driver.submit_text("Write a poem about Norvik.")
        await driver.wait_for_text("Good luck at Norvik", "Writing…")
        bank.purge("Norvik")
        await driver.wait_for_text(absent=["Norvik", "Writing…"])
    assert not bank.conversations("Norvik")
