from edge_arm import MemoryBank
from tests.tui.driver import launch_app


async def test_overdue_reminder_fires_once_at_startup_and_supports_snooze_and_done(bank, clock, monkeypatch):
    def open_bank(progress):
        return MemoryBank.open(clock=clock, progress=progress)

    bell_times = []
    monkeypatch.setattr("textual.app.App.bell", lambda _: bell_times.append(clock.now))
    bank.observe("Remind me at 10am to feed the [b]cat.")
    clock.advance(hours=5)
    async with launch_app(open_bank) as driver:
        await driver.wait_for_text("Reminder: feed the [b]cat", "Ctrl+T done")
        await driver.press_keys("ctrl+s")
        await driver.wait_for_text(absent=["Reminder: feed"])
        clock.advance(minutes=11)
        await driver.wait_for_text("Reminder: feed")
    async with launch_app(open_bank) as driver:
        await driver.wait_for_text("Reminder: feed")
        await driver.send_message("remind me in 5 minutes to stir the jam")
        clock.advance(minutes=6)
        await driver.wait_for_text("Reminder: stir the jam", "and 1 more")
        await driver.press_keys("ctrl+t")
        await driver.wait_for_text(absent=["Reminder: stir"])
    assert len(bell_times) == 3 and len(bank.organizer.due()) == 1


async def test_top_bar_shows_current_speaker():
    async with launch_app() as driver:
        await driver.send_message("This is Sam typing")
        await driver.wait_for_text("Sam is typing")
