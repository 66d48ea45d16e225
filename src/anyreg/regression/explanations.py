"""The sentences that explain a result."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from anyreg.arrays import Flags
from anyreg.inference.declared import Bounded, SubGaussian
from anyreg.regression.estimator import Estimates
from anyreg.regression.options import Options
from anyreg.report.notes import final_row, with_probability
from anyreg.wording import listed

SORTED = (
    "The rows look sorted by the outcome, or neighbouring rows share their errors, so their order "
    "is not an arrival order that the guarantee covers. If they were sorted, the last look is "
    "still a fixed-sample interval, but the path means nothing."
)
FEW_ROWS = (
    "So few rows cannot show whether the outcome varies more than the model says. If you can "
    "assume that it does not, as with counts of independent trials, noise='model' is exact."
)


def guarantee(options: Options, subject: str) -> str:
    """One sentence: that `subject` holds, when, whether exactly, and under what assumption."""
    when = f"at every look up to row {options.stop_at:,}" if options.stop_at else "at every look"
    if options.fixed:
        kind, design = "asymptotic", "that no covariate depends on an earlier outcome, and "
    else:
        kind, design = "exact at every n" if options.exact else "asymptotic", ""
        when += ", even if earlier outcomes steered the covariates"
    return (
        f"{with_probability(options.alpha)}, {subject} {when}; "
        f"the guarantee is {kind}, and assumes {design}{_errors(options)}."
    )


def _errors(options: Options) -> str:
    noise, rows = (
        options.noise,
        "rows in order of arrival whose errors have mean zero given the past",
    )
    if options.clustered:
        return "many independent clusters, within which errors may be related in any way"
    if noise == "model":
        return f"rows in order of arrival that follow the {options.family} model, its variance too"
    if options.family != "linear":
        return f"rows in order of arrival whose mean, if not variance, is the {options.family} one"
    if isinstance(noise, Bounded):
        return f"{rows} and outcomes within [{noise.low:g}, {noise.high:g}]"
    if isinstance(noise, SubGaussian):
        return f"{rows} and are sub-Gaussian with sigma {noise.sigma:g}"
    if noise == "gaussian":
        return f"{rows} and are normal with one variance"
    return f"{rows} and finite, possibly unequal, variances"


def about_options(options: Options, n: int, past_stop: int) -> list[str]:
    """What the options imply that the user may not expect."""
    applies = {
        "Clusters imply design='fixed'.": options.clustered,
        "design='fixed' changes nothing here: declared noise is exact for any design.": (
            options.design == "fixed" and options.declared
        ),
        **dict.fromkeys(final_row(options, n, past_stop), True),
        FEW_ROWS: options.family != "linear" and not options.exact and 0 < n < 50,
    }
    return [sentence for sentence, holds in applies.items() if holds]


def narrower_if_fixed(names: Sequence[str], which: Flags) -> list[str]:
    if not which.any():
        return []
    return [
        "Few or sorted rows make some intervals much wider than design='fixed' would: "
        f"{listed(list(compress(names, which)))}. Use it if no covariate depends on an earlier "
        "outcome."
    ]


def about_terms(names: Sequence[str], found: Estimates) -> list[str]:
    """Why some terms have no estimate, or no bounds."""
    if not found.n.any():
        return ["No rows have been used yet."]
    unidentified = np.isnan(found.estimate)
    separated = np.isinf(found.estimate)
    unbounded = np.isfinite(found.estimate) & (np.isinf(found.lower) | np.isinf(found.upper))
    silent = unbounded & np.isinf(found.std_error)
    reasons = {
        "Not identified by the rows so far, as when a column is empty or collinear": unidentified,
        "Separation: some group has had only one kind of outcome, such as no events, so there is "
        "no finite estimate and the interval is unbounded on that side": separated,
        "Unbounded, since the model fits every row exactly, or singles out clusters": silent,
        "Unbounded until more rows or clusters show the size of the noise": unbounded & ~silent,
    }
    return [
        f"{reason}: {listed(list(compress(names, which)))}."
        for reason, which in reasons.items()
        if which.any()
    ]
