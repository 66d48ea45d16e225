"""The SQL for a quantile's `Histogram`: the sums in each bin, by look, arm and level of `by`."""

from anyreg.experiment.histograms import ROUNDER
from anyreg.experiment.sql.blueprint import Blueprint
from anyreg.experiment.sql.dialects import aliased, double, flag, rounded
from anyreg.experiment.sql.members import Members
from anyreg.experiment.sql.power_sums import MOST_CELLS
from anyreg.experiment.sql.scalars import least

BIN_SUMS = {
    "mass": "weight",
    "below_squares": "weight * weight * (2 * nth - 1)",
    "below_times_all": "weight * weight * everyone",
    "weight_squares": "weight * weight",
    "inexact": flag("bin <> amount"),
}


def histogram_statement(blueprint: Blueprint, column: int, aggregate: int | None) -> str:
    """Of an outcome `column`, or of the rows of a unit's `aggregate`.

    Units with no window are all counted anew at each look.
    """
    snapshots = bool(blueprint.unit and blueprint.time and not blueprint.plan.windows)
    members = Members(blueprint, runs=False, every_look=snapshots)
    members.values()
    chain, levels = members.chain, [f"by{at}" for at in range(len(blueprint.reader.by))]
    of_rows = aggregate is not None and not blueprint.known.one_row_each
    source, value = f"{chain.last} AS m", f"y{column}"
    if (cap := blueprint.quantities[column].cap) is not None:
        value = least(value, double(cap))
    if of_rows:
        source = f"{members.joinable(*['look'] * snapshots)} AS m"
        source += " JOIN anyreg_since AS s ON m.unit_id = s.unit_id"
        source, value = source + " AND s.look <= m.look" * snapshots, f"s.v{aggregate}"
    columns = {
        **{name: name for name in (*levels, "arm")},
        **({"unit_id": "m.unit_id"} if of_rows else {}),
        "look": "m.look" if snapshots else blueprint.look_of("moment"),
        "weight": "weight" if members.weighted else double(1),
        "amount": value,
    }
    chain.add("amounts", f"SELECT {aliased(columns)} FROM {source} WHERE kept = 1")
    chain.add(
        "binned",
        f"SELECT *, {rounded('amount', ROUNDER)} AS bin FROM {chain.last} WHERE amount IS NOT NULL",
    )
    own = "OVER (PARTITION BY unit_id, look"
    ranks = {"nth": f"ROW_NUMBER() {own} ORDER BY bin)", "everyone": f"COUNT(*) {own})"}
    chain.extend("ranked", ranks if of_rows else dict.fromkeys(ranks, "1"))
    keys = ", ".join([*levels, "look", "arm", "bin"])
    sums = aliased({name: f"SUM({term})" for name, term in BIN_SUMS.items()})
    return chain.ending(
        f"SELECT {keys}, {sums} FROM {chain.last} GROUP BY {keys} LIMIT {MOST_CELLS + 1}"
    )
