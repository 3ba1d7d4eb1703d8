"""The `jaxzeta` command: its subcommands, error messages and exit status.

Importing this module imports neither JAX, SciPy nor Matplotlib.
"""

import gc
import os
import sys
from typing import Annotated, NoReturn

import typer

from jaxzeta.cli.compilation_cache import enable_compilation_cache
from jaxzeta.cli.numbers import rejoin_lists
from jaxzeta.cli.score import score
from jaxzeta.cli.signals import INTERRUPTED_STATUS, install_signal_handlers
from jaxzeta.cli.sweep import sweep
from jaxzeta.validation.errors import ArgumentError
from jaxzeta.version import VERSION

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(sweep)
app.command()(score)


@app.callback(invoke_without_command=True)
def print_overview(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Learning progress ζ for Dirichlet transition models."""
    if context.invoked_subcommand is None:
        print(f"jaxzeta {VERSION}" if version else context.get_help())


def run(arguments: list[str]) -> int:
    """Run a command and return its exit status. Invalid input is reported in one line."""
    is_repeatable = _get_options(arguments[0] if arguments else "")
    try:
        _check_repetitions(arguments, is_repeatable)
        status = app(rejoin_lists(arguments), prog_name="jaxzeta", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _report_error(error.format_message(), 2)
    except ArgumentError as error:
        option = "--" + error.argument.replace("_", "-")
        name = option if option in is_repeatable else error.argument
        return _report_error(f"{name} {error.problem}", 2)
    except ValueError as error:
        return _report_error(str(error), 2)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        return _report_error(message, 1)
    except RuntimeError as error:
        from jax.errors import JaxRuntimeError  # noqa: PLC0415

        if not isinstance(error, JaxRuntimeError):
            raise
        return _report_error(f"the device or another process failed: {error}", 1)
    return _report_error("interrupted", status) if status == INTERRUPTED_STATUS else status


def _get_options(command_name: str) -> dict[str, bool]:
    """Return the options of a subcommand, each with whether it may be repeated."""
    command = typer.main.get_group(app).commands.get(command_name)
    return {
        option: parameter.multiple or getattr(parameter, "is_flag", False)
        for parameter in (command.params if command else [])
        for option in parameter.opts
        if option.startswith("--")
    }


def _check_repetitions(arguments: list[str], is_repeatable: dict[str, bool]) -> None:
    """Raise `ValueError` for a repeated option of which Typer would keep only the last value.

    A later --out overrides an earlier one: it discards no input, and the command prints the path.
    """
    names = [word.partition("=")[0] for word in arguments]
    for option, repeatable in is_repeatable.items():
        if not repeatable and option != "--out" and (count := names.count(option)) > 1:
            raise ValueError(f"{option} takes one value, but is given {count} times")


def _report_error(message: str, status: int) -> int:
    print(f"jaxzeta: {message.splitlines()[0]}", file=sys.stderr)
    return status


def main() -> NoReturn:
    """Configure the process, run the command in `sys.argv`, and exit."""
    try:
        install_signal_handlers()
        enable_compilation_cache()
        gc.set_threshold(200_000)  # Importing and tracing allocate many objects, and free few.
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = _report_error("interrupted", INTERRUPTED_STATUS)
    if status:
        # Finalising the interpreter aborts if XLA is still running, and waits for lost processes.
        try:
            sys.stdout.flush()
        finally:
            os._exit(status)
    gc.freeze()  # Otherwise the final collection traverses all of JAX's modules.
    sys.exit(0)
