"""A bounded sample of one column's values, and whether those that recur keep their arm."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from pandas import factorize

from anyreg.arrays import Floats, Integers

# Bounds the memory and the saved state: 96 KB for each column that is still in question.
_MOST_ENTRIES = 4096
# Thinning spares so many values, so that an arm with 5% of them is still seen.
_FEWEST_VALUES = 512
# Above every hash.
_HASH_RANGE = 2.0**63
# The rival to independent rows lets this share of values, and of a value's rows, ignore its arm.
_CROSSING = 0.05
# Chance reaches this log likelihood ratio in about one column of a million.
_PROOF = 14.0
# A sample with this much earns its column a full reading.
_HINT = 2.0
# Leaves room for users who cross arms. Ramp-ups from control alone stay near 0.5 or below.
_LEAST_AGREEMENT = 0.7
# A launch that goes from 0% to 100% comes close to fixing each day's arm, so times need more.
_LEAST_AGREEMENT_OF_TIMES = 0.9
# Bounds the factor on the variance. The intervals' own slack absorbs less than this.
_LEAST_ROWS_EACH = 1.1
# Values beyond one for each arm. Fewer are likelier to be versions of the arms than stores.
_SPARE_VALUES = 3
# A value with most of an arm's rows, and so many times the rows of others, restates that arm.
_RESTATING_SIZE = 3
# Values with this share of the rows speak for their column, and the rest are strays.
_BULK = 0.8
# A column is given up below this agreement, once so many values have been seen in several arms.
_HOPELESS_AGREEMENT, _MANY_MIXED = 0.4, 30


class Loyalty(NamedTuple):
    """What a sample says of its column."""

    agreement: float = 0.0  # of two rows with one value: 0 by chance, 1 if they always agree
    evidence: float = 0.0  # the log likelihood ratio against independent rows
    rows_each: float = 1.0  # that share a row's value and arm, itself included
    spare_values: int = 0
    hopeless: bool = False
    one_arm: bool = False  # values recur, but there is no other arm to tell them by


@dataclass(frozen=True, eq=False)
class Recurrences:
    """`entries` (3, n) are hashes of a value, of a member (a row or unit) with it, and of its arm.

    An entry is kept if its value and its member hash into the lowest `value_share` and
    `member_share` of all hashes, so that a value is known again in any later batch.
    """

    entries: Integers
    of_times: bool = False
    value_share: float = 1.0
    member_share: float = 1.0
    rows_read: float = 0.0
    rows_passed: float = 0.0  # in the same batches, read or not

    def plus(self, entries: Integers, share: float, *, members_recur: bool) -> Self:
        """With the entries of rows that are this `share` of their batch. Negatives are blank."""
        read, entries = entries.shape[1], self._within(entries)
        if self.entries.shape[1]:
            entries = np.hstack([self.entries, entries])
        if members_recur:
            entries = entries.take(
                np.unique(entries[0] ^ (entries[1] >> 1), return_index=True)[1], 1
            )
        return replace(
            self,
            entries=entries,
            rows_read=self.rows_read + read,
            rows_passed=self.rows_passed + read / share,
        )

    def __add__(self, other: Self) -> Self:
        """Of other rows, each of which is a member of its own."""
        both = replace(
            self,
            value_share=min(self.value_share, other.value_share),
            member_share=min(self.member_share, other.member_share),
            rows_read=self.rows_read + other.rows_read,
            rows_passed=self.rows_passed + other.rows_passed,
        )
        return replace(both, entries=both._within(np.hstack([self.entries, other.entries])))

    def thinned(self) -> Self:
        """Within the bound: with fewer values if there are many, or else fewer members of each."""
        kept = self
        while kept.entries.shape[1] > _MOST_ENTRIES:
            if kept.entries.shape[1] - 1 - kept._repeats > _FEWEST_VALUES:
                kept = replace(kept, value_share=kept.value_share / 2)
            else:
                kept = replace(kept, member_share=kept.member_share / 2)
            kept = replace(kept, entries=kept._within(kept.entries))
        return kept

    @property
    def is_untried(self) -> bool:
        """Whether hardly any value has recurred, and those that have kept their arm."""
        few = self._repeats < (1 - _BULK) * (self.entries.shape[1] - 1)
        return few and (not self._repeats or self.loyalty.agreement >= _LEAST_AGREEMENT)

    @cached_property
    def _repeats(self) -> int:
        """How many entries have the value of an earlier one."""
        values = np.sort(self.entries[0])
        return int(np.count_nonzero(values[1:] == values[:-1]))

    @property
    def fixes_arm(self) -> bool:
        found = self.loyalty
        return self.may_fix_arm and found.evidence >= _PROOF and found.spare_values >= _SPARE_VALUES

    @property
    def may_fix_arm(self) -> bool:
        found = self.loyalty
        least = _LEAST_AGREEMENT_OF_TIMES if self.of_times else _LEAST_AGREEMENT
        hinted = found.agreement >= least and found.evidence >= _HINT and found.spare_values > 0
        return found.one_arm or (hinted and found.rows_each >= _LEAST_ROWS_EACH)

    @cached_property
    def loyalty(self) -> Loyalty:
        counts = self._counts()
        if not (counts.sum(0) > 1).any():
            return Loyalty()
        if len(counts) == 1:
            return Loyalty(one_arm=counts.shape[1] > 1)
        total, counts = counts.sum(), _without_restatements(counts)
        sizes, usable = counts.sum(0), counts.sum()
        if usable < (1 - _BULK) * total or len(counts) < 2 or sizes.max() < 2:
            return Loyalty()
        # Each value has one vote, or a stand-in such as "guest" would outvote all the users.
        shares = (counts / sizes).mean(1)
        by_chance = 1 - shares @ shares
        counts, sizes = counts.compress(sizes > 1, 1), sizes[sizes > 1]
        pairs = sizes * (sizes - 1)
        discord = 1 - (counts * (counts - 1)).sum(0) / pairs
        agreement, loyal = 1 - discord.mean() / by_chance, discord < by_chance / 2
        mixed_rows = (sizes - counts.max(0))[~loyal]
        few_and_large = sizes[~loyal].sum() > _BULK * total and (mixed_rows > _MANY_MIXED).sum() > 1
        # Among ids that otherwise occur once, two heavy users are no versions of the arms.
        spare = loyal.sum() + (1 if 2 * sizes.sum() < usable else -len(counts))
        sampled = self.member_share * self.rows_read / self.rows_passed
        return Loyalty(
            float(agreement),
            _log_likelihood_ratio(counts, shares),
            float(1 + pairs[loyal].sum() / total / sampled),
            int(spare),
            agreement < _HOPELESS_AGREEMENT and (len(mixed_rows) >= _MANY_MIXED or few_and_large),
        )

    def _counts(self) -> Integers:
        """The members of each arm and value: (arms, values)."""
        if not self._repeats:
            return np.zeros((0, 0), np.int64)
        (value, values), (arm, arms) = factorize(self.entries[0]), factorize(self.entries[2])
        if len(arms) > _FEWEST_VALUES:
            return np.zeros((0, 0), np.int64)
        cells = np.bincount(arm * len(values) + value, minlength=len(arms) * len(values))
        return cells.reshape(len(arms), len(values))

    def _within(self, entries: Integers) -> Integers:
        kept = entries.min(0) >= 0
        for hashes, share in ((entries[0], self.value_share), (entries[1], self.member_share)):
            if share < 1:
                kept &= hashes < int(share * _HASH_RANGE)
        return entries if kept.all() else entries.compress(kept, 1)


def _without_restatements(counts: Integers) -> Integers:
    """Leave out values such as a variant's id, or the "none" of the control, and emptied arms."""
    sizes = counts.sum(0)
    leading = (2 * counts > counts.sum(1, keepdims=True)).any(0)
    others = sizes[~leading]
    usual = others @ others / max(others.sum(), 1)
    restating = leading & (sizes > _RESTATING_SIZE * usual) & (counts.max(0) > _BULK * sizes)
    counts = counts.compress(~restating, 1)
    return counts[counts.any(1)]


def _log_likelihood_ratio(counts: Integers, shares: Floats) -> float:
    """Each value draws an arm that its rows follow, against each row drawing its own."""
    log_stray, log_follow = np.log(_CROSSING), np.log(_CROSSING + (1 - _CROSSING) / shares)
    given_arm = counts * log_follow[:, None] + (counts.sum(0) - counts) * log_stray
    ratios = np.logaddexp.reduce(given_arm + np.log(shares)[:, None], axis=0)
    return float(np.logaddexp(np.log1p(-_CROSSING) + ratios, log_stray).sum())
