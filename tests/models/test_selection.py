"""Tests of automatic chat model selection and of switching models."""

import io
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_arm import InputError, ModelError, models
from edge_arm.settings import Settings, format_size, get_settings_path, parse_size
from edge_arm_models import hardware
from edge_arm_models.catalog import load_catalog


@pytest.fixture
def set_ram(monkeypatch):
    def set_ram_mb(megabytes):
        monkeypatch.setattr(hardware, "get_total_ram_mb", lambda: megabytes)

    set_ram_mb(16_000)
    return set_ram_mb


@pytest.fixture
def stub_model_loader(monkeypatch):
    monkeypatch.setattr(models, "load_chat_model", lambda _: io.BytesIO())


def install_stub_model(name):
    load_catalog()[name].folder.mkdir(parents=True)
    load_catalog()[name].path.write_bytes(b"weights")


@pytest.mark.parametrize(
    ("megabytes", "name"),
    [
        (16_000, "smollm2-1.7b"),
        (3_900, "smollm2-1.7b"),
        (2_000, "smollm2-360m"),
        (950, "smollm2-135m"),
    ],
)
def test_first_use_selects_and_announces_best_fitting_tested_model(
    hub, set_ram, stub_model_loader, monkeypatch, megabytes, name
):
    set_ram(megabytes)
    pulled_names, notices = [], []
    monkeypatch.setattr(models, "pull", lambda name, _: pulled_names.append(name))
    assert [models.select_chat_model(lambda notice, *_: notices.append(notice))] == pulled_names == [name]
    assert name in notices[0] and "good for" in notices[0]


def test_fallback_selection_is_not_persisted(hub, set_ram, stub_model_loader, monkeypatch):
    original_pull, notices = models.pull, []
    monkeypatch.setattr(
        models, "pull", lambda name, _: install_stub_model(name) if name == "smollm2-360m" else original_pull(name)
    )
    assert models.select_chat_model(lambda notice, *_: notices.append(notice)) == "smollm2-360m"
    assert (
        "Could not download smollm2-1.7b: the server answered 404 Not Found. Trying the next, until the next start."
        in notices
    )
    monkeypatch.setattr(models, "pull", lambda *_: None)
    assert models.select_chat_model() == Settings.load().chat_model == "smollm2-1.7b"


def test_unloadable_first_choice_is_not_saved(hub, set_ram):
    install_stub_model("smollm2-360m")
    with pytest.raises(ModelError):
        models.select_chat_model()
    assert Settings.load().chat_model is None


def test_installed_model_requires_no_network(hub, set_ram, stub_model_loader):
    install_stub_model("smollm2-360m")
    assert (models.select_chat_model(), hub.request_log) == ("smollm2-360m", [])


def test_smallest_model_is_last_fallback_even_if_installed(hub, set_ram, stub_model_loader):
    install_stub_model("smollm2-135m")
    assert models.select_chat_model() == "smollm2-135m"
    assert Settings.load().chat_model is None


@pytest.mark.parametrize(("megabytes", "expected_error"), [(16_000, "Could not download"), (500, "No chat model fits")])
def test_no_selection_is_saved_if_no_model_is_available(hub, set_ram, megabytes, expected_error):
    set_ram(megabytes)
    with pytest.raises(ModelError, match=expected_error):
        models.select_chat_model()
    assert Settings.load().chat_model is None


def test_oversized_model_is_rejected_before_download(hub, set_ram):
    models.limit_ram("1GB")
    with pytest.raises(ModelError, match="1000 MB is allowed"):
        models.use("qwen3-4b")
    assert hub.request_log == []


def test_context_size_shrinks_to_fit_ram_limit():
    assert [models.select_context_size("smollm2-360m", allowed_mb) for allowed_mb in (990, 890, 840)] == [
        4096,
        2048,
        1024,
    ]


def test_lower_ram_limit_deselects_only_oversized_model(set_ram):
    set_ram(8_400)
    for name, limit, expected_model in (
        ("smollm2-360m", "840MB", "smollm2-360m"),
        ("smollm2-360m", "600MB", None),
        ("qwen3-4b", "7GB", "qwen3-4b"),
        ("none", "300MB", "none"),
    ):
        Settings.update(chat_model=name)
        models.limit_ram(limit)
        assert Settings.load().chat_model == expected_model, limit


def test_custom_gguf_is_usable_and_missing_file_is_reported(set_ram, tmp_path):
    path = tmp_path / "mine.gguf"
    shutil.copy(load_catalog()["smollm2-135m"].path, path)
    models.use(str(path))
    assert [(model.name, model.size_mb) for model in models.available() if model.chosen][-1] == (str(path), 144)
    path.unlink()
    with pytest.raises(ModelError, match=r"is missing\. Put the file back"):
        models.load_chat_model(models.select_chat_model())
    assert not models.available()[-1].installed


@pytest.mark.parametrize("name", ["mine.gguf", "mine.onnx"])
def test_unloadable_file_is_not_selected(set_ram, tmp_path, name):
    (tmp_path / name).write_bytes(b"GGUF and no more")
    with pytest.raises(ModelError, match="is damaged"):
        models.use(str(tmp_path / name))
    assert Settings.load() == Settings()


def test_corrupt_download_error_suggests_redownload(hub, set_ram):
    for name, load in (("minilm", models.load_embedder), ("smollm2-135m", models.load_chat_model)):
        install_stub_model(name)
        with pytest.raises(ModelError, match=f"models pull --again {name}"):
            load(name)


def test_settings_with_bom_and_crlf_load_and_survive_update(home_directory):
    home_directory.mkdir()
    get_settings_path().write_bytes('ram = "2GB"\r\n'.encode("utf-8-sig"))
    Settings.update(theme="nord")
    assert Settings.load() == Settings(ram="2GB", theme="nord")


@pytest.mark.parametrize(("text", "size"), [("256MB", 256e6), (" 1.5 gb", 1.5e9), ("1MiB", 2**20), ("2k", 2e3), (7, 7)])
def test_parse_size_accepts_decimal_and_binary_units(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "-1MB", "1,5GB", "MB", "1e9", "inf", True])
def test_parse_size_rejects_invalid_input(text):
    with pytest.raises(InputError):
        parse_size(text)


@given(st.integers(0, 900 * 10**9))
def test_formatted_size_round_trips_within_rounding(size):
    assert parse_size(format_size(size)) == pytest.approx(size, rel=0.005)


def test_saved_selection_is_replaced_when_oversized(hub, set_ram, stub_model_loader):
    set_ram(950)
    Settings.update(chat_model="smollm2-360m")
    install_stub_model("smollm2-135m")
    assert models.select_chat_model() == Settings.load().chat_model == "smollm2-135m"
