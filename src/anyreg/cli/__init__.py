"""The `anyreg` command: argument parsing and exit codes.

Nothing here imports the numerical libraries until a command runs, so `--help` is quick.
"""

import io
import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from cyclopts import App, CycloptsError, Parameter

from anyreg.cli.config import from_config
from anyreg.cli.evaluate_command import evaluate
from anyreg.cli.experiment_command import experiment
from anyreg.cli.fit_command import fit
from anyreg.cli.output import notify
from anyreg.cli.plan_command import plan
from anyreg.cli.startup import postpone_collection
from anyreg.errors import AnyregError

BAD_INPUT = 2
# What a shell reports for a process ended by SIGINT and by SIGPIPE.
INTERRUPTED = 130
CLOSED_PIPE = 141

app = App(
    name="anyreg",
    help="Anytime-valid regression: intervals and tests that stay right however often you look.",
    help_format="plaintext",  # Markdown would eat the * of a formula.
    default_parameter=Parameter(negative=(), json_list=False),
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
app.command(fit)
app.command(experiment, config=from_config)
app.command(plan)
app.command(evaluate)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default the one in `sys.argv`, and return its exit code."""
    if arguments is None:
        postpone_collection()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Pictures are only saved, and matplotlib would refuse a backend that a notebook has passed on.
    os.environ.pop("MPLBACKEND", None)
    try:
        code = app(arguments)
        sys.stdout.flush()
    except (AnyregError, CycloptsError) as error:
        notify(f"error: {error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        if isinstance(error, BrokenPipeError):
            _discard_output()
            return CLOSED_PIPE
        notify(f"error: {error.strerror or error}{f': {error.filename}' * bool(error.filename)}.")
        _discard_output()
        return BAD_INPUT
    return code or 0


def _discard_output() -> None:
    """Python flushes once more on exit, and would report the same error there."""
    with suppress(io.UnsupportedOperation):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
