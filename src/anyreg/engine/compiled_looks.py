"""One contrast's look, compiled, for intervals that are wanted after every row.

This is the linear algebra of `looks.py` for a single look. `setup` holds the numbers named below
and then the boundary's priors and shares. `fixed` (2k + 1, k) holds the whitened contrast, U₀, and
the rows that raised the rank. A look is written as the fields of `Geometry` named below.
"""

import math
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable

from anyreg.arrays import Floats
from anyreg.engine import formulas, solve
from anyreg.engine.formulas import (
    LONE_SHARE,
    cut,
    is_settled,
    rarity_of,
    spread_of,
    tail_factor,
    unseen_outlier,
)
from anyreg.engine.geometry import PRIOR_SCALES
from anyreg.engine.jit import compiled, inlined
from anyreg.engine.rows import TALLIES, tally_terms, variance_terms
from anyreg.engine.solve import or_one
from anyreg.online.theorem import log_martingale, threshold

for shared in (*formulas.JITABLE, variance_terms, tally_terms, or_one, log_martingale, threshold):
    register_jitable(error_model="numpy")(shared)


def _pick(condition: Any, yes: Any, no: Any) -> Any:
    return yes if condition else no


overload(solve.pick, strict=False)(lambda condition, yes, no: _pick)


START, BASE_ESTIMATE, ROUNDING, BEST_SPREAD, NOISY_SINCE, LOG_DET, KNOWN = range(7)
SLAB_SURPRISE, ELLIPSOID_SURPRISE, LEAST_SQUARE, BOUNDARY = range(7, 11)
ESTIMATE, STD_ERROR, LOWER, UPPER, VARIANCE, INFLATION, MIDDLE, ENERGY, SLAB, ALONG = range(10)
PRIORS = len(PRIOR_SCALES)
LOG_SCALES = np.log(PRIOR_SCALES)
CC, CP, PP, PENALTY, FIELDS = range(10, 10 + 5 * PRIORS, PRIORS)
# The log determinant is replaced by its tangent until Ω + U has changed by this share.
TANGENT_RANGE = 0.02


@inlined
def _eliminate(table: Floats, k: int, width: int) -> None:
    """Turn [A | B] into [pivots | A⁻¹B], for a positive-definite A of k rows."""
    for i in range(k):
        inverse = 1 / table[i, i]
        for j in range(np.uint64(i + 1), np.uint64(width)):
            table[i, j] *= inverse
        for row in range(k):
            factor = table[row, i] if row != i else 0.0
            for j in range(np.uint64(i + 1), np.uint64(width)):
                table[row, j] -= factor * table[i, j]


@inlined
def _boundary_square(setup: Floats, energy: float, work: Floats) -> float:
    """z² at W = `energy`, by Newton's method from the last one, which `work` keeps."""
    count, square = (len(setup) - BOUNDARY) // 2, work[-1, 0]
    for at in range(count):
        ratio = energy / setup[BOUNDARY + at]
        work[0, at], work[1, at] = (
            ratio / (1 + ratio),
            setup[BOUNDARY + count + at] / math.sqrt(1 + ratio),
        )
    if not square > 0:
        square = np.inf
        for at in range(count):
            square = min(
                square, threshold(-2 * math.log(work[1, at]), setup[SLAB_SURPRISE]) / work[0, at]
            )
    for _ in range(100):
        total, slope = 0.0, 0.0
        for at in range(count):
            part = work[1, at] * math.exp(log_martingale(square * work[0, at], 0.0))
            total, slope = total + part, slope + part * work[0, at] / 2
        step = (math.log(total) - setup[SLAB_SURPRISE]) * total / slope
        square -= step
        if abs(step) < 1e-5 * square:
            break
    work[-1, 0] = square
    return float(square)


@compiled
def _penalty(omega: Floats, fixed: Floats, scale: float, tangent: Floats, exact: bool) -> float:
    """log det(Ω + scale·U₀), or an upper bound from the last inverse, kept in `tangent`."""
    k, trace = len(omega), 0.0
    for i in range(k):
        for j in range(np.uint64(k)):
            trace += tangent[i, np.uint64(k) + j] * (omega[i, j] + scale * fixed[1 + i, j])
    if not exact and abs(trace - k) < TANGENT_RANGE * k:
        return float(tangent[0, 0] + trace - k)
    for i in range(k):
        for j in range(k):
            tangent[i, j], tangent[i, k + j] = omega[i, j] + scale * fixed[1 + i, j], i == j
    _eliminate(tangent, k, k if exact else 2 * k)
    log_det = 0.0
    for i in range(k):
        log_det += math.log(tangent[i, i])
    tangent[0, 0] = log_det
    return log_det


@compiled
def _look(
    n: int, moments: Floats, pull: Floats, energy: Floats, tallies: Floats, fixed: Floats,
    setup: Floats, room: tuple[Floats, Floats, Floats, Floats], exact: bool, out: Floats,
) -> None:  # fmt: skip
    k, (table, omega, tangents, work) = fixed.shape[1], room
    length, along = 0.0, 0.0
    for i in range(k):
        length, along = length + fixed[0, i] ** 2, along + fixed[0, i] * pull[i]
    along /= length
    for i in range(k):
        for j in range(k):
            table[i, j] = moments[0, i, j]
        table[i, k], table[i, k + 1] = moments[0, i, k], fixed[0, i]
        table[i, k + 2] = pull[i] - along * fixed[0, i]
    _eliminate(table, k, k + 3)
    estimate, left, middle, model = setup[BASE_ESTIMATE], moments[0, k, k], pull[k], 0.0
    for i in range(k):
        step, work[2, i], work[3, i] = table[i, k], table[i, k + 1], table[i, k + 2]
        estimate, model = estimate + step * fixed[0, i], model + work[2, i] * fixed[0, i]
        left, middle = left - step * moments[0, i, k], middle - step * pull[i]

    squares, cubes, fourths, known = tallies[0], tallies[1], tallies[2], setup[KNOWN]
    s2 = known or max(left, 0.0) / max(n - k, 1)
    mix = (known, 0.0, 0.0, 0.0) if known else (0.0, 1.0, s2, unseen_outlier(n, squares, fourths))
    cc, cp, pp, prior_cc, prior_cp, prior_pp, borrowed, lone = (
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
    )
    for i in range(k):
        c, p, prior_c, prior_p, own, anchored = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for j in range(np.uint64(k)):
            value = mix[0] * moments[0, i, j] + mix[1] * moments[1, i, j]
            omega[i, j] = value = value + mix[2] * moments[2, i, j] + mix[3] * moments[3, i, j]
            c, p, own = (
                c + value * work[2, j],
                p + value * work[3, j],
                own + moments[3, i, j] * work[2, j],
            )
            prior_c, prior_p = (
                prior_c + fixed[1 + i, j] * work[2, j],
                prior_p + fixed[1 + i, j] * work[3, j],
            )
            anchored += fixed[1 + k + i, j] * work[2, j]
        cc, cp, pp = cc + work[2, i] * c, cp + work[2, i] * p, pp + work[3, i] * p
        prior_cc, prior_cp = prior_cc + work[2, i] * prior_c, prior_cp + work[2, i] * prior_p
        prior_pp, borrowed, lone = (
            prior_pp + work[3, i] * prior_p,
            borrowed + work[2, i] * own,
            lone + anchored**2,
        )

    slab = mix[0] * energy[0] + mix[1] * energy[1] + mix[2] * energy[2] + mix[3] * energy[3]
    slab, inflation, noisy, usable = slab if slab > 0 else np.inf, 1.0, True, True
    if not known:
        noisy = left > setup[ROUNDING] ** 2
        inflation = tail_factor(n, squares, cubes, fourths, rarity_of(model, borrowed, k))
        slab *= tail_factor(n, squares, cubes, fourths, rarity_of(energy[0], energy[3], k))
        usable = is_settled(n, spread_of(squares, fourths), setup[BEST_SPREAD], setup[NOISY_SINCE])
        usable = usable and noisy and inflation < np.inf and lone / LONE_SHARE <= model
    plain = cc - mix[3] * borrowed
    out[ESTIMATE], out[STD_ERROR] = estimate, math.sqrt(plain) if noisy and plain > 0 else np.inf
    out[LOWER], out[UPPER] = -np.inf, np.inf
    if not (usable and cc > 0):
        return

    half_slab = (
        math.sqrt(slab * _boundary_square(setup, energy[0], work)) if slab < np.inf else slab
    )
    below, above, log_s2 = np.inf, np.inf, math.log(s2)
    for at in range(PRIORS):
        scale = PRIOR_SCALES[at] * s2
        penalty = _penalty(omega, fixed, scale, tangents[at], exact) - setup[LOG_DET]
        out[PENALTY + at] = max(penalty - k * (log_s2 + LOG_SCALES[at]), 0.0)
        radius = math.sqrt(inflation * threshold(out[PENALTY + at], setup[ELLIPSOID_SURPRISE]))
        forms = cc + scale * prior_cc, cp + scale * prior_cp, pp + scale * prior_pp
        out[CC + at], out[CP + at], out[PP + at] = forms
        below = min(below, cut(along, *forms, middle, half_slab, radius, -1.0))
        above = min(above, cut(along, *forms, middle, half_slab, radius, 1.0))
    least = math.sqrt(setup[LEAST_SQUARE] * cc)
    out[LOWER], out[UPPER] = estimate - max(below, least), estimate + max(above, least)
    out[VARIANCE], out[INFLATION], out[MIDDLE] = cc, inflation, middle
    out[ENERGY], out[SLAB], out[ALONG] = energy[0], slab, along


@inlined
def _room(k: int) -> tuple[Floats, Floats, Floats, Floats]:
    return (
        np.empty((k, k + 3)),
        np.empty((k, k)),
        np.zeros((PRIORS, k, 2 * k)),
        np.zeros((5, max(k, 8))),
    )


@compiled
def ends_now(
    n: int,
    sums: Floats,
    tallies: Floats,
    base: Floats,
    vectors: Floats,
    fixed: Floats,
    setup: Floats,
) -> tuple[float, float]:
    """The interval after an open epoch's `sums`. `vectors` holds its base's pull, energy and a."""
    k, moments, state = fixed.shape[1], base.copy(), vectors.copy()
    for kind in range(len(moments)):
        factor = setup[START] if kind == 3 else 1.0
        for i in range(k + 1):
            product = 0.0
            for j in range(k + 1):
                moments[kind, i, j] += factor * sums[min(kind, 2), i, j]
                product += factor * sums[min(kind, 2), i, j] * state[2, j]
            state[0, i] += product * (kind == 0)
            state[1, kind] += product * state[2, i]
    out = np.empty(FIELDS)
    _look(n, moments, state[0], state[1], tallies, fixed, setup, _room(k), True, out)
    return out[LOWER], out[UPPER]


@compiled
def follow(
    n: int, step: int, frozen: Floats, moved: Floats, tallies: Floats, moments: Floats,
    vectors: Floats, fixed: Floats, setup: Floats, out: Floats,
) -> None:  # fmt: skip
    """A look at row `n` and after each row, where that is a multiple of `step`.

    The rows are given as [z, e] in their epoch's `frozen` frame, and `moved` to that of `moments`.
    """
    k, rank, start, at = fixed.shape[1], frozen.shape[1] - 1, int(setup[START]), 0
    pull, energy, room = vectors[0], vectors[1], _room(k)
    for row in range(len(frozen) + 1):
        if (n + row) % step == 0:
            _look(n + row, moments, pull, energy, tallies, fixed, setup, room, False, out[at])
            at += 1
        if row == len(frozen):
            return
        leverage, w = 0.0, 0.0
        for j in range(rank):
            leverage, w = leverage + frozen[row, j] ** 2, w + frozen[row, j] * vectors[2, j]
        shrunken, borrowed = variance_terms(leverage, frozen[row, rank], start, n + row - start)
        for kind, weight in enumerate((1.0, shrunken**2, borrowed, borrowed * start)):
            energy[kind] += weight * w * w
            for i in range(k + 1 if weight else 0):
                scaled = weight * moved[row, i]
                for j in range(np.uint64(k + 1)):
                    moments[kind, i, j] += scaled * moved[row, j]
        for i in range(k + 1):
            pull[i] += w * moved[row, i]
        terms = tally_terms(leverage, frozen[row, rank], shrunken)
        for i in range(TALLIES):
            tallies[i] += terms[i]
