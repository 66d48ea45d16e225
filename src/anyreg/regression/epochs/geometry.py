"""The few numbers that fix an interval, whatever its level."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from anyreg.arrays import Flags, Floats, Integers

# The ellipsoid's priors, in units of s²U₀. They share its level equally.
PRIOR_SCALES = np.array([1.0, 30.0, 1e3, 3e4])


@dataclass(frozen=True)
class Geometry:
    """The slab and the ellipsoids of some looks and contrasts, flattened to one last axis.

    The slab is |`middle` − Gᵀ(θ − θ̂)| ≤ z·√`slab_variance`, with W = `weight_squares`, and
    G = `along`·c + G⊥. The ellipsoids have the shapes M = V⁻¹(Ω+U)V⁻¹, one for each prior:
    `cc`, `cp` and `pp` are cᵀMc, cᵀMG⊥ and G⊥ᵀMG⊥. `inflation` multiplies their squared radii.
    `variance` is cᵀV⁻¹ΩV⁻¹c. With bets on a bounded outcome it is the squared standard error, and
    `charges` has a row for each bet.

    θ̂ lies `centre` above the reported `estimate`, and rests on `share` of its information.
    The contrast became estimable after `waited` rows. `units` counts the independent rows or
    clusters, and `freedom` and `slab_freedom` are the degrees of freedom of the two variances.

    `widening` is the factor on the width that errors which follow their neighbours call for. Only
    an estimated variance has taken it. `cause` says why the interval is unbounded, if it is.
    """

    n: Integers
    rank: Integers
    waited: Integers
    units: Integers
    freedom: Floats
    slab_freedom: Floats
    estimate: Floats
    centre: Floats
    share: Floats
    std_error: Floats
    usable: Flags
    cause: Integers
    widening: Floats
    variance: Floats
    inflation: Floats
    middle: Floats
    weight_squares: Floats
    slab_variance: Floats
    along: Floats
    cc: Floats
    cp: Floats
    pp: Floats
    penalty: Floats
    charges: Floats

    @classmethod
    def join(cls, parts: Iterable["Geometry"]) -> "Geometry":
        if len(parts := list(parts)) == 1:
            return parts[0]
        columns = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*(np.concatenate(column, axis=-1) for column in columns))

    @property
    def inflated_variance(self) -> Floats:
        return self.variance * self.inflation

    @property
    def known(self) -> "Geometry":
        """The entries that are usable."""
        return self if self.usable.all() else self[self.usable]

    def by_look(self, looks: int) -> list["Geometry"]:
        size = len(self.n) // looks
        return [self[at * size : (at + 1) * size] for at in range(looks)]

    def __getitem__(self, index: Any) -> "Geometry":
        return type(self)(*(part[..., index] for part in vars(self).values()))
