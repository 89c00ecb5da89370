"""Convert lesson rows to public `Lesson` records."""

from collections.abc import Iterable
from datetime import datetime

from edge_arm.records import Lesson
from edge_arm.retrieval.feedback_scores import group_by_memory, select_key_lessons
from edge_arm.storage.rows import LessonRow, to_datetime
from edge_arm.storage.store import Store


def to_lessons(store: Store, now: datetime, rows: Iterable[LessonRow]) -> list[Lesson]:
    """Convert `rows` to `Lesson` records, oldest first."""
    rows = sorted(rows, key=lambda row: row.id)
    unexpired_by_memory = group_by_memory(
        row for row in store.get_lessons().values() if row.expires_at > now.timestamp()
    )
    key_lesson_ids = {
        lesson.id
        for memory_id in {row.memory for row in rows}
        for lesson in select_key_lessons(unexpired_by_memory[memory_id])
    }
    return [
        Lesson(
            row.id,
            row.memory,
            row.text,
            row.is_helpful,
            row.origin,
            row.is_trusted,
            to_datetime(row.at).astimezone(now.tzinfo),
            to_datetime(row.expires_at).astimezone(now.tzinfo),
            row.id in key_lesson_ids,
        )
        for row in rows
    ]
