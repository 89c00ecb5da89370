"""Yes/no classification of uncertain supersessions by the chat model, gated by a capability check."""

import hashlib
from contextlib import suppress
from threading import Event

from edge_arm.assistant.generation.session import ChatSession
from edge_arm_models.catalog import get_models_directory

CHECK_CASES = (
    ("I live in Bergen.", "We finally settled into the flat in Lyon.", True),
    ("My son Teo plays chess.", "My daughter Lia plays the cello.", False),
    ("I take 10 mg of ramipril.", "The doctor doubled my ramipril.", True),
    ("I work at a bakery.", "I had lunch near the law courts.", False),
    ("The meeting is on Monday.", "They pushed the meeting to Thursday.", True),
    ("I am allergic to wasps.", "I am allergic to kiwi fruit.", False),
    ("I am single.", "My fiancé proposed last night.", True),
    ("I speak Danish.", "I have started learning Greek.", False),
    ("I smoke ten a day.", "It has been a year since my last cigarette.", True),
    ("My bike lock code is 4410.", "My gym locker code is 2967.", False),
    ("I drive an old Volvo.", "I traded the Volvo for a Kia.", True),
    ("I live in Cork.", "I am in Rome for the weekend.", False),
)
MIN_PASSING_SCORE = 11
"""Random guessing reaches this score with probability 0.003."""


def predict_supersession(chat_session: ChatSession, old_text: str, new_text: str, stop_event: Event) -> bool:
    question = (
        f'Earlier someone said: "{old_text}"\nLater they said: "{new_text}"\n'
        "Does the later statement mean that the earlier one is no longer true? Answer Yes or No."
    )
    return chat_session.choose_option(question, ("No", "Yes"), stop_event) == 1


def get_score(chat_session: ChatSession, stop_event: Event) -> int:
    """Return the number of `CHECK_CASES` answered correctly, cached on disk per model file.

    An interrupted check returns 0 and is not cached.
    """
    if chat_session.capability_score is None:
        cache_path = (
            get_models_directory()
            / "exams"
            / hashlib.sha256(repr((chat_session.model.identity, CHECK_CASES)).encode()).hexdigest()[:16]
        )
        try:
            chat_session.capability_score = int(cache_path.read_text())
        except OSError, ValueError:
            correct_count = sum(
                predict_supersession(chat_session, old_text, new_text, stop_event) == expected
                for old_text, new_text, expected in CHECK_CASES
                if not stop_event.is_set()
            )
            if stop_event.is_set():
                return 0
            chat_session.capability_score = correct_count
            with suppress(OSError):
                cache_path.parent.mkdir(parents=True, exist_ok=True)
                cache_path.write_text(str(correct_count))
    return chat_session.capability_score
