"""Format version 2: every field of a saved model. `shapes.py` explains the notation.

These names are the format. They follow no class or attribute, and change only with a migration.
"""

from anyreg.state.shapes import (
    Array,
    ByName,
    Either,
    Index,
    Kinds,
    ListOf,
    Maybe,
    Number,
    Own,
    Size,
    floats,
    integers,
    times,
)

# A running test keeps the boundary that it began with, whatever later releases begin with.
MIXTURE = {"priors": floats("priors"), "shares": floats("priors")}
BOUNDARY = Own(Kinds({"mixture": MIXTURE, "flat": {"last_row": int}, "line": {"last_row": int}}))
SPENDING = {"power": float, "half_spent": float}  # of the level over the looks, with `looks`

# The constructors' arguments. Their values are checked by the constructors themselves.

NOISE = Either(
    str, Kinds({"bounded": {"low": float, "high": float}, "sub_gaussian": {"sigma": float}})
)
MONITORING = {
    "alpha": float,
    "horizon": Maybe(int),
    "stop_at": Maybe(Either(int, str)),
    "every": Maybe(int),
    "looks": Maybe(str),
}
FIT_SETTINGS = {"family": str, "noise": NOISE, "design": str, **MONITORING}
LINEAR_MODEL_SETTINGS = {"n_features": Size("width"), **FIT_SETTINGS}
REGRESSION_SETTINGS = {
    "formula": str,
    **{name: Maybe(str) for name in ("weights", "time", "cluster", "offset", "trials")},
    "independent": bool,
    **FIT_SETTINGS,
}
SHARES = Either(ListOf(float), ByName(float))
MARGIN = Maybe(Either(float, str))
EXPERIMENT_SETTINGS = {
    "arm": str,
    **{
        name: ListOf(str)
        for name in (
            "metrics",
            "covariates",
            "guardrails",
            "secondary",
            "by",
            "lower_is_better",
            "higher_is_better",
        )
    },
    **{name: Maybe(str) for name in ("control", "propensity", "unit", "time")},
    "split": Maybe(Either(SHARES, ByName(SHARES))),
    "pooled": Maybe(Number()),
    "independent": Maybe(Number()),
    "correction": str,
    "window": Maybe(Either(str, ByName(str))),
    "noise": NOISE,
    "margin": Either(MARGIN, ByName(MARGIN)),
    **MONITORING,
}
ARM_LABEL = Either(str, Number())
BANDIT_SETTINGS = {
    "arms": ListOf(ARM_LABEL),
    "n_features": Maybe(float),
    "seed": Maybe(Either(Number(), ListOf(Number()))),
    "formula": Maybe(str),
    "shared": Maybe(Number()),
    "family": str,
    "policy": str,
    "floor": float,
    "half_life": Maybe(float),
    "window": float,
    "default_reward": Maybe(Number()),
    "log": Maybe(Number()),
    "noise": NOISE,
    "kernel": Maybe(str),
    "norm": Maybe(float),
    "alpha": float,
}
POLICY_VALUE_SETTINGS = {
    "target": Maybe(Either(str, float, ByName(float))),
    "choice": Maybe(str),
    **dict.fromkeys(("arm", "reward", "propensity"), str),
    "predictions": Maybe(Either(ListOf(str), ByName(str))),
    "default_reward": Maybe(Number()),
    "compare": bool,
    "noise": NOISE,
    "alpha": float,
    "time": Maybe(str),
    "every": Maybe(float),
    "horizon": Maybe(float),
}

# How batches are read.

# A version of a file that `--state` has counted. Versions and copies of one file share `origin`.
WITNESSES = {
    "columns": ListOf(str, "compared"),
    "codes": integers("compared", "witnesses"),  # a hash of each cell
    "clock": Maybe(str),  # the column that the times are from
    "times": floats("witnesses"),
    "runs": integers("*"),  # a hash of the first rows in sequence, and of the last
    "bag": str,  # a digest of the rows in any order
    "by_time": integers("2", "*"),  # where the times are few: each one's hash, and its rows' digest
}
SOURCE = {
    "path": Maybe(str),  # None for a pipe
    "table": str,  # the name of a table of events, or ""
    "sheet": Maybe(Either(str, int)),
    "partition": ByName(Maybe(str)),
    "missing": ListOf(str),
    "origin": int,  # shared by the versions and copies of one file
    "rows": int,
    "size": int,
    "bytes": ByName(str),  # a digest for each length of prefix
    "content": Maybe(
        {
            "digests": ByName(str),
            "roles": ByName(Either("time", "id", "counter", "member", "constant", "value")),
            "telling": bool,
        }
    ),
    "witnesses": Maybe(WITNESSES),
    # What version 1 kept instead of the last two.
    "released": Maybe(
        {
            "cells": ByName(str),
            "opening": Maybe({"rows": int, "varied": bool, "used": str, "all": str}),
        }
    ),
}
COUNTS = {
    **dict.fromkeys(("read", "left_out", "zero_weight", "past_stop"), int),
    "missing": ByName(int),
    "left_out_by": ByName(int),
}
COLUMN_TYPE = {
    "column": str,
    "role": Either("number", "label", "either"),
    "type": Either("number", "flag", "date", "text", "codes"),
}
COLUMNS = {
    "types": ListOf(COLUMN_TYPE),
    "missing_words": ByName(str),
    "counts": COUNTS,
    "rows_until_stop": Maybe(int),
    "zoned": bool,
    "whole_days": Maybe(bool),
    "first_tick": Maybe(Number()),  # the first row's day or hour, with `looks`
    "last_time": Maybe(times("1")),
    # The time column's zone: a name, or else (from which microsecond, seconds ahead of UTC).
    "zone": {"name": Maybe(str), "changes": integers("*", "2")},
}
# Some factors, multiplied. One that is `reduced` leaves out its first level.
PRODUCT = {"factors": ListOf(Index("factors"), "order"), "reduced": ListOf(bool, "order")}
DESIGN = {
    "factors": ListOf({"text": str, "is_column": bool}, "factors"),
    "terms": ListOf(ListOf(Index("factors"))),
    "awaits_columns": bool,  # for `.`
    # For each factor, once a row has come. A numeric one's names are its columns' suffixes.
    "levels": ListOf({"categorical": bool, "names": ListOf(str), "seen": ListOf(str)}),
    "orders": ByName(ListOf(str)),  # by factor, where its column declares one
    "products": ListOf(ListOf(PRODUCT)),  # for each term
    "columns": ListOf({**PRODUCT, "levels": ListOf(int, "order")}),
}
READER = {
    "columns": COLUMNS,
    "design": Own(DESIGN),
    "constants": ByName(ByName(Maybe(Either(Number(), str, ListOf(float))))),  # by transform
}
CANDIDATE = {"column": str, "period": Maybe(Either("minute", "hour", "day"))}
RECURRENCES = {
    "entries": integers("3", "*"),  # hashes of a value, of its row or unit, and of its arm
    "of_times": bool,
    **dict.fromkeys(("value_share", "member_share", "rows_read", "rows_passed"), float),
}
UNIT_SEARCH = {
    "rows": int,
    "cleared": ListOf(CANDIDATE),
    "candidates": ListOf(CANDIDATE | RECURRENCES),
    "ramped_along": Maybe(str),
}
# Sums over the steps from each outcome to the next.
ORDER = {
    **dict.fromkeys(("first", "last", "weight", "squares"), float),
    **dict.fromkeys(("rows", "rises", "falls"), int),
}

# Regression. A row [x, y] has `size` entries, and is [z, e, leftovers] once it is whitened.

FRAME = {
    "size": Size("size"),
    "rank": Size("rank"),
    "offset": floats("size"),
    "anchor": Index("size"),
    "anchor_value": float,
    "basis": floats("size", "size"),
    "slack": floats("size-rank"),
}
FIT = {**FRAME, "root": floats("*", "size"), "column_order": integers("size", below="size")}
# Σr², Σr³ and Σr⁴ of the shrunken residuals, the well-predicted rows, and their Σe².
TALLIES = floats("5")
PRIOR = {"prior_root": floats("rank", "size"), "prior_log_det": float}
EPOCH = {
    "start": int,
    "end": int,
    "frame": FRAME,
    "sums": floats("3", "before+1", "before+1"),
    "blocks": floats("2", "*", "rank+1"),
    "transport": floats("before+1", "rank+1"),
    "novel_rows": floats("*", "rank"),
    **PRIOR,
    "log_det_whitener": float,
    "tallies": TALLIES,
    "extremes": Maybe(floats("before+before+1")),  # kept where there are bets
    "residual_sum": float,
}
OPEN_EPOCH = {
    "start": int,
    "frozen": Own(FIT),
    "span": FIT,
    "sums": floats("3", "size", "size"),
    "blocks": floats("2", "27", "size"),
    "novel_rows": floats("*", "size"),
    **PRIOR,
    "tallies": TALLIES,
    "extremes": Maybe(floats("*")),
}
LEDGER = Own(
    {
        "rows": int,
        "epochs": ListOf(EPOCH, "epochs"),
        "open_epoch": Own(OPEN_EPOCH),
        # The looks that `every` asks for. With no `base` of its own, one starts from that epoch.
        "looks": ListOf(
            {"epoch": Index("epochs+1"), "base": Maybe(EPOCH), "rows": ListOf(floats("*", "*"))}
        ),
        "next_scheduled_end": int,
        "next_end": int,
        "last_new_direction": Maybe(int),
    }
)
ROWS = {"values": floats("n", "*"), "clusters": integers("n"), "row_numbers": integers("n")}
KEPT_ROWS = {"settled": ListOf(ROWS), "loose": ListOf(ROWS), "pack_at": int}
SPAN = Own(
    {
        "rows": int,
        "marks": ListOf(int),
        "stages": ListOf({**FRAME, "start": int, "anchors": floats("rank", "size")}),
        # A root of the rows up to the last stage's start, and later rows' products in its frame.
        "root": floats("*", "columns"),
        "column_order": integers("columns", below="columns"),
        "products": floats("columns", "columns"),
    }
)
GLM_ROWS = {"design": SPAN, "rows": KEPT_ROWS, "first_offset": float}
LINEARISATION = {
    "rows": int,
    "frame": FRAME,
    "coefficients": floats("rank"),
    "covariance_root": floats("rank", "rank"),
    "weight_scale": float,
}
ESTIMATOR = Kinds(
    {
        "linear": {"ledger": LEDGER},
        "clustered": {"ledger": LEDGER, "rows": KEPT_ROWS, "first_row": floats("*")},
        "absorbed": {
            "count": int,
            "factors": int,  # so many of each row's values are its levels' numbers
            "marks": ListOf(int),  # the rows that end a period, with `looks`
            "rows": KEPT_ROWS,
            "first_row": floats("*"),
        },
        "exact_glm": {"history": GLM_ROWS},
        "working_glm": {
            "ledger": LEDGER,
            "history": GLM_ROWS,
            "linearisation": Maybe(Own(LINEARISATION)),
            "next_renewal": int,
            "passed_over_rows": bool,
        },
    }
)
BOUNDARIES = {
    "slab": BOUNDARY,
    "least_excess": float,
    "fixed_design": Own(MIXTURE),
    "spending": SPENDING,
    "bets": Maybe(Own({"sizes": floats("bets"), "shares": floats("bets")})),  # on a bounded outcome
}
FITTED = {"boundaries": BOUNDARIES, "estimator": ESTIMATOR, "order": ORDER}
LINEAR_MODEL = {**FITTED, "counts": COUNTS}
KERNEL_MODEL_SETTINGS = {"noise": NOISE, "norm": float, "alpha": float}
KERNEL_STEP = {"name": str, "parameters": ByName(Maybe(Either(float, str, ListOf(float))))}
KERNEL_MODEL = {
    "kernel": Maybe(ListOf(KERNEL_STEP)),  # operands before operators; none for a user's function
    "points": floats("n", "width"),
    "outcomes": floats("n"),
    "kernel_values": floats("n", "8"),  # against eight evenly spaced rows
    "names": Maybe(ListOf(str, "width")),
    "counts": COUNTS,
}
REGRESSION = {
    **FITTED,
    "reader": READER,
    "groups": Maybe(ByName(UNIT_SEARCH)),  # by variable
    # Of each column of absorbed factors and clusters, and then of their combinations.
    "levels": ListOf(ListOf(str)),
    "look_times": Maybe(times("*")),  # and last the time of the last row
}


# Experiments and policy values.


def moments(groups: str) -> dict[str, Array]:
    """For each group, sums of u = [1, values] less `origin`, with the weights w."""
    return {
        "counts": integers(groups),
        "origin": floats(groups, "m"),
        "products": floats(groups, "2", "m", "m"),  # Σ w·uuᵀ and Σ w²·uuᵀ
        "fourth_weights": floats(groups),
        "powers": floats(groups, "4", "outcomes"),  # Σy to Σy⁴
    }


# What each look adds. A key is a look, a segment, an arm, and a cohort or a block.
SUMMARIES = {
    "origin": floats("*", "m"),  # by arm
    "keys": integers("cells", "4"),
    "moments": moments("cells"),
    "changes": floats("cells", "linked", "linked"),  # Σ w²·u_old(u_new − u_old)ᵀ of units
    "block_keys": integers("blocks", "4"),
    "block_sums": floats("blocks", "m"),
}
# Outcomes that lack the same rows share their summaries, which are the sum of their parts.
KEPT = {
    "shared": ListOf({"first": int, "parts": ListOf(SUMMARIES), "joined": integers("*")}, "shared"),
    "shared_by": ListOf(Index("shared")),
}
# A tally counts the members, the neighbours with an order, those of them whose arms differ, and
# the members up to each arm's latest.
STREAM = {
    "segments": ListOf(KEPT),  # for each column of `by`
    # Of each quantile. A key is a look, a segment, an arm, the column of `by` and a bin.
    "histograms": ListOf({"keys": integers("bins", "5"), "sums": floats("bins", "5")}),
    **KEPT,
    "tallies": integers("looks", "*"),
    "tally": integers("1", "*"),
    "block_starts": integers("*"),
    "next_block": int,
    "late_arms": ListOf({"arm": int, "first_row": int}),
    "last": Maybe(dict.fromkeys(("arm", "moment", "step"), int)),
}
CAP = {
    "value": Maybe(float),
    "quantile": Maybe(float),
    "first_value": float,
    "histogram": integers("*"),
    "rows": int,
    "next_renewal": int,
}
UNITS = {
    "arms": integers("units", below="arm_names+1"),  # from 1, or 0 before it has had one
    "counted_from": floats("units"),  # the time at which each entered
    "crossed": Array("b", ("units",)),
    "changed": Array("b", ("units",)),  # since the last look
    "totals": floats("2", "aggregates", "units"),  # the values, and their number
    # The units that have had an arm, in that order. The first are settled: a look has had them.
    "entered": integers("entered", below="units"),
    "covariates": floats("*", "entered"),
    "weights": floats("*", "entered"),
    "levels": integers("*", "*"),  # by column of `by`, and place
    "values": ListOf(floats("3", "*")),  # the unit, time and value of the rows of each quantile
    "counts_units": bool,  # whether `stop_at` and `horizon` do
    "ended": bool,
    "matched": int,  # rows with no arm, of units that had entered
    "settled": Index("entered+1"),
    "settled_totals": floats("2", "aggregates", "entered"),
    "row_arms": Maybe(Own(STREAM)),  # not with a window
}
CALENDAR = {
    "rows": int,
    "next_look": int,
    "clock": {
        **dict.fromkeys(("time", "first"), Maybe(times("1"))),
        **dict.fromkeys(("moment", "step", "period"), int),
    },
    "look_rows": integers("looks"),
    "look_times": Maybe(times("looks")),
}
AGGREGATES = {
    "time": times("n"),
    "metric": integers("n"),
    "arm": integers("n", below="arm_names"),
    **{name: floats("n") for name in ("count", "mean", "variance")},
}
BLANKS = {
    "doubtful": ListOf(ByName(int)),  # for each metric, by arm
    "rows": ByName(int),  # by arm
    "blanks": ByName(int),  # by column
    "zeros": ByName(int),
}
SUMMED = {
    "rows": int,
    "calendar": CALENDAR,
    "caps": ListOf(CAP),
    "weighted": bool,
    "members": Own(STREAM),
    "units": Maybe(UNITS),
}
UNIT_COUNTS = {
    **dict.fromkeys(("seen", "entered", "crossed", "matched", "lookalikes"), int),
    "fed": ListOf(int),  # by aggregate
    "undefined": ListOf(int),  # by metric
    "open": ByName(int),  # by arm
}
QUERY = {
    **SUMMED,
    "row_arms": Maybe(Own(STREAM)),
    # Without the last period, and with it.
    "standings": ListOf({"blanks": BLANKS, "units": Maybe(UNIT_COUNTS), "caps": ListOf(CAP)}),
    "found": Maybe({"column": str, "period": Maybe(str), "rows_each": float}),  # a hidden unit
    "ramped_along": Maybe(str),
    **dict.fromkeys(("changing", "ended", "coarsened"), bool),
    "zoned": ListOf(str),  # tables
    "by_day": ByName(ByName(int)),
}
MONITOR = Kinds(
    {
        "rows": SUMMED,
        "aggregates": {"cumulative": Maybe(bool), "table": Maybe(AGGREGATES)},
        "query": QUERY,
    }
)
EXPERIMENT_READER = {
    **READER,
    "definitions": ListOf(str),  # what each metric means, once the columns are known
    # The table that each aggregate reads, "" for the exposures, and how each of events is read.
    "events": {
        "homes": ListOf(str),
        "tables": ByName(COLUMNS),
        "first_exposure": Maybe(times("1")),
        "days": ByName(ByName(int)),
    },
    "blanks": BLANKS,
    "period": int,  # the latest, with `looks`
    "earlier_blanks": BLANKS,
    "by_day": ByName(ByName(int)),  # the rows of each arm
    "unit_search": Maybe(UNIT_SEARCH),
    # A covariate that a row has lacked, and how many covariate columns precede its indicator.
    "indicators": ListOf({"factor": int, "place": int}),
}
EXPERIMENT = {
    "boundary": BOUNDARY,
    "spending": SPENDING,
    "reader": EXPERIMENT_READER,
    "control": Maybe(str),  # one that was neither named nor recognised, from version 1
    "arms": ListOf(str, "arm_names"),
    "units": ListOf(str, "units"),
    "levels": ListOf(ListOf(str)),  # of each column of `by`
    "orders": ListOf(ORDER),
    "monitor": Maybe(MONITOR),
}
STAKES = {
    "odds": floats("bets"),
    "shares": floats("bets"),
    "octaves": integers("bins"),
    "sums": floats("looks", "series", "2", "bins"),  # Σx and Σx²
}
POLICY_VALUE = {
    "boundary": BOUNDARY,
    "columns": COLUMNS,
    # At each scheduled look, and then at the last row: with every weight, and without huge ones.
    "moments": ListOf(moments("looks"), "3"),
    "stakes": Maybe(STAKES),  # while the rewards are bounded, or all 0 or 1
    **dict.fromkeys(("ones", "zeros"), int),  # counts of those rewards
    "next_look": int,
    "look_times": Maybe(times("looks")),
}

# Bandits. A model sees an intercept and `width` features.

ROUNDS = {
    "ids": integers("n"),  # −1 for another policy's round
    "tickets": integers("n"),  # the ids that users see
    "arms": integers("n", below="arms"),
    **{name: floats("n") for name in ("propensities", "rewards", "weights", "working_rewards")},
    "contexts": floats("n", "*"),
}
POLICY = {
    "seed": int,
    **dict.fromkeys(("first_id", "next_id", "awaited_from", "newest_answered"), int),
    **dict.fromkeys(("answered", "longest_delay", "set_aside"), int),
    **dict.fromkeys(("awaited_worth", "settle_at", "least_reward", "most_reward"), float),
    "believed": floats("2", "width+1"),  # the ends for each feature, and then for a reward
    **dict.fromkeys(("base", "sigma", "bonus"), float),
    "flat": bool,
    "centres": floats("width"),
    "inverse_scales": floats("width"),
    "products": floats("models", "width+2", "width+2"),
    "extremes": floats("2", "width"),
    "prior": floats("3"),
    "counts": floats("models"),
    "noise": floats("models"),
    "discounted_rows": float,
    "covariances": floats("models", "*"),  # lower triangles, row by row
    "coefficients": floats("models", "width+1"),
    "owed_plays": floats("models"),
    "radius_terms": floats("models"),
    "pending": Own(ROUNDS),
    "recent": Own(ROUNDS),
    "recent_summed": int,
    "refit_at": int,
    "learnt": int,
}
LANDMARKS = {
    **{name: floats("features") for name in ("centres", "scales")},
    "points": floats("landmarks", "features"),
    "whitener": floats("landmarks", "*"),
}
CELLS = ByName(Either(ListOf(Maybe(str), "n"), times("n")))
LOG = {
    "rounds": ListOf(ROUNDS),
    "cells": Own(CELLS),
    "waiting": Own({"ids": integers("n"), "cells": CELLS}),
}
ARM_ESTIMATORS = ListOf({"model": Index("models"), "estimator": ESTIMATOR})
BANDIT = {
    "arms": ListOf(ARM_LABEL, "arms"),
    "retired": ListOf(Index("arms")),
    "reader": Maybe(READER),
    "policy": POLICY,
    "kernel": Maybe({"landmarks": Own(LANDMARKS), "due": int, "reach": float}),
    "answers": {
        "boundaries": BOUNDARIES,
        "estimators": ARM_ESTIMATORS,
        "screen": {
            **dict.fromkeys(("rounds", "incomplete", "wild"), int),
            "recent": Own(ROUNDS),
            "believed": floats("2", "2", "*"),  # limits, and the extremes within them
        },
        # The first contexts, and regressions with bent and crossed features before the others.
        "linearity": {"first": floats("*", "*"), "rounds": int, "estimators": ARM_ESTIMATORS},
        "averages": {
            **{name: integers("arms") for name in ("first_ids", "rounds", "barred")},
            "moments": moments("arms"),
            "reward_range": floats("2"),
        },
        "first_context": floats("*"),
        "context_is_mean": bool,
        "contexts_varied": bool,
        "rows": int,
    },
    "recent_handed": int,  # to the answers and the log
    "closed_before": int,  # with a default reward, the first id that they have not had
    "log": Maybe(LOG),
}

MODEL = Kinds(
    {
        kind: {"settings": settings, "sources": ListOf(SOURCE), "state": state}
        for kind, settings, state in [
            ("array_regression", LINEAR_MODEL_SETTINGS, LINEAR_MODEL),
            ("formula_regression", REGRESSION_SETTINGS, REGRESSION),
            ("kernel_regression", KERNEL_MODEL_SETTINGS, KERNEL_MODEL),
            ("experiment", EXPERIMENT_SETTINGS, EXPERIMENT),
            ("bandit", BANDIT_SETTINGS, BANDIT),
            ("policy_value", POLICY_VALUE_SETTINGS, POLICY_VALUE),
        ]
    }
)
