"""Commands that chat with the assistant or store a fact."""

import sys
from contextlib import nullcontext
from typing import TYPE_CHECKING

import click

import edge_arm
from edge_arm import InputError, ModelError, Reach, StoreError, replace_control_characters
from edge_arm_tui import formatting
from edge_arm_tui.cli.console import (
    ProgressLine,
    json_option,
    open_bank,
    print_notice,
    print_result,
    serialize_hits,
    yes_option,
)

if TYPE_CHECKING:
    from edge_arm import Assistant, MemoryBank
    from edge_arm.assistant import Answer


def open_app(*, demo: bool) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("The chat needs a terminal. In a script, use `edge-arm ask MESSAGE`.")
    from edge_arm_tui.app import run_app
    from edge_arm_tui.demo import create_demo_opener

    with create_demo_opener() if demo else nullcontext() as opener:
        run_app(opener, demo=demo)


@click.command()
def demo() -> None:
    """Try it on an invented life. The store is thrown away afterwards."""
    open_app(demo=True)


@click.command()
@click.argument("messages", nargs=-1, required=True)
@click.option("--private", is_flag=True, help="Store nothing of this conversation.")
@yes_option
@json_option
def ask(messages: tuple[str, ...], private: bool, yes: bool, as_json: bool) -> None:
    """Chat without the app. Each message is a turn of one conversation."""
    if not all(message.strip() for message in messages):
        raise InputError("A message is empty, so none was sent. Type something first.")
    if any(map(formatting.parse_slash_command, messages)):
        raise InputError("Slash commands are for the app, so no message was sent. For privacy here, use --private.")
    error = None
    with open_bank() as bank, edge_arm.Assistant(bank, progress=ProgressLine()) as assistant:
        assistant.begin(private=private)
        for message in messages:
            answer, reply = _run_turn(bank, assistant, message, yes, as_json)
            fields = {"reply": reply, "memories": serialize_hits(answer.memories), "unsupported": answer.unsupported}
            print_result(
                as_json,
                fields | {"basis": answer.basis, "value": answer.value, "tokens_read": answer.tokens_read},
                [""],
            )
            if answer.unsupported and not as_json:
                print_notice(formatting.WITHHELD_NOTICE)
            for hit in answer.memories if answer.basis == "model" and not as_json else ():
                print_notice(f"Bears on it: {formatting.format_memory_text(hit.memory)}")
            error = error or answer.error
    if error:
        raise ModelError(error)


def _run_turn(
    bank: MemoryBank, assistant: Assistant, message: str, skip_confirmation: bool, suppress_output: bool
) -> tuple[Answer, str]:
    from edge_arm.assistant import Answer, Forgetting, Notice, Saved, Text

    purge_message, notices = None, []
    for event in assistant.turn(message):
        match event:
            case Forgetting(reach):
                purge_message = _confirm_and_purge(bank, reach, skip_confirmation)
                click.echo("" if suppress_output else replace_control_characters(purge_message), nl=False)
            case Text(text) if not suppress_output and not purge_message:
                click.echo(replace_control_characters(text), nl=False)
            case Saved(change) if not suppress_output:
                for memory in change.retired:
                    print_notice(f"Replaced #{memory.id}: {formatting.format_memory_text(memory)}")
            case Notice(text):
                notices.append(text)
            case Answer():
                answer = event
    for text in notices:
        if text != answer.error:
            print_notice(text)
    return answer, purge_message or answer.reply


def _confirm_and_purge(bank: MemoryBank, reach: Reach, skip_confirmation: bool) -> str:
    for line in () if skip_confirmation else formatting.format_reach(reach):
        print_notice(f"  {line}")
    if skip_confirmation or (sys.stdin.isatty() and click.confirm("Erase this for good?", err=True)):
        receipt = bank.purge(reach)
        if not receipt.verified:
            raise StoreError(formatting.format_receipt(receipt)[0])
        return formatting.format_receipt(receipt)[0]
    return "Nothing was erased." if sys.stdin.isatty() else "Nothing was erased. Add --yes to confirm it."


@click.command()
@click.argument("text", nargs=-1, required=True)
@click.option("--pin", is_flag=True, help="Never let it fade or be evicted.")
@click.option("--speaker", help="Who said it, if not you.")
@json_option
def remember(text: tuple[str, ...], pin: bool, speaker: str | None, as_json: bool) -> None:
    """Store TEXT as a fact. It needs no chat model."""
    with open_bank() as bank:
        memories = bank.remember(" ".join(text), pin=pin, speaker=speaker)
    lines = [f"Remembered #{memory.id}: {formatting.format_memory_text(memory)}" for memory in memories]
    lines += [
        f"It may contradict #{memory.conflict}. If that is out of date: edge-arm release {memory.conflict}"
        for memory in memories
        if memory.conflict
    ]
    print_result(as_json, memories, lines)


COMMANDS = (ask, remember, demo)
