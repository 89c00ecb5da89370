import pytest

from tests.fake_chat_backend import install_scripted_model


@pytest.fixture(autouse=True)
def model(monkeypatch):
    monkeypatch.setenv("SSH_CONNECTION", "")  # Prevent tests from writing to the system clipboard.
    return install_scripted_model(monkeypatch)
