"""The `edge-arm` command. Heavy libraries are imported inside the commands that need them."""

import io
import sys
from typing import NoReturn

import click

from edge_arm import EdgeArmError
from edge_arm_tui.cli import chat, configuration, editing, import_export, inspection, organizer
from edge_arm_tui.formatting import truncate_to_line


@click.group(
    invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="edge-arm")
@click.pass_context
def cli(context: click.Context) -> None:
    """An offline assistant that remembers. With no command, it opens the chat."""
    if context.invoked_subcommand is None:
        chat.open_app(demo=False)


for module in (chat, organizer, inspection, editing, import_export, configuration):
    for command in module.COMMANDS:
        cli.add_command(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The terminal's encoding may lack characters that a memory contains.
        sys.stdout.reconfigure(errors="replace")
    try:
        sys.exit(cli(prog_name="edge-arm", standalone_mode=False))
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "edge-arm"
        _exit_with_error(f"{error.format_message()} See `{command} --help`.", error.exit_code)
    except click.Abort:
        click.echo("Stopped.", err=True)
        sys.exit(1)
    except (EdgeArmError, click.ClickException) as error:
        _exit_with_error(str(error))
    except OSError as error:  # For example, output redirected to a full disk.
        _exit_with_error(f"{error}. Check the path and the disk, or run `edge-arm doctor`.")


def _exit_with_error(message: str, exit_code: int = 1) -> NoReturn:
    click.echo(f"Error: {truncate_to_line(message, 1000)}", err=True)
    sys.exit(exit_code)
