"""The sums of an experiment, from format version 1. Frozen, as `version_1.py` is.

That version kept the totals so far at each look. They become what each look adds: its own totals,
less those of the look before.
"""

import math
from datetime import datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

Document = dict[str, Any]
_SUMS = {"counts": "count", "products": "products", "fourth_weights": "fourth", "powers": "powers"}


class _Look(NamedTuple):
    """One outcome's totals at a look, and the stream that has their origins and blocks."""

    snapshot: Any
    stream: Any


def saved_time(value: Any) -> Any:
    """A date past the year 9999 was kept as its microseconds."""
    if value is None:
        return None
    return np.array([value], "datetime64[us]" if isinstance(value, datetime | int) else None)


def saved_monitor(monitor: Any) -> Document:
    source, looks, time = monitor.source, monitor.looks, saved_time(monitor.time)
    clock = {"time": time, "first": None, "moment": monitor.moment, "step": monitor.moment}
    times = [saved_time(look.time) for look in looks if time is not None]
    own = (
        _rows(source.streams, [[view.snapshot for view in look.views] for look in looks])
        if source.CLASS == "RowSums"
        else _units(source, looks)
    )
    return own | {
        "kind": "rows",
        "rows": monitor.rows,
        "calendar": {
            "rows": monitor.rows,
            "next_look": monitor.due,
            "clock": clock | {"period": 0},
            "look_rows": np.array([look.rows for look in looks], np.int64),
            "look_times": np.concatenate(times) if times else None,
        },
        "caps": [_cap(cap, anchored=source.CLASS == "RowSums") for cap in source.caps],
        "weighted": any(stream.weighted for stream in source.streams),
    }


def _cap(cap: Any, *, anchored: bool) -> Document:
    """The steps of units' caps began anew at each look."""
    return {
        "value": cap.value if cap.value < math.inf else None,
        "quantile": cap.quantile,
        "first_value": cap.unit * anchored,
        "histogram": cap.histogram,
        "rows": cap.rows * anchored,
        "next_renewal": cap.due,
    }


def _rows(streams: list[Any], snapshots: list[list[Any]]) -> Document:
    # Streams that have parted since a look share the origins of the arms that they then had.
    columns = [
        [*(_Look(look[at], stream) for look in snapshots), _Look(stream.now, stream)]
        for at, stream in enumerate(streams)
    ]
    fullest = max(columns, key=lambda looks: looks[-1].snapshot.totals.count.sum())
    tallies, stream = _table([_tally(one.snapshot) for one in fullest]), fullest[-1].stream
    late: dict[int, int] = {}
    for one in streams:
        for arm, before in one.started.items():
            late[arm] = max(late.get(arm, 0), int(before.count.sum()))
    blocks, last = max(one.now.closed for one in streams), stream.previous
    members = _shared(columns, late, blocks, [np.zeros(0, np.int64)] * len(columns)) | {
        "tallies": tallies[:-1],
        "tally": tallies[-1:],
        "block_starts": np.zeros(blocks + 1, np.int64),
        "next_block": stream.due,
        "late_arms": [{"arm": arm, "first_row": row} for arm, row in late.items()],
        "last": last and _last(last.arm[0], 0 if last.moment is None else last.moment[0]),
    }
    return {"members": members, "units": None}


def _units(source: Any, looks: list[Any]) -> Document:
    """No unit is settled, so the next look takes the last one's sums out and adds them all."""
    firsts, count, width = source.firsts, source.count, len(source.firsts[-1].values)
    covariates = [np.pad(one.values, [(0, width - len(one.values)), (0, 0)]) for one in firsts]
    weights, moments = (
        None
        if getattr(firsts[0], name) is None
        else np.concatenate([getattr(one, name) for one in firsts])
        for name in ("weights", "moment")
    )
    arms = source.arm[:count].astype(np.int64)
    arrivals = _arrivals(arms, moments, weights)
    late = {one["arm"]: one["first_row"] for one in arrivals["late_arms"]}
    views = zip(*(look.views for look in looks), strict=True)
    columns = [[_Look(view.stream.now, view.stream) for view in own] for own in views]
    tallies = [max(_tally(view.stream.now) for view in look.views) for look in looks]
    # Each outcome had its own blocks, among the units that had a value.
    own_starts = [arrivals["block_starts"]] * len(source.caps)
    for at, counts in enumerate(source.totals[1, :, :count]):
        if len(members := np.flatnonzero(counts)):
            own = _arrivals(arms[members], None if moments is None else moments[members], None)
            own_starts[at] = np.append(0, members[own["block_starts"][1:]])
    starts = arrivals["block_starts"] = np.unique(np.concatenate(own_starts))
    joined = [np.flatnonzero(~np.isin(starts, own)) for own in own_starts]
    shared = (
        _shared(columns, late, None, joined)
        if looks
        else {"segments": [], "histograms": [], "shared": [], "shared_by": []}
    )
    units = {
        "arms": arms + 1,
        "counted_from": np.full(count, -np.inf),
        "crossed": source.crossed[:count],
        "changed": np.zeros(count, bool),
        "totals": source.totals[:, :, :count],
        "entered": np.arange(count),
        "covariates": np.hstack(covariates),
        "weights": np.zeros((0, count)) if weights is None else weights[None],
        "levels": np.zeros((0, 0), np.int64),
        "values": [],
        "counts_units": False,
        "ended": False,
        "matched": 0,
        "settled": 0,
        "settled_totals": source.totals[:, :, :count],
        "row_arms": _rows(source.streams[:1], [[look.views[0].rows] for look in looks])["members"],
    }
    return {"members": shared | arrivals | {"tallies": _table(tallies)}, "units": units}


def _arrivals(arms: Any, moments: Any, weights: Any) -> Document:
    """The blocks and late arms that a look at these units would have found."""
    change = np.diff(arms, prepend=arms[0])
    if moments is None:
        eligible = np.flatnonzero(change < 0)
    else:
        eligible = np.flatnonzero(np.diff(moments, prepend=moments[0]))
        change = change[eligible]
    marks, due = [], 64
    while len(eligible) and due <= eligible[-1]:
        marks.append(due)
        due += max(64, math.isqrt(due) // 2)
    last_rows = np.zeros(arms.max() + 1, np.int64)
    np.maximum.at(last_rows, arms, np.arange(1, len(arms) + 1))
    firsts = zip(*np.unique(arms, return_index=True), strict=True)
    return {
        "tally": _table([[len(arms), len(change), np.count_nonzero(change), *last_rows]]),
        "block_starts": np.unique(np.append(0, eligible[np.searchsorted(eligible, marks)])),
        "next_block": due,
        "late_arms": [
            {"arm": arm, "first_row": row}
            for arm, row in firsts
            if weights is not None and row > 12 * weights[row]
        ],
        "last": _last(arms[-1], 0 if moments is None else moments[-1]),
    }


def _last(arm: int, moment: int) -> Document:
    return {"arm": arm, "moment": moment, "step": moment}


def _tally(snapshot: Any) -> list[Any]:
    return [snapshot.totals.count.sum(), snapshot.steps, snapshot.switches, *snapshot.last_row]


def _table(rows: list[list[Any]]) -> Any:
    width = max(map(len, rows), default=3)
    return np.array([row + [0] * (width - len(row)) for row in rows], np.int64).reshape(-1, width)


def _shared(
    columns: list[list[_Look]], late: dict[int, int], blocks: int | None, joined: list[Any]
) -> Document:
    """With the number of closed `blocks`, these are rows, whose closed blocks never change."""
    firsts: list[int] = []
    while len(firsts) < len(columns):
        firsts += [len(firsts)] * max(columns[len(firsts)][0].snapshot.totals.powers.shape[-1], 1)
    order, places = sorted(late, key=late.__getitem__), {}
    shared: list[Document] = []
    shared_by = []
    for first, looks, own in zip(firsts, columns, joined, strict=True):
        key = own.tobytes(), *(id(one.snapshot) for one in looks)
        if key not in places:
            places[key] = len(shared)
            offset = 0 if blocks is None else blocks - looks[-1].snapshot.closed
            parts = [_part(looks[0], 0, 1, order, 0, offset)]
            for at, (before, now) in enumerate(pairwise(looks), 1):
                since = 0 if blocks is None else before.snapshot.closed
                parts.append(_part(before, at, -1, order, since, offset))
                parts.append(_part(now, at, 1, order, since, offset))
            if blocks is None:
                parts.append(_part(looks[-1], len(looks), -1, order, 0, 0))
            shared.append({"first": first, "parts": parts, "joined": own})
        shared_by.append(places[key])
    return {"segments": [], "histograms": [], "shared": shared, "shared_by": shared_by}


def _part(own: _Look, look: int, sign: int, late: list[int], since: int, offset: int) -> Document:
    """Its totals by cohort, and its blocks from the one numbered `since`."""
    snapshot, stream = own
    totals, (arms, width) = snapshot.totals, snapshot.open_block.shape
    starts = [stream.started.get(arm) for arm in late]
    sums = {}
    for new, old in _SUMS.items():
        whole = getattr(totals, old)
        edges = [0 * whole]
        for start in starts:
            begun = start is not None and start.count.sum() < totals.count.sum()
            edges.append(
                _padded(getattr(start, old), whole) if begun else whole if start else edges[-1]
            )
        sums[new] = sign * np.concatenate(np.diff([*edges, whole], axis=0))
    cohort, arm = np.divmod(np.arange(len(sums["counts"])), max(arms, 1))
    used, origin = sums["counts"] != 0, stream.origin[:arms, :width]
    closed = stream.blocks[since : snapshot.closed, :arms, :width]
    cells = np.concatenate([closed, snapshot.open_block[None]]) if width else np.zeros((0, 0, 1))
    block, owner = np.nonzero(cells[..., 0])
    return {
        "origin": origin,
        "keys": np.column_stack([look + 0 * arm, 0 * arm, arm, cohort])[used],
        "moments": {name: part[used] for name, part in sums.items()}
        | {"origin": origin[arm][used]},
        "changes": np.zeros((np.count_nonzero(used), 0, 0)),
        "block_keys": np.column_stack([look + 0 * owner, 0 * owner, owner, block + since + offset]),
        "block_sums": sign * cells[block, owner, :width],
    }


def _padded(array: Any, like: Any) -> Any:
    return np.pad(array, [(0, size) for size in np.subtract(like.shape, array.shape)])
