"""Commands for models, settings, maintenance and diagnostics."""

import sys
from datetime import datetime

import click
from click.shell_completion import get_completion_class

from edge_arm import InputError, Settings, format_size, models
from edge_arm_tui import formatting
from edge_arm_tui.cli.console import (
    ProgressLine,
    dry_run_option,
    json_option,
    open_bank,
    print_notice,
    print_result,
    require_confirmation,
    yes_option,
)

_EXPIRY_CONFIRMATION = ("Let memories expire?", ["This deletes what has faded, even while there is room."])


@click.group("models", invoke_without_command=True)
@json_option
@click.pass_context
def models_(context: click.Context, as_json: bool) -> None:
    """List, download and switch models."""
    if context.invoked_subcommand is None:
        context.invoke(list_models, as_json=as_json)
    else:
        context.default_map = {context.invoked_subcommand: {"as_json": as_json}}


@models_.command("list")
@json_option
def list_models(as_json: bool) -> None:
    """List the models. * marks those in use."""
    model_infos = models.available()
    lines = [
        f"{'*' if model_info.chosen else ' '} "
        f"{model_info.name:<14}{model_info.job:<7}{format_size(model_info.size_mb * 1e6):>8} file"
        f"{format_size(model_info.ram_mb * 1e6):>9} RAM  {model_info.licence:<11}"
        + ", ".join(
            flag_label
            for flag_label, is_set in (("installed", model_info.installed), ("untested", not model_info.tested))
            if is_set
        )
        for model_info in model_infos
    ]
    print_result(as_json, model_infos, lines)


@models_.command()
@click.argument("name")
@click.option("--again", is_flag=True, help="Replace a damaged copy.")
@json_option
def pull(name: str, again: bool, as_json: bool) -> None:
    """Download a model."""
    path = models.pull(name, ProgressLine(), again=again)
    print_result(as_json, {"name": name, "path": path}, [f"{name} is in {path}."])


@models_.command()
@click.argument("name")
@json_option
def use(name: str, as_json: bool) -> None:
    """Switch to a listed model, to any GGUF or ONNX file, or to "none"."""
    models.use(name, ProgressLine())
    print_result(
        as_json, {"name": name}, ["Now using no chat model." if name == models.NO_MODEL else f"Now using {name}."]
    )


@click.command()
@click.argument("name", required=False)
@click.argument("value", required=False)
@yes_option
@json_option
def config(name: str | None, value: str | None, yes: bool, as_json: bool) -> None:
    """Show the settings, or set one.

    \b
    budget SIZE      all the store's files together, such as 256MB
    profile NAME     conservative, balanced or aggressive
    backups FOLDER   where the daily backups go, or "default"
    learning on|off  whether search learns from feedback
    ram SIZE|auto    what the whole app may use
    reminder_command COMMAND|none
                     a program that is given each due reminder on standard input
    PARAMETER N      any of the profile's parameters
    """
    if name == "ram" and value is not None:
        _set_ram_limit(value)
    elif name == "reminder_command" and value is not None:
        from edge_arm.notifications import set_reminder_command

        set_reminder_command(None if value == "none" else value)
    elif name and value is not None:
        _set_store_setting(name, value, yes)
    settings = Settings.load()
    machine_values = {"ram": settings.ram or "auto", "reminder_command": settings.reminder_command or "none"}
    if name in machine_values:  # These settings do not require opening the store.
        print_result(as_json, {name: machine_values[name]}, [f"{name:<22}{machine_values[name]}"])
        return
    with open_bank(run_maintenance=False) as bank:
        stats = bank.stats()
    values = {"budget": stats.usage.budget, "profile": stats.profile, "learning": stats.learning}
    values |= {"backups": stats.backup_folder, **machine_values, **stats.parameters}
    if name and name not in values:
        raise InputError(f"There is no setting called {name!r}. Choose from: {', '.join(values)}.")
    display_values = values | {"budget": format_size(stats.usage.budget), "learning": "on" if stats.learning else "off"}
    names = [name] if name else list(values)
    print_result(
        as_json,
        {setting_name: values[setting_name] for setting_name in names},
        [f"{setting_name:<22}{display_values[setting_name]}" for setting_name in names],
    )


def _set_ram_limit(value: str) -> None:
    previous_model = Settings.load().chat_model
    models.limit_ram(None if value == "auto" else value)
    if previous_model != Settings.load().chat_model:
        print_notice(
            f"{previous_model} does not fit in that, so the next chat chooses a smaller model if there is one."
        )


def _set_store_setting(name: str, value: str, skip_confirmation: bool) -> None:
    with open_bank(run_maintenance=False) as bank:
        if name == "budget":
            if effects := formatting.format_maintenance_report(
                bank.configure(budget=value, dry_run=True), dry_run=True
            ):
                require_confirmation("Lower the budget?", effects, skip_confirmation)
            bank.configure(budget=value)
        elif name == "profile":
            if value == "aggressive":
                require_confirmation(*_EXPIRY_CONFIRMATION, skip_confirmation)
            bank.configure(profile=value)
        elif name == "backups":
            if unreachable_directory := bank.get_unreachable_backups():
                warning = (
                    f"The backups in {unreachable_directory} are out of reach, and `forget` will never erase from them."
                )
                require_confirmation("Give up those backups?", [warning], skip_confirmation)
            bank.configure(backups=value, abandon_backups=True)
        elif name == "learning":
            if value not in ("on", "off", "true", "false"):
                raise InputError(f"learning cannot be {value!r}. Choose on or off.")
            bank.configure(learning=value in ("on", "true"))
        elif name in bank.stats().parameters:
            try:
                number = float(value)
            except ValueError as error:
                raise InputError(f"{name} cannot be {value!r}. Give a number.") from error
            if name == "expires" and number:
                require_confirmation(*_EXPIRY_CONFIRMATION, skip_confirmation)
            bank.configure(parameters={name: number})


@click.command()
@dry_run_option
@click.option("--yes", "-y", is_flag=True, help="The clock is right, after a long gap or a jump back.")
@json_option
def consolidate(dry_run: bool, yes: bool, as_json: bool) -> None:
    """Run upkeep now: promote what is used, make room, and make the daily backup."""
    with open_bank(run_maintenance=False) as bank:
        report = bank.consolidate(dry_run=dry_run, confirm=yes)
    lines = formatting.format_maintenance_report(report, dry_run=dry_run)
    if report.held:
        lines.append(
            f"{formatting.format_deferred_expiry(report)} If today is {datetime.now():%-d %B %Y}, "
            f"run this again with --yes."
        )
    print_result(as_json, report, lines or ["There is nothing to do."])


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check that all is well. It covers the libraries, models, store, clock, disk and speed."""
    from edge_arm.doctor import run_checks

    checks = []
    for check in run_checks():
        checks.append(check)
        if not as_json:
            print_result(False, None, [f"{'ok  ' if check.ok else 'FAIL'} {check.name:<17}{check.detail}"])
    print_result(as_json, checks, [])
    sys.exit(0 if all(check.ok for check in checks) else 1)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the shell's completion script. For bash: eval "$(edge-arm completion bash)"."""
    completion_class = get_completion_class(shell)
    assert completion_class
    click.echo(completion_class(context.find_root().command, {}, "edge-arm", "_EDGE_ARM_COMPLETE").source())


COMMANDS = (models_, config, consolidate, doctor, completion)
