"""Run a turn in a worker thread and pass its events to the UI in batches."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edge_arm.assistant import Assistant, Event

_FRAME_INTERVAL_SECONDS = 0.25
"""Interval between redraws of a reply. Redrawing per token would take a CPU core from the chat model."""


async def stream_turn_events(
    assistant: Assistant, message: str, is_stopped: Callable[[], bool]
) -> AsyncIterator[Event]:
    from edge_arm.assistant import Text

    loop, events_ready = asyncio.get_running_loop(), asyncio.Event()
    events: deque[Event] = deque()

    def produce_events() -> None:
        previous_was_text = False
        for event in assistant.turn(message):
            if is_stopped():  # A turn ignores a stop requested before its thread started.
                assistant.stop()
            events.append(event)
            if not (previous_was_text and isinstance(event, Text)):
                loop.call_soon_threadsafe(events_ready.set)
            previous_was_text = isinstance(event, Text)

    producer = asyncio.ensure_future(asyncio.to_thread(produce_events))
    producer.add_done_callback(lambda _: events_ready.set())
    while events or not producer.done():
        timer = loop.call_later(_FRAME_INTERVAL_SECONDS, events_ready.set)
        await events_ready.wait()
        timer.cancel()
        events_ready.clear()
        batch: list[Event] = []
        while events:
            event = events.popleft()
            if batch and isinstance(event, Text) and isinstance(last_event := batch[-1], Text):
                batch[-1] = replace(last_event, text=last_event.text + event.text)
            else:
                batch.append(event)
        for event in batch:
            yield event
    await producer
