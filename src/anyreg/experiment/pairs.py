"""One arm against the control at one look: their means, pooled, weighted or within blocks."""

from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from anyreg.arrays import Floats
from anyreg.experiment.stream import ArmStream, Snapshot
from anyreg.inference.moments import Moments
from anyreg.inference.numerics import or_one

# The split is moving once its standardised CUSUM, or its blocks' scatter, passes this.
MOVING = 4.5
# Slower drift is caught by comparing within a few long stretches: pooling is dropped when that
# moves the estimate by this many standard errors.
STRETCHES, TOLERATED_BIAS = 12, 0.5
# Arms in runs this long, as a factor on the variance of their counts, were sorted.
SORTED = 20.0
# Fewer neighbouring rows cannot show whether arms come in runs.
LEAST_STEPS = 50
# How many rows' worth of an arm's total variance backs its variance within blocks.
PRIOR_ROWS = 10
# With fewer effective blocks, their scatter is too noisy to raise the variance.
LEAST_BLOCKS = 10
# Weights may fall short of the rows by this share, as rounded propensities make them.
LACKING = 0.05


class Method(Enum):
    """How two arms were compared, or why they could not be."""

    POOLED = auto()
    WEIGHTED = auto()
    BLOCKS = auto()
    SORTED = auto()
    UNEVEN_PASSES = auto()
    NO_ROWS = auto()
    NO_SHARED_PERIOD = auto()
    NO_OVERLAP = auto()


@dataclass(frozen=True)
class Pair:
    """Means (2, m) and one row's covariances (2, m, m) of the values, the control's first.

    A mean's covariance is `scale` times its rows', and rests on 1/`share` of them. `within` is the
    scatter over all arms that covariates' slopes are fitted to, with `freedom` degrees of freedom.
    `scatter`, if given, is the covariance of the means' difference as the blocks show it,
    less that estimate's own standard error.
    """

    method: Method
    means: Floats
    covariances: Floats
    scale: Floats
    share: Floats
    within: Floats
    freedom: float
    totals: Moments
    scatter: Floats | None = None


def pooled(stream: ArmStream, look: Snapshot, arms: list[int]) -> Pair | None:
    """Plain or inverse-propensity means, over the rows since both arms had started."""
    totals = look.totals
    if max(arms) >= len(totals.count) or not totals.count[arms].all():
        return None
    if late := [stream.started[arm] for arm in arms if arm in stream.started]:
        totals = totals - max(late, key=lambda start: int(start.count.sum()))
        if not totals.count[arms].all():
            return None
    first, second = totals.products[:, 0], totals.products[:, 1]
    means = first[:, 0] / or_one(first[:, 0, :1])
    within = np.sum(first - first[:, 0, :, None] * means[:, None], axis=0)[1:, 1:]
    within *= first[:, 0, 0].sum() / second[:, 0, 0].sum()
    centring = np.eye(len(within) + 1)[1:] - means[arms, 1:, None] * np.eye(len(within) + 1)[0]
    mass, squares = first[arms, 0, 0], second[arms, 0, 0]
    scale = squares / mass**2
    divisor = squares * or_one(1 - scale)
    # Each arm's weights should add up to all the rows. If not, some rows could never have had it.
    lacking = totals.count.sum() - mass
    gaps = (lacking > LACKING * totals.count.sum()) & (lacking**2 > MOVING**2 * (squares - mass))
    return Pair(
        method=(Method.NO_OVERLAP if gaps.any() else Method.WEIGHTED)
        if stream.weighted
        else Method.POOLED,
        means=means[arms, 1:] + stream.origins(arms, means.shape[1]),
        covariances=centring @ second[arms] @ centring.mT / divisor[:, None, None],
        scale=scale,
        share=totals.fourth[arms] / squares**2,
        within=within,
        freedom=float(totals.count.sum() - np.count_nonzero(totals.count)),
        totals=totals,
    )


class Blocks:
    """The block sums (blocks, arms, m) of one look, and what they show of the split."""

    def __init__(self, stream: ArmStream, look: Snapshot) -> None:
        arms, width = look.open_block.shape
        closed = stream.blocks[: look.closed, :arms, :width]
        self.cells, self._stream = np.concatenate([closed, look.open_block[None]]), stream
        # Arms that come in runs, as households do, make their counts vary more.
        shares = look.totals.count / max(look.n, 1)
        switching = max(look.switches, 1) / max(float(look.steps * (1 - shares @ shares)), 1e-9)
        self.stickiness = max(2 / switching - 1, 1.0) if look.steps >= LEAST_STEPS else 1.0
        self.in_runs = (self.stickiness - 1) ** 2 * look.switches > MOVING**2

    @property
    def sorted(self) -> bool:
        return self.stickiness > SORTED

    def split_moves(self, arms: list[int]) -> bool:
        counts, stickiness = self.cells[:, arms, 0], 1.0 if self.sorted else self.stickiness
        sizes, total = counts.sum(axis=1), counts.sum()
        share = counts[:, 1].sum() / total
        variance, excess = share * (1 - share) * stickiness, counts[:, 1] - share * sizes
        before, used = np.cumsum(sizes), sizes > 0
        # Two rows of slack keep a rare arm's Poisson tail from passing for drift.
        cusum = np.maximum(np.abs(np.cumsum(excess)) - 2, 0) ** 2
        if np.any(cusum > MOVING**2 * variance * before * (total - before) / total):
            return True
        scatter = np.sum(excess[used] ** 2 / sizes[used]) / variance
        noise = np.sqrt(np.sum(2 + 1 / (variance * sizes[used])))
        return bool(scatter > used.sum() + MOVING * noise)

    def biases(self, plain: Pair, arms: list[int], columns: list[int]) -> bool:
        """Whether pooling differs materially from comparing within long stretches."""
        edges = np.unique(np.arange(STRETCHES) * len(self.cells) // STRETCHES)
        weights, _, means = self._means(np.add.reduceat(self.cells[:, arms], edges), arms)
        gap = np.diff(
            np.tensordot(weights, means, 1) / or_one(weights.sum()) - plain.means, axis=0
        )[0]
        variance = plain.scale @ plain.covariances.diagonal(axis1=1, axis2=2)
        return bool(
            np.any((gap**2 > TOLERATED_BIAS**2 * variance)[columns] & (variance[columns] > 0))
        )

    def allowing_for_runs(self, plain: Pair, arms: list[int]) -> Pair:
        """Rows in a run of one arm may be one user's, so the blocks show the variance too."""
        if not self.in_runs:
            return plain
        cells, total = self.cells[:, arms], plain.totals.count[arms]
        errors = cells[..., 1:] - cells[..., :1] * cells[..., 1:].sum(axis=0) / total[:, None]
        weights = np.max(cells[..., 0] / total, axis=1)
        errors = errors[:, 1] / total[1] - errors[:, 0] / total[0]
        return replace(plain, scatter=_scatter(errors, weights / weights.sum()))

    def compare(self, plain: Pair, arms: list[int], method: Method) -> Pair:
        """Each block's difference, weighted by its precision n₀n₁/(n₀ + n₁)."""
        weights, counts, means = self._means(self.cells[:, arms], arms)
        if not weights.any():
            return replace(plain, method=Method.NO_SHARED_PERIOD)
        weights /= weights.sum()
        by_arm = self.cells.transpose(1, 0, 2)
        between = (by_arm / or_one(by_arm[..., :1])).mT @ by_arm
        within = (plain.totals.products[:, 0] - between)[:, 1:, 1:]
        freedom = plain.totals.count - np.count_nonzero(by_arm[..., 0], axis=1)
        backed = within[arms] + PRIOR_ROWS * plain.covariances
        mean = np.tensordot(weights, means, 1)
        errors = weights[:, None] * (means[:, 1] - means[:, 0] - (mean[1] - mean[0]))
        scale = weights**2 @ (1 / counts)
        return Pair(
            method=method,
            means=mean,
            covariances=backed / (freedom[arms] + PRIOR_ROWS)[:, None, None],
            scale=scale,
            share=weights**4 @ counts**-3 / scale**2,
            within=within.sum(axis=0),
            freedom=float(freedom.sum()),
            totals=plain.totals,
            scatter=_scatter(errors, weights),
        )

    def _means(self, cells: Floats, arms: list[int]) -> tuple[Floats, Floats, Floats]:
        counts = or_one(cells[..., 0])
        weights = cells[..., 0].prod(axis=1) / counts.sum(axis=1)
        origin = self._stream.origins(arms, cells.shape[2])
        return weights, counts, cells[..., 1:] / counts[..., None] + origin


def choose(plain: Pair, blocks: Blocks, arms: list[int], columns: list[int]) -> Pair:
    """Pool while the split is steady. Blocks are biased where arms follow recent outcomes."""
    if blocks.sorted:
        method = Method.UNEVEN_PASSES if blocks.split_moves(arms) else Method.SORTED
        return blocks.compare(plain, arms, method)
    if blocks.split_moves(arms) or blocks.biases(plain, arms, columns):
        return blocks.compare(plain, arms, Method.BLOCKS)
    return plain


def _scatter(errors: Floats, weights: Floats) -> Floats | None:
    """A sum's covariance from its blocks' errors, less that estimate's own standard error."""
    concentration = weights @ weights
    if concentration >= 1 / LEAST_BLOCKS:
        return None
    scatter: Floats = errors.T @ errors / ((1 - concentration) * (1 + np.sqrt(2 * concentration)))
    return scatter
