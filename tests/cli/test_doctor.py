import re
import shutil
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from edge_arm import EdgeArmError, doctor
from edge_arm.settings import Settings
from tests.fake_chat_backend import install_scripted_model
from tests.storage.file_inspection import read_directory_files


def test_doctor_passes_on_healthy_system_without_modifying_store(cli_runner, bank):
    bank.remember("I keep bees.")
    bank.configure(budget="1MB")
    initial_contents = read_directory_files(bank.path)
    checks = {check["name"]: check["detail"] for check in cli_runner.json("doctor")}
    assert checks.keys() >= {"duckdb", "usearch", "onnxruntime", "llama-cpp-python", "disk", "clock"}
    assert "memories: 1," in checks["store"]
    assert "ms a sentence" in checks["embedder"]
    assert read_directory_files(bank.path) == initial_contents


@pytest.mark.parametrize(
    ("code", "expected_message"),
    [("import os; os.kill(os.getpid(), 9)", "It crashed (Killed"), ("import no_such_library", "No module named")],
)
def test_doctor_reports_crashing_or_missing_library(cli_runner, monkeypatch, code, expected_message):
    monkeypatch.setattr(doctor, "_LIBRARY_PROBE_CODE", {"duckdb": code})
    monkeypatch.setattr(doctor, "_PROBES_BY_NAME", {})
    result = cli_runner.run("doctor")
    assert result.code == 1
    assert all(fragment in result.out for fragment in ("FAIL duckdb", expected_message, "pip install"))


def test_doctor_reports_corrupt_store_once_with_repair_command(bank):
    bank.configure(budget="1MB")
    (bank.path / "memory.duckdb").write_bytes(b"\0" * 20_000)
    with pytest.raises(EdgeArmError, match="edge-arm repair"):
        doctor._check_store()
    assert doctor._check_clock()


def test_doctor_reports_world_readable_store(bank):
    bank.path.chmod(0o755)
    with pytest.raises(EdgeArmError, match="chmod 700"):
        doctor._check_store()


def test_doctor_reports_clock_earlier_than_latest_memory(bank, clock):
    clock.now = datetime(2200, 1, 1, tzinfo=UTC)
    bank.remember("I keep bees.")
    with pytest.raises(EdgeArmError, match="Set the clock"):
        doctor._check_clock()


def test_doctor_reports_insufficient_disk_space(home_directory, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5_000_000))
    with pytest.raises(EdgeArmError, match="Only 5 MB is free"):
        doctor._check_disk()
    assert not home_directory.exists()


def test_doctor_reports_missing_models_without_downloading(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGE_ARM_MODELS", str(tmp_path / "models"))
    Settings.update(chat_model="smollm2-360m")
    for probe, name in ((doctor._check_embedder, "minilm"), (doctor._check_chat_model, "smollm2-360m")):
        with pytest.raises(EdgeArmError, match=f"edge-arm models pull {name}"):
            probe()
    assert not (tmp_path / "models").exists()


def test_doctor_reports_chat_model_throughput_and_evaluation(monkeypatch):
    install_scripted_model(monkeypatch)
    Settings.update(chat_model="scripted")
    assert re.fullmatch(
        r"scripted reads \d+ and writes \d+ tokens a second; .* has no say .*", doctor._check_chat_model()
    )
