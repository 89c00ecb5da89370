import json

from textual import events

from edge_arm_tui.browser.memory_list import MemoryList
from tests.tui.driver import launch_app

CAT_FACT, KEY_FACT, BLOOD_GROUP_FACT = (
    "My cat is called Miso.",
    "The spare key is under the mat.",
    "My blood group is O negative.",
)


def get_memory_texts(bank, **filters):
    return [memory.text for memory in bank.browse(**filters)]


def get_row_texts(driver):
    return [memory.text for memory in driver.app.screen.query_one(MemoryList).memories]


async def wait_for_rows(driver, *expected):
    await driver.wait_until(lambda: get_row_texts(driver) == list(expected), expected)


async def open_browser(driver):
    await driver.press_keys("f2")
    await driver.wait_for_text("found")
    await driver.press_keys("down")


def store_sample_facts(bank):
    for text in (BLOOD_GROUP_FACT, KEY_FACT, CAT_FACT):
        bank.remember(text)


async def test_empty_browser_shows_hint_and_handles_action_keys():
    async with launch_app() as driver:
        await open_browser(driver)
        await driver.wait_for_text("Nothing is remembered yet. Press Esc")
        await driver.press_keys("p", "c", "r", "u", "x", "l", "i", "space", "enter", "down", "f", "k")
        await driver.wait_for_text("Nothing matches")
        await driver.press_keys("a")
        await driver.submit_text("Always use metric units.")
        await driver.wait_for_text("instruction Always use metric units.")


async def test_search_input_filters_list_without_triggering_bindings(bank):
    store_sample_facts(bank)
    async with launch_app() as driver:
        await driver.press_keys("f2")
        await driver.wait_for_text("3 found")
        await driver.press_keys("s", "p", "a", "r")
        await wait_for_rows(driver, KEY_FACT)
        await driver.press_keys("down", "slash", "ctrl+u", "z", "q")
        await driver.wait_for_text("Nothing matches", absent=[KEY_FACT])
        await driver.press_keys("enter", "up", "ctrl+u")
        await wait_for_rows(driver, CAT_FACT, KEY_FACT, BLOOD_GROUP_FACT)
    assert len(get_memory_texts(bank, status="active", pinned=False)) == 3


async def test_browser_sorts_and_filters_by_kind_status_and_source(bank, tmp_path):
    (note_path := tmp_path / "boiler.md").write_text(passage := "Bleed the radiators every autumn.")
    bank.remember(BLOOD_GROUP_FACT, pin=True)
    bank.remember(CAT_FACT)
    bank.ingest(note_path)
    async with launch_app() as driver:
        await open_browser(driver)
        for keys, expected in (
            ("o", [BLOOD_GROUP_FACT, CAT_FACT, passage]),
            ("k", [BLOOD_GROUP_FACT, CAT_FACT]),
            ("kk", [passage]),
            ("kf", [BLOOD_GROUP_FACT, CAT_FACT]),
            ("f", [passage]),
            ("fss", [BLOOD_GROUP_FACT]),
        ):
            await driver.press_keys(*keys)
            await wait_for_rows(driver, *expected)
        await driver.wait_for_text("s pinned", "o oldest")


async def test_pin_release_restore_and_instruct_apply_to_highlighted_row_or_selection(bank):
    store_sample_facts(bank)
    async with launch_app() as driver:
        await open_browser(driver)
        for keys, filters, expected in (
            (["p"], {"pinned": True}, [CAT_FACT]),
            (["p"], {"pinned": True}, []),
            (["i"], {"standing": True}, [CAT_FACT]),
            (["i"], {"standing": True}, []),
            (["space", "space", "r"], {"status": "released"}, [CAT_FACT, KEY_FACT]),
            (["up", "u"], {"status": "released"}, [CAT_FACT]),
        ):
            await driver.press_keys(*keys)
            await driver.wait_for_workers()
            assert get_memory_texts(bank, **filters) == expected
        await driver.wait_for_text(f"set aside {CAT_FACT}", absent=[f"set aside {KEY_FACT}"])


async def test_correction_keeps_superseded_text_in_history(bank):
    bank.remember("My flat is 4B")
    async with launch_app(size=(140, 40)) as driver:
        await open_browser(driver)
        await driver.press_keys("c")
        await driver.wait_for_text("This becomes history")
        await driver.press_keys("backspace", "C", "enter")
        await driver.wait_for_text("replaced My flat is 4B", "Replaced by My flat is 4C")
    assert get_memory_texts(bank, status="active") == ["My flat is 4C"]


async def test_purge_of_selection_shows_preview_and_receipt(bank):
    store_sample_facts(bank)
    async with launch_app() as driver:
        await open_browser(driver)
        await driver.press_keys("space", "space")
        await driver.wait_for_text("2 selected of 3")
        await driver.press_keys("x")
        await driver.wait_for_text(f"{CAT_FACT} (fact)", f"{KEY_FACT} (fact)", absent=[f"{BLOOD_GROUP_FACT} (fact)"])
        await driver.press_keys("right", "enter")
        await driver.wait_for_text("Erased 2 memories. Verified", absent=["Miso", "spare"])
        await driver.press_keys("escape")
        await driver.wait_for_text("1 found", BLOOD_GROUP_FACT)
    assert get_memory_texts(bank) == [BLOOD_GROUP_FACT]


async def test_purge_clears_search_input(bank):
    store_sample_facts(bank)
    async with launch_app() as driver:
        await driver.press_keys("f2")
        await driver.paste_text("Miso")
        await wait_for_rows(driver, CAT_FACT)
        await driver.press_keys("down", "x")
        await driver.wait_for_text("Erase for good?")
        await driver.press_keys("right", "enter")
        await driver.wait_for_text("Receipt")
        await driver.press_keys("escape")
        await driver.wait_for_text("2 found", absent=["Miso"])


async def test_detail_pane_shows_context_accesses_and_lessons_and_unlearn_removes_lessons(bank, clock):
    bank.observe("Anything to add?", role="assistant", conversation="one")
    (memory,) = bank.observe(KEY_FACT, conversation="one")
    clock.advance(days=90)
    bank.feedback("How do I get in?", helpful=[memory.id])
    bank.recall("Where is the spare key?")
    async with launch_app(size=(80, 30)) as driver:
        await open_browser(driver)
        await driver.wait_for_text("Why it is kept")
        await driver.press_keys("ctrl+r", "enter")
        await driver.wait_for_workers()
        await driver.press_keys("end")
        await driver.wait_for_text("─▲─", "┄ next 30 days")
        await driver.wait_for_text("assistant: Anything to add?", "answers “How do I get in?”")
        await driver.press_keys("l")
        await driver.wait_for_text("Undid the learning on 1 memory", absent=["How do I get in?"])
        await driver.press_keys("escape")
        await driver.wait_for_tab("Memory")
        await driver.wait_for_text(absent=["In context"])
        await driver.press_keys("escape")
        await driver.wait_for_tab("Chat")
    assert not bank.lessons()


async def test_list_loads_next_page_on_keyboard_or_mouse_scroll(bank, tmp_path):
    (import_path := tmp_path / "said.jsonl").write_text(
        "\n".join(json.dumps({"text": f"Crate {i} holds {i} skates."}) for i in range(250))
    )
    bank.ingest(import_path)
    async with launch_app() as driver:
        await open_browser(driver)
        await driver.wait_for_text("+ found")
        for _ in range(50):
            driver.app.post_message(events.MouseScrollDown(None, 10, 6, 0, 0, 0, False, False, False))
        await driver.wait_until(lambda: len(get_row_texts(driver)) >= 200)
        await driver.press_keys("end")
        await driver.wait_for_text("250 found")
        await driver.press_keys("end", "down", "p")
        await driver.wait_for_text("pinned Crate 0 holds", "250 found")
