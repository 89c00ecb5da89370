from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm import MemoryBank
from edge_arm_tui import charts
from edge_arm_tui.demo import create_demo_opener
from tests.tui.driver import launch_app

OLD_FACT, NEW_FACT = "The bike lock code is 5802.", "The bike lock code is 5820."


async def test_empty_overview_shows_hints():
    async with launch_app() as driver:
        await driver.press_keys("f4")
        await driver.wait_for_text("None yet. Press Esc", "you decide here", "you can pin it")
        await driver.press_keys("enter", "f2")
        await driver.wait_for_tab("Memory")
        await driver.press_keys("f2")
        await driver.wait_for_tab("Chat")


@pytest.mark.parametrize(
    ("keys", "expected_active_texts"), [(["enter"], [NEW_FACT, OLD_FACT]), (["right", "enter"], [NEW_FACT])]
)
async def test_conflict_resolution_keeps_both_or_newer_memory(bank, keys, expected_active_texts):
    bank.remember(OLD_FACT)
    bank.remember(NEW_FACT)
    async with launch_app() as driver:
        await driver.press_keys("f4", "ctrl+r")
        await driver.wait_for_text(f"{NEW_FACT} ≠ {OLD_FACT}")
        await driver.press_keys("enter")
        await driver.wait_for_text("Settle a conflict")
        await driver.press_keys(*keys)
        await driver.wait_for_text("you decide here", absent=["≠"])
    assert [memory.text for memory in bank.browse(status="active")] == expected_active_texts


async def test_decaying_memory_opens_in_browser_for_pinning(bank, clock):
    bank.remember("My cat is called Miso.")
    clock.advance(days=8)
    bank.remember("The dentist is in 12 days.")
    async with launch_app(lambda _: MemoryBank.open(clock=clock)) as driver:
        await driver.press_keys("f4")
        await driver.wait_for_text("Miso", "2 memories")
        await driver.press_keys("enter")
        await driver.wait_for_text("1 found")
        await driver.press_keys("p")
        await driver.wait_for_text("pinned My cat")


async def test_demo_shows_decay_and_consolidation_and_deletes_its_store(home_directory):
    with create_demo_opener() as opener:
        async with launch_app(opener, size=(140, 40), demo=True) as driver:
            await driver.wait_for_text("Lunch with Tomas", "Marta Quill's birthday", "☐ oat milk")
            await driver.press_keys("f2", "down", "o", "o")
            await driver.wait_for_text(
                "lasting The wifi password is ••••", "pinned My blood group", "instruction Always"
            )
            await driver.press_keys("f4")
            await driver.wait_for_text("≠", absent=["you can pin it"])
            path = driver.app.session.bank.path
    assert not path.exists() and not (home_directory / "store").exists()


@given(st.lists(st.integers(0, 10**6), min_size=1, max_size=200), st.integers(24, 80), st.integers(2, 12))
def test_column_chart_fits_width_and_height(values, width, height):
    lines = charts.render_column_chart(values, width, height, ("first", "last"))
    assert len(lines) == height and max(map(len, lines)) <= width


def test_growth_chart_carries_total_through_empty_months():
    assert charts.render_growth_chart({"2024-11": 4, "2025-02": 4}, 10, 2)[0] == "8│▄ ▄ ▄ █ "


def test_strength_curve_marks_accesses_and_forecast():
    days = [datetime(2025, 1, 1) + timedelta(30 * i) for i in range(4)]
    lines = charts.render_strength_curve(list(zip(days, (0.5, 1, 0.25, 0), strict=True)), days[1:2], 12, height=1)
    assert lines[:2] == ["1│▄▄▄███▂▂▂▁", " └───▲──┬┄┄┄"]
