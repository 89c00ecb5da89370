"""Demo store: six months of synthetic messages, replayed through the real engine on a simulated clock.

All dates are relative to the current date.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import edge_arm
from edge_arm.models import Progress
from edge_arm_tui.session import BankOpener

if TYPE_CHECKING:
    from edge_arm import MemoryBank

_HISTORY_DAYS = 180
_MESSAGES_BY_DAYS_AGO = {
    180: ["My name is Jo.", "I live in Leeds.", "I'm allergic to penicillin.", "Always use metric units."],
    176: ["I work at the city library.", "My daughter Ines plays the cello."],
    170: ["The spare key is under the green watering can."],
    161: ["The wifi password is larch-otter-42."],
    155: ["Had lentil soup for lunch today."],
    150: ["I drive a blue Skoda Fabia."],
    139: ["My sister Marta keeps bees.", "Marta lives in Galway."],
    120: ["I'm vegetarian."],
    111: ["Got soaked on the way home tonight."],
    104: ["Mum takes 5 mg of amlodipine every morning.", "Mum is allergic to shellfish."],
    90: ["We moved to York."],
    82: ["My blood group is O negative."],
    74: ["Our dog Pickle is afraid of thunder."],
    66: ["Slept badly, the wind kept me up."],
    47: ["I have choir every Tuesday at 7pm."],
    38: ["Marta has moved to Cork."],
    30: ["I sold the Skoda."],
    26: ["I have been seeing a counsellor since spring."],
    19: ["The bike lock code is 5802."],
    12: ["Spent £54.20 on groceries."],
    9: ["My favourite cafe is the one by the river."],
    6: ["Spent £31.75 on groceries.", "I lent Tomas £20."],
    3: ["I need to renew the parking permit.", "I need to book the boiler service."],
    2: ["Spent £48.10 on groceries.", "Add oat milk, coffee and lemons to the shopping list."],
    1: [
        "Dentist tomorrow at 3pm.",
        "Cello lesson tomorrow at 5:30pm.",
        "Remind me tomorrow at 8pm to put the bins out.",
    ],
}
_QUESTION_INTERVAL_DAYS = {"What's the wifi password?": 5, "Where is the spare key?": 16, "What am I allergic to?": 70}
_CONTACTS_TEMPLATE = """BEGIN:VCARD
VERSION:4.0
FN:Marta Quill
TEL;TYPE=cell:07700 900123
BDAY:1988{birthday:%m%d}
END:VCARD
BEGIN:VCARD
VERSION:4.0
FN:Tomas Brandt
EMAIL:tomas@example.org
NOTE:Has the ladder.
END:VCARD
"""


@contextmanager
def create_demo_opener(now: datetime | None = None) -> Iterator[BankOpener]:
    """Yield an opener that builds the demo bank in a temporary directory.

    If `now` is given, the clock is frozen at that time.
    """
    with tempfile.TemporaryDirectory(prefix="edge-arm-demo-") as directory:
        yield partial(_build_demo_bank, Path(directory), now)


def _build_demo_bank(directory: Path, now: datetime | None, progress: Progress) -> MemoryBank:
    days_ago = _HISTORY_DAYS

    def get_simulated_time() -> datetime:
        return (now or datetime.now().astimezone()) - timedelta(days_ago)

    bank = edge_arm.MemoryBank.open(
        directory / "store", budget="2MB", clock=get_simulated_time, progress=progress, upkeep=False
    )
    for days_ago in range(_HISTORY_DAYS, 0, -1):
        progress("Living six months", _HISTORY_DAYS - days_ago, _HISTORY_DAYS)
        for message in _MESSAGES_BY_DAYS_AGO.get(days_ago, ()):
            bank.observe(message, conversation=f"day-{days_ago}")
        for question, interval_days in _QUESTION_INTERVAL_DAYS.items():
            if days_ago % interval_days == 2:
                bank.recall(question, 1)
    days_ago = 0
    (directory / "contacts.vcf").write_text(_CONTACTS_TEMPLATE.format(birthday=get_simulated_time() + timedelta(4)))
    bank.ingest(directory / "contacts.vcf")
    bank.entry_editor.add_event(f"Lunch with Tomas on {get_simulated_time() + timedelta(2):%-d %B} at 1pm")
    bank.pin("my blood group")
    bank.hide(next(bank.browse("counsellor")).id)
    bank.remember("The bike lock code is 5820.")
    bank.feedback("How do guests get online?", helpful=[memory.id for memory in bank.browse("wifi")])
    bank.consolidate()
    progress("Living six months", _HISTORY_DAYS, _HISTORY_DAYS)
    return bank
