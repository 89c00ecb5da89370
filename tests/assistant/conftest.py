import pytest

from edge_arm import Assistant


@pytest.fixture
def assistant(bank):
    with Assistant(bank) as instance:
        yield instance


@pytest.fixture
def send_message(assistant):
    return lambda message: list(assistant.turn(message))[-1]
