import hashlib
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from edge_arm.progress import ignore_progress
from edge_arm_models import download
from edge_arm_models.catalog import CatalogEntry, ModelFile, load_catalog
from edge_arm_models.errors import ModelBackendError

WEIGHTS = random.Random(0).randbytes(10_000)
MODEL_FILES = (ModelFile("tokenizer.json"), ModelFile("onnx/model.onnx", hashlib.sha256(WEIGHTS).hexdigest()))
CATALOG_ENTRY = CatalogEntry("tiny", "embed", "someone/tiny", "MIT", 1, 1, True, MODEL_FILES)


@pytest.fixture(autouse=True)
def hub_files(hub):
    hub.files = {"tokenizer.json": b"{}", "model.onnx": WEIGHTS}


def pull_model(progress=ignore_progress, **options):
    return download.download_model(CATALOG_ENTRY, progress, **options).read_bytes()


def test_model_is_downloaded_once_with_progress(hub):
    progress_events = []
    assert pull_model(lambda *progress_event: progress_events.append(progress_event)) == pull_model() == WEIGHTS
    assert progress_events[-1] == ("Downloading tiny", 10_000, 10_000)
    assert len(hub.request_log) == 2
    assert {path.name for path in CATALOG_ENTRY.folder.iterdir()} - {"lock"} == {"tokenizer.json", "model.onnx"}


def test_requests_contain_no_token_or_machine_details(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    pull_model()
    assert not any("secret" in headers or "torch" in headers or "agent/" in headers for headers in hub.headers)


@pytest.mark.parametrize(("head_faults", "faults"), [([429, 429], []), ([], [None, 429]), ([], [None, "cut"])])
def test_rate_limit_and_dropped_connection_are_retried(hub, head_faults, faults):
    hub.head_faults, hub.faults = head_faults, faults
    assert pull_model() == WEIGHTS


@pytest.mark.parametrize(
    ("head_faults", "faults", "expected_error"),
    [([], [None, "garbled"], "model.onnx arrived"), ([], ["garbled"], "json arrived"), (["sign-in"], [], "sign-in")],
    ids=["by the pinned hash", "by the hub's hash", "no hub"],
)
def test_corrupt_download_is_discarded(hub, head_faults, faults, expected_error):
    hub.head_faults, hub.faults = head_faults, faults
    with pytest.raises(ModelBackendError, match=rf"{expected_error}.*edge-arm models pull tiny"):
        pull_model()
    assert not CATALOG_ENTRY.path.exists()
    assert pull_model() == WEIGHTS


def test_partial_file_is_deleted_on_next_attempt(hub):
    partial_file = CATALOG_ENTRY.folder / "staging/.cache/model.incomplete"
    partial_file.parent.mkdir(parents=True)
    partial_file.write_bytes(b"half")
    hub.files.clear()
    with pytest.raises(ModelBackendError):
        pull_model()
    assert not partial_file.exists()


def test_completed_files_are_kept_after_server_error(hub):
    hub.faults = [None, 503]
    with pytest.raises(ModelBackendError, match=r"503.*Wait a while"):
        pull_model()
    assert pull_model() == WEIGHTS
    assert [name for name, _ in hub.request_log] == ["tokenizer.json", "model.onnx", "model.onnx"]


@pytest.mark.parametrize("status", [401, 403, 404])
def test_client_error_is_not_reported_as_temporary(hub, status):
    hub.head_faults = [status]
    with pytest.raises(ModelBackendError, match=f"answered {status}.*Check that someone/tiny is public"):
        pull_model()


@pytest.mark.parametrize(
    "variables",
    [
        {"HF_HUB_ETAG_TIMEOUT": "1500000000", "HF_HUB_DOWNLOAD_TIMEOUT": "99999999999999"},
        {"HF_HUB_ETAG_TIMEOUT": "soon", "HF_HUB_DOWNLOAD_TIMEOUT": "-1", "HF_HUB_OFFLINE": "1"},
        {"HF_HUB_ENABLE_HF_TRANSFER": "1", "HF_HUB_VERBOSITY": "debug", "HF_HUB_CACHE": "/dev/null/cache"},
    ],
    ids=["overflowing", "malformed", "deprecated"],
)
def test_download_ignores_hub_environment_variables(hub, variables):
    hub.faults = [429]
    code = "from tests.models.test_download import WEIGHTS, pull_model; assert pull_model() == WEIGHTS"
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


def test_redownload_keeps_old_file_until_complete(hub):
    pull_model()
    CATALOG_ENTRY.path.write_bytes(b"damaged")
    hub.faults = [None, "garbled"]
    with pytest.raises(ModelBackendError, match="pull --again tiny"):
        pull_model(force=True)
    assert pull_model() == b"damaged"
    assert pull_model(force=True) == WEIGHTS


def test_concurrent_pulls_download_once(hub):
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(pull_model, [ignore_progress] * 2)) == [WEIGHTS] * 2
    assert len(hub.request_log) == 2


def test_missing_file_and_unreachable_hub_raise_distinct_errors(hub):
    hub.files.clear()
    with pytest.raises(ModelBackendError, match="the server answered 404"):
        pull_model()
    hub.shutdown()
    hub.server_close()
    with pytest.raises(ModelBackendError, match=r"refused.*Check the network"):
        pull_model()


def test_unwritable_cache_error_names_variable(tmp_path):
    (tmp_path / "models").write_text("A file is in the way.")
    with pytest.raises(ModelBackendError, match="EDGE_ARM_MODELS"):
        pull_model()


def test_invalid_endpoint_error_names_variable(monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "my mirror")
    with pytest.raises(ModelBackendError, match="HF_ENDPOINT"):
        pull_model()


def test_every_tested_model_is_pinned_to_a_revision_and_checksums():
    tested_entries = [entry for entry in load_catalog().values() if entry.tested]
    assert tested_entries
    assert all(len(entry.revision) == 40 and all(part.sha256 for part in entry.files) for entry in tested_entries)


def test_download_works_while_stderr_has_no_file_descriptor(hub):
    """Textual replaces sys.stderr with an object whose `fileno` returns -1."""
    code = (
        "import io, sys; from tests.models.test_download import WEIGHTS, pull_model; "
        "sys.stderr = type('Capture', (io.StringIO,), {'fileno': lambda _: -1})(); assert pull_model() == WEIGHTS"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
