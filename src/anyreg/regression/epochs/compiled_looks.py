"""One contrast's look, compiled, for intervals that are wanted after every row.

Only the linear algebra of `looks.py` is written again here, for a single look. The variance, the
boundary and the ends come from the general path's own functions.

`setup` holds the numbers named below and then the boundary's priors and shares. `fixed` (2k + 1, k)
holds the whitened contrast, U₀, and the rows that raised the rank. A look is written as the fields
of `Geometry` named below, and then the bets' charges.

`bets` (3, bets) holds their sizes, handicaps and charges for the closed epochs. Without bets it is
None, as `extremes` is, and numba compiles their branches away.
"""

import math

import numpy as np

from anyreg.arrays import Floats
from anyreg.inference.bets import betting_square
from anyreg.inference.boundary import mixture_square, slab_rows
from anyreg.inference.guard import is_settled
from anyreg.inference.jit import compiled, inlined, lean, share
from anyreg.inference.numerics import JITABLE
from anyreg.online.bernstein import charge, psi
from anyreg.online.theorem import log_martingale, threshold
from anyreg.regression.epochs.carriers import Carriers, guarded, pooled_shape
from anyreg.regression.epochs.charges import epoch_bounds, raise_extremes
from anyreg.regression.epochs.epoch import is_noisy
from anyreg.regression.epochs.geometry import PRIOR_SCALES
from anyreg.regression.epochs.intervals import BOUNDLESS, reach_of
from anyreg.regression.epochs.looks import is_usable, slab_variance_of, std_error_of
from anyreg.regression.epochs.row_terms import TALLIES, tally_terms, variance_terms
from anyreg.regression.epochs.variances import (
    LONE_SHARE,
    equal_mix,
    mean_square_of,
    observed_mix,
    robust_mix,
    student_allowance,
)

share(*JITABLE, variance_terms, tally_terms, log_martingale, threshold, psi, charge, raise_extremes)

START, BASE_ESTIMATE, ROUNDING, BEST_SPREAD, NOISY_SINCE, LOG_DET, KNOWN = range(7)
SLAB_SURPRISE, ELLIPSOID_SURPRISE, LEAST_SQUARE, SERIAL, BETTING_COST, SURPRISE = range(7, 13)
FOCUS, CONFIRMED, ONE_SIDED, LOPSIDED, UNLIKE = range(13, 18)
# Σw², Σw²r² and Σw²λ over the closed epochs.
CLOSED, BOUNDARY = 18, 21
SIZES, HANDICAPS, CHARGES = range(3)
ESTIMATE, STD_ERROR, LOWER, UPPER, VARIANCE, INFLATION, FREEDOM = range(7)
MIDDLE, WEIGHT_SQUARES, SLAB, SLAB_FREEDOM, ALONG = range(7, 12)
PRIORS = len(PRIOR_SCALES)
LOG_SCALES = np.log(PRIOR_SCALES)
CC, CP, PP, PENALTY, FIELDS = range(12, 12 + 5 * PRIORS, PRIORS)
# A call's matrices, the rows of `vectors`, and the rows of its `work`.
OMEGA, INVERSE, OUTER, TANGENTS = range(4)
WEIGHTED_ROWS, SQUARES_BY_TERM, WEIGHTS = range(3)
FITTED, OFF_TARGET, TRACES, LOG_DETS, LAST_SQUARE, DEBTS = range(6)
# The log determinant is replaced by its tangent until Ω + U has changed by this share.
TANGENT_RANGE = 0.02
# A call's matrices, the same and the moments with each matrix as one row, and its `work`.
Space = tuple[Floats, Floats, Floats, Floats]


@lean
def _invert(matrix: Floats, k: int) -> float:
    """Invert the leading k × k block, which is positive definite, and give its log det."""
    log_det = 0.0
    for i in range(k):
        inverse, log_det = 1 / matrix[i, i], log_det + math.log(matrix[i, i])
        matrix[i, i] = 1.0
        for j in range(np.uint64(k)):
            matrix[i, j] *= inverse
        for row in range(k):
            if row != i:
                factor, matrix[row, i] = matrix[row, i], 0.0
                for j in range(np.uint64(k)):
                    matrix[row, j] -= factor * matrix[i, j]
    return log_det


@inlined
def _mixed(mix: tuple[float, ...], one: float, own: float, lent: float) -> float:
    """A sum over the rows' variances, from the same sum over each of their terms."""
    return mix[0] * one + mix[1] * own + mix[2] * lent


@inlined
def _penalty(
    at: int, scale: float, fixed: Floats, room: Floats, cells: Floats, work: Floats, exact: bool
) -> float:
    """log det(Ω + scale·U₀), or an upper bound from the last inverse, which `room` keeps."""
    k, trace = fixed.shape[1], scale * work[TRACES, at]
    for j in range(np.uint64(cells.shape[1])):
        trace += cells[TANGENTS + at, j] * cells[OMEGA, j]
    if not exact and abs(trace - k) < TANGENT_RANGE * k:
        return float(work[LOG_DETS, at] + trace - k)
    for i in range(k):
        for j in range(k):
            room[TANGENTS + at, i, j] = room[OMEGA, i, j] + scale * fixed[1 + i, j]
    work[LOG_DETS, at], work[TRACES, at] = _invert(room[TANGENTS + at], k), 0.0
    for i in range(k):
        for j in range(k):
            work[TRACES, at] += room[TANGENTS + at, i, j] * fixed[1 + i, j]
    return float(work[LOG_DETS, at])


@lean
def _betting_square(
    vectors: Floats, setup: Floats, bets: Floats, extremes: Floats, debts: Floats, out: Floats
) -> float:
    """The bets' z². Their charges are written to `out`."""
    rank, up, down, length = len(extremes) // 2, 0.0, 0.0, 0.0
    for j in range(rank):
        a, high, low = vectors[WEIGHTS, j], extremes[j], -extremes[rank + j]
        up, down, length = up + max(a * high, a * low), down - min(a * high, a * low), length + a**2
    sums = vectors[SQUARES_BY_TERM]
    largest, errors, ones = epoch_bounds(
        max(up, down), length, extremes[-1], setup[KNOWN],
        sums[0] - setup[CLOSED], sums[1] - setup[CLOSED + 1], sums[2] - setup[CLOSED + 2],
    )  # fmt: skip
    for at in range(bets.shape[1]):
        out[FIELDS + at] = bets[CHARGES, at] + charge(bets[SIZES, at], largest, errors, ones)
        debts[at] = out[FIELDS + at] + bets[HANDICAPS, at]
    return float(betting_square(bets[SIZES], debts, slab_rows(sums[0]), setup[SLAB_SURPRISE]))


@lean
def _observed_variance(mix: tuple[float, ...], moments: Floats, work: Floats) -> float:
    """The contrast's variance under a mix of 1, r² and λ."""
    variance = 0.0
    for i in range(moments.shape[1] - 1):
        for j in range(moments.shape[1] - 1):
            term = _mixed(mix, moments[0, i, j], moments[1, i, j], moments[2, i, j])
            variance += work[FITTED, i] * term * work[FITTED, j]
    return variance


@lean
def _look(
    n: int, moments: Floats, vectors: Floats, tallies: Floats, fixed: Floats, setup: Floats,
    bets: Floats | None, extremes: Floats | None, space: Space, exact: bool, out: Floats,
) -> None:  # fmt: skip
    room, cells, terms, work = space
    k, length, along = fixed.shape[1], 0.0, 0.0
    for i in range(k):
        length, along = length + fixed[0, i] ** 2, along + fixed[0, i] * vectors[WEIGHTED_ROWS, i]
    along /= length
    estimate, left, middle, model = (
        setup[BASE_ESTIMATE],
        moments[0, k, k],
        vectors[WEIGHTED_ROWS, k],
        0.0,
    )
    for i in range(k):
        step, c, p = 0.0, 0.0, 0.0
        for j in range(np.uint64(k)):
            step, c = (
                step + room[INVERSE, i, j] * moments[0, k, j],
                c + room[INVERSE, i, j] * fixed[0, j],
            )
            p += room[INVERSE, i, j] * (vectors[WEIGHTED_ROWS, j] - along * fixed[0, j])
        work[FITTED, i], work[OFF_TARGET, i] = c, p
        estimate, model = estimate + step * fixed[0, i], model + c * fixed[0, i]
        left, middle = left - step * moments[0, i, k], middle - step * vectors[WEIGHTED_ROWS, i]

    squares, cubes, fourths, known = tallies[0], tallies[1], tallies[2], setup[KNOWN]
    s2 = known or mean_square_of(max(left, 0.0), n, k)
    mix = equal_mix(known) if known else robust_mix(s2)
    for j in range(np.uint64(cells.shape[1])):
        cells[OMEGA, j] = _mixed(mix, terms[0, j], terms[1, j], terms[2, j])
    cc = cp = pp = prior_cc = prior_cp = prior_pp = borrowed = lone = 0.0
    for i in range(k):
        c, p, prior_c, prior_p, own, anchored = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for j in range(np.uint64(k)):
            value = room[OMEGA, i, j]
            c, p, own = (
                c + value * work[FITTED, j],
                p + value * work[OFF_TARGET, j],
                own + moments[3, i, j] * work[FITTED, j],
            )
            prior_c, prior_p = (
                prior_c + fixed[1 + i, j] * work[FITTED, j],
                prior_p + fixed[1 + i, j] * work[OFF_TARGET, j],
            )
            anchored += fixed[1 + k + i, j] * work[FITTED, j]
        cc, cp, pp = (
            cc + work[FITTED, i] * c,
            cp + work[FITTED, i] * p,
            pp + work[OFF_TARGET, i] * p,
        )
        prior_cc, prior_cp = (
            prior_cc + work[FITTED, i] * prior_c,
            prior_cp + work[FITTED, i] * prior_p,
        )
        prior_pp, borrowed, lone = (
            prior_pp + work[OFF_TARGET, i] * prior_p,
            borrowed + work[FITTED, i] * own,
            lone + anchored**2,
        )

    ones, lent = vectors[SQUARES_BY_TERM, 0], vectors[SQUARES_BY_TERM, 3]
    mixed = _mixed(mix, ones, vectors[SQUARES_BY_TERM, 1], vectors[SQUARES_BY_TERM, 2])
    noisy, settled, lone_share = True, True, np.inf
    inflation = slab_inflation = allowance = slab_allowance = 1.0
    freedom = slab_freedom = float(n - k)
    if not known:
        noisy, lone_share = is_noisy(left, setup[ROUNDING]), LONE_SHARE
        settled = is_settled(n, squares, fourths, noisy, setup[BEST_SPREAD], setup[NOISY_SINCE])
        shape = pooled_shape(n, k, squares, cubes, fourths)
        carriers = Carriers(
            setup[FOCUS], setup[CONFIRMED], setup[ONE_SIDED], setup[LOPSIDED], setup[UNLIKE]
        )
        inflation, freedom = guarded(n, k, s2, shape, carriers, model, borrowed, cc)
        slab_inflation, slab_freedom = guarded(n, k, s2, shape, carriers, ones, lent, mixed)
        allowance = student_allowance(freedom, setup[SURPRISE])
        slab_allowance = min(student_allowance(slab_freedom, setup[SURPRISE]), BOUNDLESS)
    slab, plain = slab_variance_of(mixed, slab_inflation * setup[SERIAL]), cc
    if bets is not None:
        observed = observed_mix(max(left, 0.0), n, k, known)
        plain = min(_observed_variance(observed, moments, work), cc)
    out[ESTIMATE], out[STD_ERROR] = estimate, std_error_of(plain if noisy else 0.0)
    out[LOWER], out[UPPER] = -np.inf, np.inf
    serial = setup[SERIAL]
    if not is_usable(settled, cc, inflation * serial, lone, lone_share, model):
        return

    shares_at, log_s2 = (len(setup) + BOUNDARY) // 2, math.log(s2)
    priors, shares, last = setup[BOUNDARY:shares_at], setup[shares_at:], work[LAST_SQUARE, 0]
    square = mixture_square(
        priors,
        shares,
        slab_rows(ones),
        setup[SLAB_SURPRISE] + setup[BETTING_COST],
        last,
    )
    work[LAST_SQUARE, 0] = square
    for at in range(PRIORS):
        scale = PRIOR_SCALES[at] * s2
        penalty = _penalty(at, scale, fixed, room, cells, work, exact) - setup[LOG_DET]
        out[PENALTY + at] = max(penalty - k * (log_s2 + LOG_SCALES[at]), 0.0)
        forms = cc + scale * prior_cc, cp + scale * prior_cp, pp + scale * prior_pp
        out[CC + at], out[CP + at], out[PP + at] = (
            serial * forms[0],
            serial * forms[1],
            serial * forms[2],
        )
    cc *= serial
    if bets is not None and extremes is not None:
        debts = work[DEBTS, : bets.shape[1]]
        square, cc = min(square, _betting_square(vectors, setup, bets, extremes, debts, out)), plain
    ellipsoids = out[CC:CP], out[CP:PP], out[PP:PENALTY], out[PENALTY:FIELDS]
    levels = square, setup[ELLIPSOID_SURPRISE], setup[LEAST_SQUARE]
    if allowance < BOUNDLESS:
        cut, widened = (along, middle, slab_allowance * slab), allowance * inflation
        out[LOWER] = estimate - reach_of(ellipsoids, cut, levels, cc, widened, 0.0, -1.0)
        out[UPPER] = estimate + reach_of(ellipsoids, cut, levels, cc, widened, 0.0, 1.0)
    out[VARIANCE], out[INFLATION], out[FREEDOM], out[MIDDLE] = cc, inflation, freedom, middle
    out[WEIGHT_SQUARES], out[SLAB], out[SLAB_FREEDOM], out[ALONG] = ones, slab, slab_freedom, along


@compiled
def _fields(bets: Floats | None) -> Floats:
    return np.zeros(FIELDS if bets is None else FIELDS + bets.shape[1])


@inlined
def _space(moments: Floats, fields: Floats) -> Space:
    k = moments.shape[1] - 1
    room = np.zeros((TANGENTS + PRIORS, k + 1, k + 1))
    for i in range(k):
        for j in range(k):
            room[INVERSE, i, j] = moments[0, i, j]
    _invert(room[INVERSE], k)
    work = np.zeros((DEBTS + 1, max(k, len(fields))))
    return room, room.reshape(len(room), -1), moments.reshape(len(moments), -1), work


@compiled
def ends_now(
    n: int,
    sums: Floats,
    tallies: Floats,
    base: Floats,
    vectors: Floats,
    fixed: Floats,
    setup: Floats,
    bets: Floats | None,
    extremes: Floats | None,
) -> tuple[float, float]:
    """The interval after an open epoch's `sums`. `vectors` holds its base's Σwu, Σw² and a."""
    k, moments, state = fixed.shape[1], base.copy(), vectors.copy()
    for kind in range(len(moments)):
        factor = setup[START] if kind == 3 else 1.0
        for i in range(k + 1):
            product = 0.0
            for j in range(k + 1):
                moments[kind, i, j] += factor * sums[min(kind, 2), i, j]
                product += factor * sums[min(kind, 2), i, j] * state[WEIGHTS, j]
            state[WEIGHTED_ROWS, i] += product * (kind == 0)
            state[SQUARES_BY_TERM, kind] += product * state[WEIGHTS, i]
    out = _fields(bets)
    _look(n, moments, state, tallies, fixed, setup, bets, extremes, _space(moments, out), True, out)
    return out[LOWER], out[UPPER]


@lean
def _downdate(room: Floats, work: Floats, moved: Floats, row: int) -> None:
    """V⁻¹ after one more row, by Sherman and Morrison."""
    k, scale = moved.shape[1] - 1, 1.0
    for i in range(k):
        total = 0.0
        for j in range(np.uint64(k)):
            total += room[INVERSE, i, j] * moved[row, j]
        work[FITTED, i], scale = total, scale + total * moved[row, i]
    for i in range(k):
        factor = work[FITTED, i] / scale
        for j in range(np.uint64(k)):
            room[INVERSE, i, j] -= factor * work[FITTED, j]


@compiled
def follow(
    n: int, step: int, frozen: Floats, moved: Floats, tallies: Floats, moments: Floats,
    vectors: Floats, fixed: Floats, setup: Floats, bets: Floats | None, extremes: Floats | None,
    out: Floats,
) -> None:  # fmt: skip
    """A look at row `n` and after each row, where that is a multiple of `step`.

    The rows are given as [z, e] in their epoch's `frozen` frame, and `moved` to that of `moments`.
    """
    k, rank, start, at = fixed.shape[1], frozen.shape[1] - 1, int(setup[START]), 0
    look = _fields(bets)
    room, cells, terms, work = space = _space(moments, look)
    for row in range(len(frozen) + 1):
        if step == 1 or (n + row) % step == 0:
            _look(
                n + row, moments, vectors, tallies, fixed, setup, bets, extremes, space, False, look
            )
            for field in range(out.shape[1]):
                out[at, field] = look[field]
            at += 1
        if row == len(frozen):
            return
        leverage, w = 0.0, 0.0
        for j in range(rank):
            leverage, w = leverage + frozen[row, j] ** 2, w + frozen[row, j] * vectors[WEIGHTS, j]
        if extremes is not None:
            raise_extremes(extremes, frozen[row], leverage)
        shrunken, borrowed = variance_terms(leverage, frozen[row, rank], start, n + row - start)
        for i in range(k + 1):
            own = moved[row, i]
            vectors[WEIGHTED_ROWS, i] += w * own
            for j in range(np.uint64(k + 1)):
                room[OUTER, i, j] = own * moved[row, j]
        for kind, weight in enumerate((1.0, shrunken**2, borrowed, borrowed * start)):
            vectors[SQUARES_BY_TERM, kind] += weight * w * w
            for j in range(np.uint64(cells.shape[1] if weight else 0)):
                terms[kind, j] += weight * cells[OUTER, j]
        _downdate(room, work, moved, row)
        counts = tally_terms(leverage, frozen[row, rank], shrunken)
        for i in range(TALLIES):
            tallies[i] += counts[i]
