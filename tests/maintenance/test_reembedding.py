import copy

import pytest

from edge_arm import MemoryBank, StoreError, models
from edge_arm.maintenance import reembedding
from edge_arm.settings import Settings
from tests.storage.file_inspection import generate_notes

FACT = "I'm allergic to penicillin."


@pytest.fixture
def switch_embedder(monkeypatch):
    """A function that switches to the real embedder with its dimensions reversed and truncated to `width`.

    The new embedder has equivalent quality but is incompatible with the stored vectors.
    """
    real_embedder = models.load_embedder("minilm")

    def switch_to_width(width):
        reversed_embedder = copy.copy(real_embedder)
        reversed_embedder.identity, reversed_embedder.width = f"reversed-{width}", width
        reversed_embedder.embed = lambda texts: real_embedder.embed(texts)[:, ::-1][:, :width].copy()
        monkeypatch.setattr(
            models, "load_embedder", lambda name, *_: real_embedder if name == "minilm" else reversed_embedder
        )
        Settings.update(embedder="other")

    return switch_to_width


@pytest.mark.parametrize("width", [384, 256])
def test_embedder_change_is_detected_and_interrupted_reembedding_resumes(bank, switch_embedder, monkeypatch, width):
    monkeypatch.setattr(reembedding, "_BATCH_SIZE", 4)
    bank.remember(" ".join(generate_notes(0, 9)))
    [memory] = bank.remember(FACT)
    bank.feedback("what to tell the nurse", helpful=[memory.id])
    switch_embedder(width)
    progress_offsets = []

    def interrupt_second_batch(_, done, total):
        progress_offsets.append(done)
        if len(progress_offsets) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), MemoryBank.open(progress=interrupt_second_batch) as interrupted_bank:
        interrupted_bank.search(FACT)
    with MemoryBank.open(progress=interrupt_second_batch) as reembedded_bank:
        for query in ("antibiotics reaction", "what to tell the nurse"):
            assert reembedded_bank.search(query)[0].memory.text == FACT
        assert progress_offsets == [0, 4, 4, 8, 0]
        assert reembedded_bank.observe("I live in Ghent.")[0].kind == "fact"
    for operation in (bank.search, bank.remember, bank.purge):
        with pytest.raises(StoreError, match="embedder"):
            operation("my allergy")
