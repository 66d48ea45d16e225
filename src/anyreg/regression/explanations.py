"""The sentences that explain a result."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from anyreg.arrays import Flags, Floats
from anyreg.inference.declared import Bounded, SubGaussian
from anyreg.regression.estimator import Estimates
from anyreg.regression.options import Options
from anyreg.regression.unbounded import Cause
from anyreg.report.notes import with_probability
from anyreg.wording import listed

SORTED = (
    "The rows look sorted by the outcome, so the path means nothing and only the last look is a "
    "fixed-sample interval. If this is their order of arrival, as with a running total, no "
    "interval holds: model the change from row to row."
)
REFUTED = (
    "Errors follow their neighbours, which the declared noise rules out, so these intervals do not "
    "hold. Leave out noise to allow for it."
)
PREDICTED_EFFECTS = (
    "Estimates include the absorbed effects. Those rest on single levels, so intervals are "
    "unbounded: use contrast for a difference within a level. A row has no estimate if a level is "
    "new, or if no chain of rows links its levels."
)
NEIGHBOURS_ONLY = "related at most to those of nearby rows, in order of arrival"
UNBOUNDED = {
    Cause.FEW_ROWS: "there are too few rows to show the size of the noise",
    Cause.EXACT_FIT: "the model fits every row exactly, so no noise has shown",
    Cause.LONE_ROW: "it rests on a level with one row, which cannot show its own noise",
    Cause.RARE_TERM: "only a few of the rows bear on it",
    Cause.FEW_RESIDUALS: "a few large residuals carry the noise, as with outliers or rare events",
    Cause.NEIGHBOURS: "errors follow their neighbours so closely that the rows count as only a few",
    Cause.FEW_CLUSTERS: "it rests on too few clusters",
    Cause.SINGLED_OUT: "the formula singles out whole clusters, whose errors then cancel",
    Cause.FEW_EVENTS: "too few rows or events bear on it",
}
# A widening below this factor does not show in the digits that a table prints.
VISIBLE_WIDENING = 1.01
FEW_ROWS = (
    "So few rows cannot show whether the outcome varies more than the model says. If you can "
    "assume that it does not, as with counts of independent trials, noise='model' is exact."
)
# Less negative weight than this is no reason to doubt the sign of a staggered treatment's effect.
NOTABLE_NEGATIVE_WEIGHT = 0.1


def guarantee(options: Options, subject: str, *, approximate: bool = False) -> str:
    """One sentence: that `subject` holds, when, whether exactly, and under what assumption."""
    when = options.when
    if options.fixed:
        kind, design = "asymptotic", "that no covariate depends on an earlier outcome, and "
    else:
        kind, design = "exact at every n" if options.exact and not approximate else "asymptotic", ""
        when += ", even if earlier outcomes steered the covariates"
    return (
        f"{with_probability(options.alpha)}, {subject} {when}; "
        f"the guarantee is {kind}, and assumes {design}{_errors(options)}."
    )


def averaged(rows: str, *, population: bool) -> str:
    """What follows the guarantee of marginal effects that differ between rows."""
    more = "and, if they are independent draws, over" if population else "and not over"
    return (
        f" A true value is the model's effect averaged over {rows}, {more} their population; "
        "their mix must settle as rows arrive."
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
        return f"the {options.family} mean, if not variance, and errors {NEIGHBOURS_ONLY}"
    if isinstance(noise, Bounded):
        return f"{rows} and outcomes within [{noise.low:g}, {noise.high:g}]"
    if isinstance(noise, SubGaussian):
        return f"{rows} and are sub-Gaussian with sigma {noise.sigma:g}"
    if noise == "gaussian":
        return f"{rows} and are normal with one variance"
    return f"errors of mean zero and finite, possibly unequal, variances, {NEIGHBOURS_ONLY}"


def about_options(options: Options, n: int) -> list[str]:
    """What the options imply that the user may not expect."""
    applies = {
        "Clusters imply design='fixed'.": options.clustered and not options.absorbs,
        "Absorbed effects imply design='fixed', which rules out a lagged outcome as a term.": (
            options.absorbs
        ),
        "With absorbed effects, rows do not inform alike, so a planned number of them narrows "
        "nothing.": options.absorbs and not options.looks and (options.horizon or options.last_row),
        "design='fixed' changes nothing here: declared noise is exact for any design.": (
            options.design == "fixed" and options.declared
        ),
        "looks narrows only the default noise: an exact interval pays for every row.": (
            options.looks and options.exact
        ),
        FEW_ROWS: options.family != "linear" and not options.exact and 0 < n < 50,
    }
    return [sentence for sentence, holds in applies.items() if holds]


def about_effects(levels: Mapping[str, int], cluster: str, singletons: int) -> list[str]:
    """What was absorbed, given each factor's number of levels."""
    each = [f"{name} ({count:,} level{'s' * (count != 1)})" for name, count in levels.items()]
    notes = [f"Absorbed effects: {listed(each)}. Errors are clustered by {cluster}."]
    if singletons:
        notes.append(
            f"Rows that are alone in a level count in n but bear on no term: {singletons:,}."
        )
    return notes


def staggered(names: Sequence[str], negative_weights: Floats) -> list[str]:
    if not (which := negative_weights > NOTABLE_NEGATIVE_WEIGHT).any():
        return []
    return [
        f"{listed(list(compress(names, which)))} starts at different times, so rows that were "
        "treated early serve as controls, and their effects count with negative weights that add "
        f"up to {negative_weights.max():.2f}. Unless the effect is the same in every period, the "
        "estimate may even have the wrong sign. Fit a term for each time since the start."
    ]


def narrower_if_fixed(names: Sequence[str], which: Flags) -> list[str]:
    if not which.any():
        return []
    return [
        "Few or sorted rows make some intervals much wider than design='fixed' would: "
        f"{listed(list(compress(names, which)))}. Use it if no covariate depends on an earlier "
        "outcome."
    ]


def widened(names: Sequence[str], widening: Floats) -> list[str]:
    """By how much serial correlation has widened the last look's intervals."""
    which = np.isfinite(widening) & (widening > VISIBLE_WIDENING)
    if not which.any():
        return []
    factors = [f"{name} ×{widening[at]:.2f}" for at, name in enumerate(names) if which[at]]
    return [
        f"Errors follow their neighbours, so intervals were widened: {listed(factors)}. If a "
        "column such as a user or a store groups the related rows, give it as cluster."
    ]


def about_terms(names: Sequence[str], found: Estimates) -> list[str]:
    """Why some terms have no estimate, or no bounds."""
    if not found.n.any():
        return ["No rows have been used yet."]
    absorbed = np.isnan(found.estimate) & (found.cause == Cause.ABSORBED)
    unidentified = np.isnan(found.estimate) & ~absorbed
    separated = np.isinf(found.estimate)
    unbounded = np.isfinite(found.estimate) & (np.isinf(found.lower) | np.isinf(found.upper))
    reasons = {
        "Absorbed by the effects after |, which leave it no variation of its own, so there is no "
        "estimate": absorbed,
        "Not identified by the rows so far, as when a column is empty or collinear": unidentified,
        "Separation: some group has had only one kind of outcome, such as no events, so there is "
        "no finite estimate and the interval is unbounded on that side": separated,
        **{
            f"Unbounded, since {reason}": unbounded & (found.cause == cause)
            for cause, reason in UNBOUNDED.items()
        },
    }
    return [
        f"{reason}: {listed(list(compress(names, which)))}."
        for reason, which in reasons.items()
        if which.any()
    ]
