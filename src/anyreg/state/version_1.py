"""Turns a document of format version 1 into one of version 2.

Version 1 listed the objects of release 0.1.0 by class, each with its attributes. Here they are
plain records. This module is frozen: it uses none of today's classes, and its constants are
those of that release.
"""

import keyword
import math
from datetime import datetime
from decimal import Decimal
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from anyreg.state.version_1_monitor import saved_monitor, saved_time

Document = dict[str, Any]
# Arrays were written without their trailing zeros. No model had more of those than this
# allowance, and so many for each written byte.
_FREE_ZEROS, _ZEROS_PER_BYTE = 2**28, 8
_UNUSED_SPENDING = {"power": 1.0, "half_spent": 1.0}  # that release had no `looks`
_OPEN_ENDED_SHARES = (0.10, 0.18, 0.22, 0.20, 0.15, 0.09, 0.04, 0.02)


def upgraded(state: Document, blob: IO[bytes], size: int) -> Document:
    """The model of `state.json`, with its arrays from the `size` bytes of `blob`."""
    model = _Graph(state["objects"], blob, size).value(state["model"])
    kind, convert = {
        "LinearModel": ("array_regression", _linear_model),
        "Regression": ("formula_regression", _regression),
        "Experiment": ("experiment", _experiment),
        "Bandit": ("bandit", _bandit),
        "PolicyValue": ("policy_value", _policy_value),
    }[model.CLASS]
    settings = {name: _setting(value) for name, value in model.settings.items()}
    if "stop_at" in settings:
        settings["looks"] = None
    if kind == "formula_regression":
        settings |= {"independent": False}
    if kind == "policy_value":
        settings |= {"predictions": None, "compare": False, "default_reward": None}
    if kind == "bandit":
        settings |= {"default_reward": None, "kernel": None}
    if kind == "experiment":
        settings |= {
            "independent": False,
            "higher_is_better": [],
            "secondary": [],
            "by": [],
            "noise": "robust",
            "window": None,
        }
    document = {
        "kind": kind,
        "settings": settings,
        "sources": [_source(record) for record in model.sources],
        "state": convert(model),
    }
    plain: Document = _plain(document)
    return plain


def _source(record: Document) -> Document:
    kept = ("path", "sheet", "missing", "origin", "rows", "size", "bytes")
    released = {"cells": record["cells"], "opening": record["opening"]}
    added = {"table": "", "partition": {}, "content": None, "witnesses": None, "released": released}
    return {name: record[name] for name in kept} | added


class _Graph:
    """Each object is listed after those that it refers to. Attributes lose their underscores."""

    def __init__(self, entries: list[Document], blob: IO[bytes], size: int) -> None:
        arrays = [entry for entry in entries if "class" not in entry]
        claimed = sum(8 * abs(math.prod(entry["shape"])) for entry in arrays)
        if claimed > _FREE_ZEROS + _ZEROS_PER_BYTE * size:
            raise ValueError(f"it claims arrays of {claimed:,} bytes, but holds {size:,}")
        self._objects: list[Any] = []
        for entry in entries:
            self._objects.append(self._record(entry) if "class" in entry else _array(entry, blob))

    def value(self, saved: Any) -> Any:
        if not isinstance(saved, dict):
            return list(map(self.value, saved)) if isinstance(saved, list) else saved
        ((tag, content),) = saved.items()
        match tag:
            case "ref":
                return self._objects[content]
            case "tuple" | "frozenset":
                return tuple(self.value(content))
            case "dict" | "Counter":
                return dict(zip(*self.value(content), strict=True))
            case "float":
                return float(content)
            case "datetime":
                return datetime.fromisoformat(content)
            case "scalar":
                return self.value(content)[0]
            case "function":
                return None
        raise ValueError(f"{tag!r} is not part of the format")

    def _record(self, entry: Document) -> Any:
        fields = {name.lstrip("_"): self.value(part) for name, part in entry["fields"].items()}
        if entry["class"] == "Use":  # the key of a dict
            return fields["column"], fields["role"]
        return SimpleNamespace(CLASS=entry["class"], **fields)


def _array(entry: Document, blob: IO[bytes]) -> Any:
    dtype = np.dtype(entry["dtype"])
    if dtype.kind not in "biufM":
        raise ValueError(f"arrays of {dtype} are not part of the format")
    array, data = np.zeros(entry["shape"], dtype), blob.read(entry["bytes"])
    array.reshape(-1).view(np.uint8)[: entry["bytes"]] = np.frombuffer(data, np.uint8)
    return array.astype(dtype.newbyteorder("="), copy=False)


def _plain(value: Any) -> Any:
    """With the lists and numbers that JSON would give."""
    if isinstance(value, dict):
        return {name: _plain(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value


def _taken(record: Any, *same: str, **renamed: str) -> Document:
    """Fields that keep their names, and others as new="old"."""
    names = dict(zip(same, same, strict=True)) | renamed
    return {new: getattr(record, old) for new, old in names.items()}


def _setting(value: Any) -> Any:
    if not isinstance(value, SimpleNamespace):
        return value.tolist() if isinstance(value, np.ndarray) else value
    if value.CLASS == "Bounded":
        return {"kind": "bounded", **_taken(value, "low", "high")}
    return {"kind": "sub_gaussian", "sigma": value.sigma}


# Boundaries. Experiments, policy values and bandits made theirs anew from their options.


def _open_ended() -> Document:
    return {"priors": 10.0 ** np.arange(0.5, 8), "shares": np.array(_OPEN_ENDED_SHARES)}


def _boundary(options: Any) -> Document:
    if options.stop_at:
        return {"kind": "flat", "last_row": options.stop_at}
    if not options.horizon:
        return {"kind": "mixture", **_open_ended()}
    surprise = -math.log(options.alpha)
    ratio = 2 * surprise + 1
    for _ in range(100):
        ratio = 2 * surprise + math.log1p(ratio)
    return {"kind": "mixture", "priors": np.array([options.horizon / ratio]), "shares": np.ones(1)}


def _boundaries(options: Any, estimator: Any = None) -> Document:
    slab, excess = _boundary(options), 0.0 if options.stop_at else 4.0
    if (sequence := getattr(estimator, "sequence", None)) and sequence.CLASS == "Adaptive":
        own, excess = sequence.boundary, sequence.least_excess
        names = ("priors", "shares") if own.CLASS == "Mixture" else ("last_row",)
        slab = {"kind": own.CLASS.lower(), **_taken(own, *names)}
    return {
        "slab": slab,
        "least_excess": excess,
        "fixed_design": _open_ended(),
        "spending": _UNUSED_SPENDING,
        "bets": None,  # Hoeffding's boundary had all of the level
    }


# Reading.


def _columns(design: Any) -> Document:
    intake = design.intake
    counts = _taken(intake, "left_out", "zero_weight", "missing", read="rows_read")
    return {
        "types": [
            {"column": column, "role": role, "type": kind}
            for (column, role), kind in intake.kinds.items()
        ],
        "missing_words": intake.missing_words,
        "counts": counts | {"past_stop": design.past_stop, "left_out_by": {}},
        "rows_until_stop": design.room,
        "zoned": False,
        "whole_days": None,
        "first_tick": None,
        "last_time": saved_time(intake.last_time),
        "zone": {"name": None, "changes": np.zeros((0, 2), np.int64)},
    }


def _is_column(expression: Any, text: str) -> bool:
    return bool(expression.root.kind == "column" and expression.root.value[0] == text)


def _product(product: Any) -> Document:
    return {"factors": [at for at, _ in product], "reduced": [bool(flag) for _, flag in product]}


def _reader(design: Any) -> Document:
    layout, formula = design.layout, design.layout.formula
    levels = zip(layout.categorical, layout.fields, design.seen, strict=True)
    saved = {
        "factors": [{"text": f.text, "is_column": _is_column(f, f.text)} for f in formula.factors],
        "terms": formula.terms,
        "awaits_columns": formula.has_dot,
        "levels": [
            {"categorical": categorical, "names": names, "seen": sorted(seen)}
            for categorical, names, seen in levels
        ],
        "orders": {},  # levels were always sorted
        "products": [list(map(_product, term)) for term in layout.products],
        "columns": [_product(product) | {"levels": indices} for product, indices in layout.columns],
    }
    return {"columns": _columns(design), "design": saved, "constants": design.learnt}


def _names(numbering: Any) -> list[str]:
    return list(numbering.ids)[: numbering.count]


def _order(order: Any) -> Document:
    return _taken(order, "first", "last", "weight", "squares", "rows", "rises", "falls")


# Regression.


def _frame(frame: Any) -> Document:
    shift = _taken(frame.shift, "offset", "anchor", anchor_value="constant")
    return {"size": len(frame.basis), **shift, **_taken(frame, "rank", "basis", "slack")}


def _fit(fit: Any) -> Document:
    return _frame(fit.frame) | _taken(fit, "root", column_order="order")


def _sums(epoch: Any) -> Document:
    prior = _taken(epoch.prior, prior_root="root", prior_log_det="log_det")
    return (
        prior | _taken(epoch, "start", "sums", "tallies", novel_rows="novel") | {"extremes": None}
    )


def _epoch(epoch: Any) -> Document:
    own = _taken(epoch, "end", "transport", "log_det_whitener", "residual_sum")
    # Sums over neighbouring rows were not kept. Zeros show no correlation.
    # Format 2's blocks double in size to keep 128 to 256 of them. These have nothing to put there.
    size = 1 << max((epoch.start // 128).bit_length() - 1, 0)
    blocks = np.zeros(
        (2, min(-(-epoch.end // size) - epoch.start // size, 27), epoch.frame.rank + 1)
    )
    return _sums(epoch) | own | {"frame": _frame(epoch.frame), "blocks": blocks}


def _ledger(ledger: Any) -> Document:
    closed, now = {id(epoch): at for at, epoch in enumerate(ledger.epochs)}, ledger.open
    looks = [
        {
            "epoch": run.index,
            "base": None if closed.get(id(run.base)) == run.index else _epoch(run.base),
            "rows": run.rows,
        }
        for run in ledger.runs
    ]
    fits = {"frozen": _fit(now.frozen), "span": _fit(now.span)}
    return {
        "epochs": list(map(_epoch, ledger.epochs)),
        "open_epoch": _sums(now) | fits | {"blocks": np.zeros((2, 27, now.sums.shape[1]))},
        "looks": looks,
        **_taken(ledger, rows="n", next_scheduled_end="scheduled_end", next_end="end"),
        "last_new_direction": ledger.extra_ends_from,
    }


def _kept_rows(pile: Any) -> Document:
    settled, loose = (
        [_taken(piece, values="rows", clusters="cluster", row_numbers="stamp") for piece in pieces]
        for pieces in (pile.settled, pile.loose)
    )
    return {"settled": settled, "loose": loose, "pack_at": pile.pack_at}


def _stage(start: int, frame: Any, prior: Any) -> Document:
    anchors = np.sqrt(np.arange(1, len(prior.root) + 1))[:, None] * prior.root
    return _frame(frame) | {"start": start, "anchors": anchors}


def _span(ledger: Any) -> Document:
    """From a whole ledger of the design. Its last few rows would only refine the coordinates."""
    now, records = ledger.open, [*ledger.epochs, *(run.base for run in ledger.runs)]
    by_end = {record.end: record for record in records}
    stages = [_stage(end, by_end[end].frame, by_end[end].prior) for end in sorted(by_end)]
    novel = now.novel @ now.span.frame.basis
    return {
        "rows": ledger.n,
        "marks": [],  # looks at the ends of periods came later
        "stages": [*stages, _stage(ledger.n, now.span.frame, now.prior)],
        **_taken(now.span, "root", column_order="order"),
        "products": novel.T @ novel,
    }


def _history(history: Any) -> Document:
    rows = _kept_rows(history.pile)
    return {"design": _span(history.design), "rows": rows, "first_offset": history.first_offset}


def _linearisation(fit: Any) -> Document:
    own = _taken(fit, "weight_scale", rows="n", covariance_root="root")
    return own | {"frame": _frame(fit.coefficients.frame), "coefficients": fit.coefficients.theta}


def _estimator(estimator: Any) -> Document:
    if estimator.CLASS == "ExactEstimator":
        return {"kind": "exact_glm", "history": _history(estimator.history)}
    saved = {"kind": "linear", "ledger": _ledger(estimator.ledger)}
    if estimator.CLASS == "ClusteredEstimator":
        rows = _kept_rows(estimator.pile)
        return saved | {"kind": "clustered", "rows": rows, "first_row": estimator.origin}
    if estimator.CLASS == "WorkingEstimator":
        return saved | {
            "kind": "working_glm",
            "history": _history(estimator.history),
            "linearisation": estimator.linearisation and _linearisation(estimator.linearisation),
            **_taken(estimator, next_renewal="end", passed_over_rows="passed_over"),
        }
    return saved


def _fitted(model: Any) -> Document:
    return {
        "boundaries": _boundaries(model.options, model.estimator),
        "estimator": _estimator(model.estimator),
        "order": _order(model.order),
    }


def _linear_model(model: Any) -> Document:
    counts = _taken(model, "left_out", "zero_weight", "past_stop")
    read = model.order.rows + sum(counts.values())
    return _fitted(model) | {
        "counts": counts | {"read": read, "missing": model.missing, "left_out_by": {}}
    }


def _regression(model: Any) -> Document:
    last = model.last_time
    return _fitted(model) | {
        "reader": _reader(model.design),
        "groups": None,
        "levels": [_names(model.clusters)] if model.options.clustered else [],
        "look_times": None if last is None else np.concatenate([*model.look_times, last]),
    }


# Experiments.


def _spelt(expression: Any) -> str:
    text: str = expression.text
    if not _is_column(expression, text):
        return text
    if text.isascii() and text.isidentifier() and not keyword.iskeyword(text):
        return text
    return f"Q({text!r})" if "`" in text else f"`{text}`"


def _definition(quantities: Any, units: bool) -> str:
    """What a metric meant: a row or unit with no value was left out, and a unit's rows combined."""
    sides, texts = [], [_spelt(one.expression) for one in quantities]
    for one, text, other in zip(quantities, texts, texts[::-1], strict=True):
        if units:
            # A row that lacked one side of a ratio counted for neither.
            both = f"({text}) + 0 * ({other})" if len(texts) == 2 else text
            text = f"{one.combine}({both})"
        text = f"observed({text})"
        if one.quantile is not None:
            text = f"cap({text}, {100 * one.quantile:.12f}".rstrip("0").rstrip(".") + "%)"
        elif one.cap is not None:
            text = f"cap({text}, {one.cap!r})"
        sides.append(text)
    return " / ".join(sides)


def _control(arms: list[str]) -> str:
    """With none named, it was one that is called so, or else the first in order."""
    called = [arm for arm in arms if arm.casefold() in ("control", "ctrl", "baseline")] or arms
    try:
        return min(sorted(called), key=Decimal)
    except ArithmeticError:
        return min(called)


def _experiment(model: Any) -> Document:
    design, arms, units = model.design, _names(model.arms), model.protocol.has_units
    sizes = model.monitor.source.arm_counts if model.monitor and not units else ()
    blanks = {"doubtful": [{}] * len(model.orders), "rows": dict(zip(arms, sizes, strict=False))}
    own: Document = {
        "definitions": [_definition(quantities, units) for quantities in design.metrics],
        "blanks": blanks | {"blanks": {}, "zeros": {}},
        "period": 0,
        "earlier_blanks": {"doubtful": blanks["doubtful"], "rows": {}, "blanks": {}, "zeros": {}},
        "events": {"homes": [], "tables": {}, "first_exposure": None, "days": {}},
        "by_day": {},
        "indicators": [],
        "unit_search": None,
    }
    return {
        "boundary": _boundary(model.protocol.monitoring),
        "spending": _UNUSED_SPENDING,
        "reader": _reader(design) | own,
        "control": _control(arms) if len(arms) > 1 and not model.protocol.control else None,
        "arms": arms,
        "units": _names(model.units),
        "levels": [],
        "orders": list(map(_order, model.orders)),
        "monitor": model.monitor and saved_monitor(model.monitor),
    }


# Bandits and policy values.


def _policy_value(model: Any) -> Document:
    table = model.tally.table
    n, w, w2, w4, wu, w2u, w2u2 = table[[0, 5, 6, 7, 8, 9, 10]]
    # Σ w·u² was not kept. No result uses it, and this is the least that it can have been.
    wu2 = wu**2 / np.where(w > 0, w, 1.0)
    moments = {
        "counts": n.astype(np.int64),
        "origin": np.tile([0.0, model.tally.origin], (len(n), 1)),
        "products": np.array([w, wu, wu, wu2, w2, w2u, w2u, w2u2]).T.reshape(-1, 2, 2, 2),
        "fourth_weights": w4,
        "powers": table[1:5].T[:, :, None],
    }
    bets = 0.8 * 0.5 ** np.arange(16)
    stakes = {
        "odds": bets / (1 - bets),
        "shares": np.full(16, 1 / 16),
        "octaves": np.array([-1000]),  # all rows lay in one bin, which no later row joins
        "sums": table[11:].T.reshape(-1, 2, 2, 1),
    }
    return {
        "boundary": _boundary(model.options),
        "columns": _columns(model.design),
        "moments": [moments] * 3,  # no weight was set aside
        "stakes": stakes if model.tally.bounds else None,
        "ones": 0,
        "zeros": 0,
        "next_look": model.tally.due,
        "look_times": model.times,
    }


def _rounds(rows: Any) -> Document:
    names = ("propensities", "rewards", "weights", "working_rewards")
    return {
        **dict.fromkeys(("ids", "tickets"), rows[:, 0].astype(np.int64)),
        "arms": rows[:, 1].astype(np.int64),
        **dict(zip(names, rows[:, 2:6].T, strict=True)),
        "contexts": rows[:, 6:],
    }


def _policy(player: Any) -> Document:
    state, models = player.state, player.models
    centres, inverse_scales = state[15:].reshape(2, -1)
    size, waiting = len(centres) + 1, player.pending[player.pending[:, 0] >= 0]
    waiting[:, 3] = np.nan
    return {
        **{name: int(state[at]) for name, at in (("seed", 3), ("next_id", 4), ("refit_at", 7))},
        **{name: state[at] for name, at in (("base", 10), ("sigma", 11), ("bonus", 13))},
        "flat": bool(state[12]),
        **dict.fromkeys(("first_id", "newest_answered", "longest_delay", "set_aside"), 0),
        "awaited_from": int(state[4]),
        "answered": int(state[4]) - len(waiting),
        "awaited_worth": 0.0,
        "settle_at": np.inf,
        # Whether the rewards were all alike is not known, so they count as having differed.
        "least_reward": -np.inf,
        "most_reward": np.inf,
        "believed": np.outer([-np.inf, np.inf], np.ones(size)),
        "centres": centres,
        "inverse_scales": inverse_scales,
        **_taken(player.sums, "products", "extremes", "counts", "noise"),
        "prior": np.append(player.sums.prior, 1.0),
        "discounted_rows": player.sums.rows,
        "covariances": models[:, : -2 - size],
        "coefficients": models[:, -2 - size : -2],
        "owed_plays": models[:, -2],
        "radius_terms": models[:, -1],
        "pending": _rounds(waiting),
        "recent": _rounds(player.rows[: int(state[6])]),
        **_taken(player, "learnt", recent_summed="summed"),
    }


def _cells(rows: list[Document]) -> Document:
    columns = {name: [row[name] for row in rows] for name in (rows[0] if rows else ())}
    return {name: c if isinstance(c[0], str) else np.array(c) for name, c in columns.items()}


def _log(log: Any) -> Document:
    ids = np.array(list(log.waiting), np.int64)
    return {
        "rounds": list(map(_rounds, log.rows)),
        "cells": _cells(log.cells),
        "waiting": {"ids": ids, "cells": _cells(list(log.waiting.values()))},
    }


def _averages(arms: int, next_id: int) -> Document:
    """They start with the next decision: which arms were eligible before was not kept."""
    none = np.zeros(arms, np.int64)
    shapes = {"origin": (2,), "products": (2, 2, 2), "fourth_weights": (), "powers": (4, 1)}
    sums = {name: np.zeros((arms, *shape)) for name, shape in shapes.items()}
    return {
        "first_ids": none + next_id,
        "rounds": none,
        "barred": none,
        "moments": {"counts": none, **sums},
        "reward_range": np.array([np.inf, -np.inf]),
    }


def _bandit(model: Any) -> Document:
    answers, design = model.answers, model.contexts.design
    estimators, (low, high) = answers.estimators.items(), model.player.sums.extremes
    recent = model.player.rows[: int(model.player.state[6]), 6:]
    varied = bool(model.settings["shared"] or (low < high).any() or (recent != low).any())
    waiting = recent[model.handed :]
    total = np.pad(answers.total, (0, recent.shape[1] - len(answers.total)))
    mean = (total + waiting.sum(axis=0)) / max(answers.count + len(waiting), 1)
    return {
        "arms": model.arms.labels,
        "retired": np.flatnonzero(model.arms.mask == 0).tolist(),
        "reader": design and _reader(design),
        "policy": _policy(model.player),
        "kernel": None,
        "answers": {
            "boundaries": _boundaries(answers.options),
            "estimators": [{"model": at, "estimator": _estimator(one)} for at, one in estimators],
            "averages": _averages(len(model.arms.labels), int(model.player.state[4])),
            "first_context": mean,
            "context_is_mean": not model.settings["shared"],
            "contexts_varied": varied,
            "rows": answers.count,
            "screen": {
                "rounds": answers.count,
                **dict.fromkeys(("incomplete", "wild"), 0),
                "recent": _rounds(np.zeros((0, 6))),
                "believed": np.zeros((2, 2, 0)),
            },
            "linearity": {"first": np.zeros((0, 0)), "rounds": 0, "estimators": []},
        },
        "recent_handed": model.handed,
        "closed_before": 0,
        "log": model.log and _log(model.log),
    }
