"""Tests of tab navigation, the day summary, and the Today, People and Memory screens.

The test clock starts on Monday 3 March 2025.
"""

import pytest

from edge_arm import MemoryBank
from edge_arm_tui.chat.composer import Composer
from tests.tui.driver import launch_app

PIN_FACT = "My card PIN is 7731."


@pytest.fixture
def app_factory(clock):
    return lambda **options: launch_app(lambda progress: MemoryBank.open(clock=clock, progress=progress), **options)


def get_list_items(bank):
    return {name: [entry.text for entry in entries] for name, entries in bank.organizer.lists().items()}


def get_active_texts(bank, **filters):
    return [memory.text for memory in bank.browse(status="active", order="oldest", **filters)]


async def test_tabs_switch_by_key_mouse_and_slash_command(app_factory):
    async with app_factory() as driver:
        for tab in ("Today", "People", "Memory", "Chat"):
            await driver.press_keys("ctrl+g")
            await driver.wait_for_tab(tab)
        await driver.pilot.click(offset=(driver.screen_lines[0].index("People"), 0))
        await driver.wait_for_tab("People")
        await driver.press_keys("escape")
        await driver.submit_text("/today")
        await driver.wait_for_tab("Today")
        await driver.press_keys("f2", "down")
        for expected_text in ("Nothing has been replaced", "Budget by kind", "Nothing is remembered yet"):
            await driver.press_keys("v")
            await driver.wait_for_text(expected_text)
            await driver.wait_for_workers()


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
async def test_day_summary_updates_at_midnight(app_factory, bank, clock, size):
    bank.entry_editor.add_event("Dentist today at 3pm")
    bank.entry_editor.add_event("Pottery tomorrow at 6pm")
    bank.entry_editor.add_items("tea, jam", "shopping")
    async with app_factory(size=size) as driver:
        await driver.wait_for_text("15:00 Dentist", "☐ jam" if size[0] > 80 else "shopping 2", absent=["18:00 Pottery"])
        clock.advance(hours=15)
        await driver.wait_for_text("18:00 Pottery", absent=["Dentist"])


async def test_today_screen_adds_completes_and_undoes_list_items(app_factory, bank):
    async with app_factory() as driver:
        await driver.press_keys("ctrl+g")
        await driver.wait_for_text("None yet. a adds")
        await driver.press_keys("right", "a")
        await driver.wait_for_text("An item: shopping")
        await driver.press_keys("3")
        await driver.submit_text("garden")
        await driver.wait_for_text("Add to garden")
        await driver.submit_text("twine, [b]bulbs")
        await driver.wait_for_text("Garden", "☐ twine", "☐ [b]bulbs")
        await driver.press_keys("space")
        await driver.wait_for_text("☑ twine")
        assert get_list_items(bank) == {"garden": ["[b]bulbs"]}
        await driver.press_keys("u")
        await driver.wait_for_text("☐ twine")
        await driver.press_keys("u")
        await driver.wait_for_text("None yet")
    assert get_list_items(bank) == {}


async def test_today_screen_adds_and_moves_event_and_rejects_invalid_date(app_factory, bank):
    async with app_factory() as driver:
        await driver.press_keys("ctrl+g")
        await driver.wait_for_tab("Today")
        await driver.press_keys("a")
        await driver.wait_for_text("An event")
        await driver.press_keys("enter")
        await driver.submit_text("haircut on thursday at 10am")
        await driver.wait_for_text("Thursday 6 March", "10:00 haircut")
        for time_text, expected_text in (("30 February", "is no date or time"), ("friday 4pm", "16:00 haircut")):
            await driver.press_keys("m")
            await driver.wait_for_text("To which day")
            await driver.submit_text(time_text)
            await driver.wait_for_text(expected_text)
        assert f"{bank.organizer.agenda()[0].start:%a %H:%M}" == "Fri 16:00"
        await driver.press_keys("u")
        await driver.wait_for_text("10:00 haircut")


async def test_today_screen_snoozes_and_completes_due_reminder(app_factory, bank, clock):
    bank.entry_editor.add_event("water the ferns at 10am", as_reminder=True)
    clock.advance(hours=2)
    async with app_factory() as driver:
        await driver.press_keys("ctrl+g")
        await driver.wait_for_text("Due", "☐ water the ferns")
        for key, expected_due_count in (("z", 0), ("u", 1), ("space", 0)):
            await driver.press_keys(key)
            await driver.wait_for_workers()
            assert len(bank.organizer.due()) == expected_due_count
        await driver.wait_for_text("☑ water the ferns")


async def test_person_card_shows_names_facts_dates_history_and_sources(app_factory, bank, clock, cli_runner, tmp_path):
    for message in ("My sister Marta lives in Galway.", "My boss Colm plays golf.", "Marta has moved to Cork."):
        bank.observe(message)
        clock.advance(days=1)
    (contacts_path := tmp_path / "book.vcf").write_text(
        "BEGIN:VCARD\nVERSION:4.0\nFN:Marta Quill\nBDAY:--0409\nEND:VCARD\n"
    )
    bank.ingest(contacts_path)
    async with app_factory(size=(140, 40)) as driver:
        await driver.submit_text("/people")
        await driver.wait_for_text("2 known")
        await driver.press_keys("slash", "s", "i", "s", "enter")
        await driver.wait_for_text(
            "Marta, my sister", "moved to Cork", "Wednesday 9 April", "Before", "Galway", "book.vcf", absent=["golf"]
        )
        await driver.press_keys("right", "c")
        await driver.wait_for_text("This becomes history")
        await driver.press_keys("ctrl+u")
        await driver.submit_text("Marta lives in Sligo.")
        await driver.wait_for_text("Marta lives in Sligo.", absent=["This becomes"])
        cli_runner("export", "--person", "my sister", "marta.md")
        exported_markdown = (tmp_path / "marta.md").read_text()
        assert (
            exported_markdown.startswith("# Marta Quill")
            and "Sligo" in exported_markdown
            and "Cork" not in exported_markdown
            and "golf" not in exported_markdown
        )
        await driver.press_keys("left", "x")
        await driver.wait_for_text("Erase for good?")
        await driver.press_keys("right", "enter")
        await driver.wait_for_text("Verified")
    assert [memory.text for memory in bank.browse()] == ["My boss Colm plays golf."]
    assert "nobody called" in cli_runner.error("export", "--person", "Marta")


async def test_browser_supports_semantic_search_and_period_filter(app_factory, bank, clock):
    bank.remember("I take 10 mg of ramipril every morning.")
    clock.advance(days=20)
    bank.remember("My cat is called Miso.")
    async with app_factory() as driver:
        await driver.press_keys("f2")
        await driver.paste_text("medication")
        await driver.wait_for_text("1 found", "ramipril")
        await driver.press_keys("ctrl+u", "down", "w", "w")
        await driver.wait_for_text("w last 7 days", "1 found", "Miso", absent=["ramipril"])


async def test_replaced_screen_lists_and_undoes_supersession(app_factory, bank):
    bank.supersede(bank.remember("I live in Leeds.")[0].id, "I live in York.")
    async with app_factory() as driver:
        await driver.submit_text("/replaced")
        await driver.wait_for_text("I live in Leeds. → I live in York.")
        await driver.press_keys("u")
        await driver.wait_for_text("Nothing has been replaced")
    assert len(get_active_texts(bank)) == 2


async def test_secrets_and_hidden_memories_are_masked_until_revealed(app_factory, bank):
    bank.remember("Ana's number is 07700 900123.")
    bank.observe(PIN_FACT, conversation="one")
    bank.entry_editor.add_event("Counsellor today at 4pm")
    async with app_factory() as driver:
        await driver.press_keys("f2")
        await driver.wait_for_text("PIN is ••••", "07700 900123", absent=["7731"])
        await driver.press_keys("down", "h")
        await driver.wait_for_text("(hidden)", absent=["Counsellor"])
        for keys in (["escape"], ["f3"], ["escape", "ctrl+g"]):
            await driver.press_keys(*keys)
            await driver.wait_for_text("••••", absent=["Counsellor", "7731"])
        await driver.press_keys("ctrl+r")
        await driver.wait_for_text("Counsellor")
        await driver.press_keys("escape")
        await driver.wait_for_text("(hidden)", absent=["Counsellor"])
        await driver.send_message("what is my card PIN?")
        await driver.wait_for_text("7731")


async def test_evidence_key_opens_source_memory_and_list_reply_renders_as_table(app_factory, bank):
    bank.remember("My cat is called Miso. My van is blue.")
    async with app_factory() as driver:
        await driver.send_message("What is my cat called?")
        await driver.wait_for_text("from 3 Mar 2025")
        await driver.press_keys("ctrl+l")
        await driver.wait_for_text("1 found", "Why it is kept", absent=["van"])
        await driver.press_keys("escape")
        for message in ("add tea and jam to the shopping list", "got the tea", "what's on the shopping list?"):
            await driver.send_message(message)
        await driver.wait_for_text("ticked off tea", "Shopping ☐ jam")


async def test_composer_history_navigation_preserves_draft(app_factory):
    async with app_factory() as driver:
        await driver.send_message("hello")
        await driver.send_message("thanks")
        await driver.paste_text("draft")
        for key, text in (("up", "thanks"), ("up", "hello"), ("up", "hello"), ("down", "thanks"), ("down", "draft")):
            await driver.press_keys(key)
            assert driver.app.chat_screen.query_one(Composer).text == text


async def test_speaker_switches_by_slash_command_and_menu(app_factory, bank):
    async with app_factory() as driver:
        await driver.send_message("/who Sam")
        await driver.wait_for_text("Sam is typing")
        await driver.send_message("I'm allergic to kiwi.")
        await driver.press_keys("ctrl+y")
        await driver.wait_for_text("2 Sam")
        await driver.press_keys("1")
        await driver.wait_for_text(absent=["Sam is typing"])
    assert get_active_texts(bank, speaker="Sam") == ["I'm allergic to kiwi."]


@pytest.mark.parametrize(
    ("message", "choice", "expected_facts", "expected_lists"),
    [
        ("I moved to Porto.", "Keep both", ["I live in Leeds.", "I moved to Porto."], {}),
        ("I moved to Porto.", "This is not a fact", ["I live in Leeds."], {}),
        ("I own a canoe.", "This replaces “I live in Leeds.”", ["I own a canoe."], {}),
        ("I love quinces.", "This is a list item: shopping", ["I live in Leeds.", "I love quinces."], {"shopping"}),
    ],
)
async def test_reinterpret_menu_applies_selected_option(
    app_factory, bank, message, choice, expected_facts, expected_lists
):
    bank.observe("I live in Leeds.")
    async with app_factory() as driver:
        await driver.send_message(message)
        await driver.press_keys("ctrl+f")
        await driver.wait_for_text(choice)
        await driver.press_keys(driver.screen_text[driver.screen_text.index(choice) - 2])
        await driver.wait_for_workers()
    assert (get_active_texts(bank, kind="fact"), set(get_list_items(bank))) == (expected_facts, set(expected_lists))


async def test_sync_reimports_modified_file_immediately(app_factory, bank, tmp_path):
    (note_path := tmp_path / "boiler.md").write_text("The boiler is in the loft.")
    bank.ingest(note_path)
    note_path.write_text("The boiler is in the cellar now.")
    async with app_factory() as driver:
        await driver.send_message("/sync")
        await driver.wait_for_text("Imported 1 file")
    assert get_active_texts(bank) == ["The boiler is in the cellar now."]


async def test_idle_app_does_not_write_to_store_during_sync_or_navigation(app_factory, bank, home_directory, tmp_path):
    def get_modification_times():
        return {
            path: path.stat().st_mtime_ns
            for path in home_directory.rglob("*")
            if path.is_file() and path.stat().st_size
        }

    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/boiler.md").write_text("The boiler is in the loft.")
    bank.ingest(tmp_path / "notes")
    async with app_factory() as driver:
        await driver.wait_for_workers()
        initial_times = get_modification_times()
        await driver.send_message("/sync")
        await driver.press_keys("ctrl+g", "ctrl+g", "ctrl+g")
        await driver.wait_for_tab("Memory")
        assert get_modification_times() == initial_times


async def test_chat_responds_during_model_download(app_factory, monkeypatch, model):
    def fake_download(progress):
        progress("Downloading scripted", 1, 4)
        model.resume_event.wait(30)
        return "scripted"

    monkeypatch.setattr("edge_arm.models.select_chat_model", fake_download)
    async with app_factory() as driver:
        await driver.wait_for_text("Downloading scripted 25%", "Ctrl+O imports")
        await driver.submit_text("Tell me a joke.")
        await driver.wait_for_text("still downloading")
        model.resume_event.set()
