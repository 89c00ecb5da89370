"""Generate the screenshots in docs/images by running the app on the demo store at 08:30 today.

Usage: `python docs/screenshots.py`.
"""

import asyncio
import os
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from textual.events import Paste

from edge_arm import models
from edge_arm_tui.app import EdgeArmApp
from edge_arm_tui.demo import create_demo_opener

IMAGE_DIRECTORY = Path(__file__).parent / "images"
TERMINAL_SIZE = (120, 32)
MESSAGES = (
    "where's the spare key?",
    "got the lemons",
    "how much have I spent on groceries?",
    "marta has moved to dublin",
    "what's my passport number?",
)


async def wait_for_workers(pilot):
    await pilot.pause()
    while not all(worker.is_finished for worker in pilot.app.workers):
        await pilot.pause(0.2)
    await pilot.pause()


async def save_screenshot(pilot, name, *keys):
    for key in keys:
        await pilot.press(key)
        await wait_for_workers(pilot)
    # Some SVG viewers would otherwise collapse the leading spaces that align the charts.
    svg = pilot.app.export_screenshot(simplify=True).replace("<svg ", '<svg xml:space="preserve" ', 1)
    (IMAGE_DIRECTORY / f"{name}.svg").write_text(svg, "utf-8")


async def main():
    with create_demo_opener(datetime.now().astimezone().replace(hour=8, minute=30)) as opener:
        app = EdgeArmApp(opener)
        async with app.run_test(size=TERMINAL_SIZE) as pilot:
            await wait_for_workers(pilot)
            for message in MESSAGES:
                app.post_message(Paste(message))
                await pilot.pause()
                await pilot.press("enter")
                await wait_for_workers(pilot)
            await save_screenshot(pilot, "chat")
            await save_screenshot(pilot, "today", "ctrl+g", "right")
            await save_screenshot(pilot, "people", "ctrl+g", "down")
            await save_screenshot(pilot, "memory", "ctrl+g", "down", "o", "o", "down", "down")
        app.session.close()


if __name__ == "__main__":
    with TemporaryDirectory() as data_directory:
        os.environ["EDGE_ARM_HOME"] = data_directory
        models.use("none")
        asyncio.run(main())
