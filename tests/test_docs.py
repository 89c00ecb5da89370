import re
import shlex
import zipfile
from pathlib import Path

import pytest

from tests.importers.samples import to_jsonl, write_file

REPOSITORY_ROOT = Path(__file__).parents[1]
DOC_PAGES = [
    REPOSITORY_ROOT / "README.md",
    REPOSITORY_ROOT / "CONTRIBUTING.md",
    *sorted(REPOSITORY_ROOT.glob("docs/*.md")),
]


def test_python_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (REPOSITORY_ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec("\n".join(examples), {})
    assert "O negative" in capsys.readouterr().out


def test_readme_transcript_matches_replies(chat):
    [transcript] = re.findall(r"```text\n(.*?)```", DOC_PAGES[0].read_text(), re.DOTALL)
    messages = re.findall(r"^> (.*)", transcript, re.MULTILINE)
    assert messages and "".join(f"> {message}\n{chat(message).reply}\n" for message in messages) == transcript


def extract_commands(page):
    """Return the `edge-arm` commands in `page`, except `demo` and `doctor`.

    Those two need a terminal and a working machine respectively, and have separate tests.
    """
    blocks = re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL)
    lines = (line.removeprefix("$ ") for block in blocks for line in block.splitlines())
    return [line for line in lines if re.search(r"(?:^|[ (])edge-arm (?!demo|doctor)", line)]


@pytest.mark.parametrize("page", list(filter(extract_commands, DOC_PAGES)), ids=lambda page: page.name)
def test_command_line_examples_run_in_order(cli_runner, monkeypatch, page):
    write_file(Path("notes/boiler.md"), "The boiler is in the loft.")
    write_file(
        Path("WhatsApp Chat with Bob.txt"), "25/03/2024, 18:30 - Ana: I keep bees.\n25/03/2024, 18:31 - Bob: Nice.\n"
    )
    with zipfile.ZipFile("chatgpt-export.zip", "w") as archive:
        archive.writestr("chat.jsonl", to_jsonl({"text": "I live in Ghent."}))
    cli_runner("models", "use", "none")
    for line in extract_commands(page):
        prefix, _, command = line.partition("edge-arm ")
        with monkeypatch.context() as patch_context:
            if prefix.startswith("EDGE_ARM_HOME="):
                patch_context.setenv("EDGE_ARM_HOME", prefix.partition("=")[2].strip())
            if prefix.startswith("echo "):
                cli_runner(*shlex.split(command), stdin_bytes=shlex.split(prefix)[1].encode())
            else:
                cli_runner(*shlex.split(command.removesuffix(')"')), tty_input="y\n")


@pytest.mark.parametrize("page", DOC_PAGES, ids=lambda page: page.name)
def test_links_resolve_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]
