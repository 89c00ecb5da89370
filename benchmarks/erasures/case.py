"""Run one randomized purge and report leaked values and lost data."""

import tempfile
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from unittest.mock import patch

from benchmarks.erasures.exposure import list_exposures
from benchmarks.erasures.scan import find_files_with_value
from benchmarks.erasures.scenario import HIDDEN_TITLE, INSERTERS, RESIDUAL_INSERTERS, PurgeScenario
from benchmarks.erasures.values import CREDENTIAL_GENERATORS, VALUE_GENERATORS, generate_person_name, generate_pin
from edge_arm.retrieval.index import manager

_UNRELATED_TEXTS = (
    "My cat is called Miso.",
    "The boiler is serviced every October.",
    "I'm allergic to penicillin.",
    "The ladder is behind the shed.",
    "I play the cello on Thursdays.",
    "My bicycle has seven gears.",
)


@dataclass
class PurgeCaseResult:
    case: str
    status: str = "nothing found"
    problem: str | None = None
    leaked_paths: list[Path] = field(default_factory=list)
    """Files that still contain a value that the receipt reported as purged."""
    lost: list[str] = field(default_factory=list)
    reimported_paths: list[Path] = field(default_factory=list)
    """Files that contain the value again after a sync."""
    exposures: list[str] | None = None
    """Outputs that showed the value unmasked before the purge. None unless it is a user-stated credential."""
    is_replayed: bool = False
    """Whether the purge ran while the backup disk was unmounted."""

    @property
    def faults(self):
        items_by_label = {
            "leaked in": self.leaked_paths,
            "lost": self.lost,
            "back after a sync in": self.reimported_paths,
        }
        items_by_label["shown in"] = self.exposures
        faults = [f"{label} {', '.join(map(str, items))}" for label, items in items_by_label.items() if items]
        expected_status = "unverified" if self.is_replayed else "verified"
        return (
            faults
            if self.status == expected_status
            else [": ".join(filter(None, [self.status, self.problem])), *faults]
        )


def run_purge_case(seed, case_number):
    """Generate and run one purge case. It depends only on `seed` and `case_number`, not on earlier cases."""
    rng, value_generator = Random(f"{seed}/{case_number}"), VALUE_GENERATORS[case_number % len(VALUE_GENERATORS)]
    value = value_generator(rng)
    target_kind = rng.choice(
        ["person", "description"] if value_generator is generate_person_name else ["description", "id", "value"]
    )
    is_in_store = target_kind != "value" or rng.random() < 0.7
    inserters = rng.sample(INSERTERS, rng.randint(3, 7)) if is_in_store else [rng.choice(RESIDUAL_INSERTERS)]
    insertions = [(inserter, rng.choice(value.variants)) for inserter in sorted(inserters, key=INSERTERS.index)]
    insertion_summary = ", ".join(
        inserter.__name__ + f" {form!r}" * (inserter is not PurgeScenario.create_backup)
        for inserter, form in insertions
    )
    outcome = PurgeCaseResult(
        f"--seed {seed} --case {case_number}: {value_generator.__name__} "
        f"{value.text!r} by {target_kind}; {insertion_summary}"
    )

    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        # Make small stores write a snapshot too.
        stack.enter_context(patch.object(manager, "_MIN_UNSAVED_ROWS", 1))
        scenario = PurgeScenario(Path(directory), stack)
        sampled_texts = rng.sample(_UNRELATED_TEXTS, 3)
        unrelated_texts = [*sampled_texts, f"The crate in the loft is labelled {value.similar_text}."]
        coincidental_texts = [f"Locker {value.text} at the pool is mine."] * (
            value_generator is generate_pin and target_kind != "value"
        )
        for text in unrelated_texts + coincidental_texts:
            scenario.remember_text(text, conversation="everyday")
        target_memories = scenario.remember_text(value.template.format(value.text)) if is_in_store else []
        for inserter, form in insertions:
            inserter(scenario, form)
        scenario.bank.services.index_manager.save_if_due()
        if not find_files_with_value(scenario.home_directory, value.text):
            raise RuntimeError(f"The byte scan did not find the value before the purge. {outcome.case}")

        bank = scenario.bank
        if is_in_store and value_generator in CREDENTIAL_GENERATORS:
            outcome.exposures = list_exposures(bank, value.text, HIDDEN_TITLE)
        if target_kind == "person":
            target = bank.select(person=value.text)
        else:
            target = (
                target_memories[0].id
                if target_kind == "id"
                else value.text
                if target_kind == "value"
                else value.description
            )
        if not (reach := bank.preview("purge", target)):
            return outcome
        outcome.is_replayed = PurgeScenario.back_up_to_second_disk in inserters
        with scenario.unmount_disk() if outcome.is_replayed else nullcontext():
            receipt = bank.purge(reach)
        is_erased = receipt.verified or outcome.is_replayed
        outcome.status, outcome.problem = "verified" if receipt.verified else "unverified", receipt.problem

        memories = list(bank.browse())
        # Only a short value may remain, and only in a memory that the receipt lists.
        allowed_texts = [
            memory.text for memory in memories if value_generator is generate_pin and memory.id in receipt.stays
        ]
        # A memory that contains the target may be deleted entirely, as may a sentence containing "PIN" when the PIN is
        # purged by description.
        is_redaction_only = target_kind == "id" or (
            target_kind == "description" and value_generator not in (generate_pin, generate_person_name)
        )
        expected_texts = (
            unrelated_texts
            + coincidental_texts
            + scenario.unchanged_texts
            + scenario.surrounding_texts * is_redaction_only
        )
        outcome.lost = [repr(text) for text in expected_texts if not any(text in memory.text for memory in memories)]
        transcript_texts = [message.text for message in bank.transcript("everyday")]
        outcome.lost += [
            f"the message {text!r}" for text in unrelated_texts + coincidental_texts if text not in transcript_texts
        ]
        outcome.lost += [
            f"{text!r} in a backup"
            for backup in scenario.backups
            for text in unrelated_texts
            if not find_files_with_value(backup, text)
        ]
        if is_erased:
            outcome.leaked_paths = find_files_with_value(scenario.home_directory, value.text, allowed_texts)
        if is_erased and not outcome.leaked_paths:
            for path in scenario.notes.iterdir():
                path.write_text(path.read_text() + "\n")
            bank.sync()
            outcome.reimported_paths = find_files_with_value(scenario.home_directory, value.text, allowed_texts)
    return outcome
