"""`anyreg fit --margins`."""

import os
from collections.abc import Callable

import anyreg
from anyreg.cli.run import DailyFlags
from anyreg.cli.shared_flags import ModelCalls, ResultFlags
from anyreg.errors import OptionError
from anyreg.reading.file import File

Answering = Callable[["anyreg.Regression"], ModelCalls]


def with_margins(
    answers: Answering, file: File, daily: DailyFlags, results: ResultFlags
) -> Answering:
    """These answers, with the marginal effects as the table that is printed."""
    if results.path or daily.follow:
        raise OptionError("--margins prints one table at the end: leave out --path and --follow.")

    def margins(model: "anyreg.Regression", simultaneous: bool) -> "anyreg.Table":
        from anyreg.regression.margins.of_formulas import RowsNeededError

        try:
            return model.margins(simultaneous=simultaneous)
        except RowsNeededError as error:
            path = str(file.path)
            is_pipe = path == "-" or (
                os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
            )
            if is_pipe or daily.state:
                raise OptionError(
                    f"{error} That is in Python; here, give a file of all the rows, and no --state."
                ) from error
            return model.margins(file, simultaneous=simultaneous)

    return lambda model: answers(model)._replace(
        tables=lambda simultaneous: {"margins": margins(model, simultaneous)}
    )
