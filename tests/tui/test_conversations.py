from tests.tui.driver import launch_app


async def test_conversation_is_searchable_and_resumes_with_its_history(model):
    async with launch_app() as driver:
        await driver.press_keys("f3")
        await driver.wait_for_text("None yet. Press Esc")
        await driver.press_keys("enter", "escape")
        await driver.send_message("Explain how tides work.")
        await driver.press_keys("ctrl+n")
        await driver.wait_for_text("Type as you would", absent=["tides"])
        await driver.send_message("Explain how rainbows form.")
        assert "tides" not in model.prompts[-1]
        await driver.press_keys("f3")
        await driver.wait_for_text("2 Explain how rainbows", "2 Explain how tides")
        await driver.paste_text("TIDES")
        await driver.wait_for_text("2 Explain how tides", absent=["2 Explain how rainbows"])
        await driver.press_keys("enter")
        await driver.wait_for_text("tides work. Very well.", absent=["rainbows"])
        await driver.send_message("Explain it in simpler words.")
        assert "tides" in model.prompts[-1]


async def test_delete_purges_only_selected_conversation(bank):
    bank.observe("My cat is called Miso.", conversation="cat")
    bank.observe("I am allergic to penicillin.", conversation="health")
    async with launch_app() as driver:
        await driver.press_keys("f3")
        await driver.wait_for_text("Miso")
        await driver.press_keys("down", "ctrl+d")
        await driver.wait_for_text("Erase for good?", "Miso", absent=["penicillin"])
        await driver.press_keys("right", "enter")
        await driver.wait_for_text("Verified")
    assert [record.id for record in bank.conversations()] == ["health"]
    assert [record.text for record in bank.browse()] == ["I am allergic to penicillin."]


async def test_private_mode_disables_storage_until_new_conversation(bank):
    async with launch_app() as driver:
        await driver.submit_text("/private")
        await driver.send_message("My PIN is 7731.")
        await driver.wait_for_text("Private", "7731", absent=["saved", "Stopped"])
        await driver.submit_text("/remember My PIN is 7731.")
        await driver.wait_for_text("stores nothing")
        assert not list(bank.browse()) and not bank.conversations()
        await driver.press_keys("ctrl+n")
        await driver.send_message("My cat is called Miso.")
        await driver.wait_for_text("saved as a fact", absent=["Private", "7731"])


async def test_earlier_command_loads_older_messages(bank, tmp_path):
    (chat_path := tmp_path / "chat.jsonl").write_text(
        "".join(f'{{"conversation": "long", "text": "Line {i}."}}\n' for i in range(45))
    )
    bank.ingest(chat_path)
    async with launch_app() as driver:
        await driver.press_keys("f3")
        await driver.wait_for_text("45 Line 0.")
        await driver.press_keys("enter")
        await driver.wait_for_text("Line 44.", absent=["Line 0."])
        await driver.send_message("/earlier")
        await driver.wait_for_text("Line 0.")
