"""Test driver that sends key events to the app and inspects the rendered screen."""

import asyncio
import re
from contextlib import asynccontextmanager

from textual import events

from edge_arm_tui.app import EdgeArmApp

_TIMEOUT_SECONDS = 90
_BORDER_PATTERN = re.compile("[│█▊▎▌]")


class AppDriver:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def screen_lines(self):
        return [strip.text for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen_text(self):
        """The screen's text joined into one line, so that phrases match across line wraps."""
        return " ".join(_BORDER_PATTERN.sub(" ", " ".join(self.screen_lines)).split())

    @property
    def current_tab(self):
        return str(self.app.screen.query(".tab.-current").first().content)

    async def wait_for_tab(self, tab):
        await self.wait_until(
            lambda: self.app.screen.query(".tab.-current") and self.current_tab == tab, f"the tab {tab}"
        )
        await self.wait_for_workers()

    async def wait_until(self, predicate, description="the condition"):
        for _ in range(_TIMEOUT_SECONDS * 20):
            if predicate():
                return
            await asyncio.sleep(0.05)
        raise AssertionError(f"Timed out waiting for {description}:\n" + "\n".join(self.screen_lines))

    async def wait_for_text(self, *phrases, absent=()):
        def is_screen_matching():
            screen_text = self.screen_text
            return all(phrase in screen_text for phrase in phrases) and not any(
                phrase in screen_text for phrase in absent
            )

        await self.wait_until(is_screen_matching, f"{phrases} without {absent}")

    async def press_keys(self, *keys):
        for key in keys:
            await self.pilot.press(key)

    async def paste_text(self, text):
        self.app.post_message(events.Paste(text))
        await self.pilot.pause()

    async def submit_text(self, text):
        await self.paste_text(text)
        await self.press_keys("enter")

    async def send_message(self, text):
        """Submit `text` and wait until the reply is complete."""
        await self.submit_text(text)
        await self.wait_for_workers()

    async def wait_for_workers(self):
        await self.pilot.pause()
        await self.wait_until(lambda: all(worker.is_finished for worker in self.app.workers), "all workers to finish")
        await self.pilot.pause()


@asynccontextmanager
async def launch_app(opener=None, size=(80, 24), **options):
    app = EdgeArmApp(opener, **options)
    app.animation_level = "none"
    try:
        async with app.run_test(size=size, notifications=True) as pilot:
            driver = AppDriver(pilot)
            await driver.wait_until(lambda: app.bank_opened.is_set() or app.return_value, "the bank to open")
            yield driver
    finally:
        app.session.close()
