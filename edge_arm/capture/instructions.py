"""Limits on the count and length of standing instructions, which are included in every prompt."""

from collections.abc import Collection

from edge_arm.retrieval.index.index import Index
from edge_arm.storage.batch import Batch
from edge_arm.storage.rows import MemoryRow

MAX_INSTRUCTIONS = 8
MAX_INSTRUCTION_CHARS = 200


def can_add_instruction(index: Index, batch: Batch, text: str, retiring_ids: Collection[int] = ()) -> bool:
    """Return whether `text` is within the limits after `batch` is committed and `retiring_ids` are retired."""
    pending_ids = (row.id for row in batch.get_rows(MemoryRow) if row.is_instruction and row.status == "active")
    return (
        len({*index.get_instruction_ids(), *pending_ids}.difference(retiring_ids)) < MAX_INSTRUCTIONS
        and len(text) <= MAX_INSTRUCTION_CHARS
    )


def format_instruction_refusal(instruction: str) -> str:
    if len(instruction) > MAX_INSTRUCTION_CHARS:
        return (
            f"A standing instruction can have {MAX_INSTRUCTION_CHARS} characters, "
            f"so this one was not taken. Shorten it."
        )
    return (
        f"There are {MAX_INSTRUCTIONS} standing instructions already, so this one was not taken. "
        "Take one off first, with i in Memory (F2) or with `edge-arm release`."
    )
