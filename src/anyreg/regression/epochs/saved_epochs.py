"""Epochs and their fits, to and from the fields of a saved state."""

from typing import Any

from anyreg.regression.epochs.epoch import AnchorPrior, Epoch, OpenEpoch
from anyreg.regression.epochs.least_squares import Frame, LeastSquares
from anyreg.regression.epochs.shift import Shift


def saved_frame(frame: Frame) -> dict[str, Any]:
    return {
        "size": len(frame.basis),
        "rank": frame.rank,
        "offset": frame.shift.offset,
        "anchor": frame.shift.anchor,
        "anchor_value": frame.shift.constant,
        "basis": frame.basis,
        "slack": frame.slack,
    }


def restored_frame(saved: dict[str, Any]) -> Frame:
    shift = Shift(saved["offset"], saved["anchor"], float(saved["anchor_value"]))
    return Frame(shift, saved["basis"], saved["rank"], saved["slack"])


def saved_epoch(epoch: Epoch) -> dict[str, Any]:
    return _saved_sums(epoch) | {
        "end": epoch.end,
        "frame": saved_frame(epoch.frame),
        "transport": epoch.transport,
        "log_det_whitener": epoch.log_det_whitener,
        "residual_sum": epoch.residual_sum,
    }


def restored_epoch(saved: dict[str, Any]) -> Epoch:
    return Epoch(
        end=saved["end"],
        frame=restored_frame(saved["frame"]),
        transport=saved["transport"],
        log_det_whitener=saved["log_det_whitener"],
        residual_sum=saved["residual_sum"],
        **_restored_sums(saved),
    )


def saved_open_epoch(epoch: OpenEpoch) -> dict[str, Any]:
    return _saved_sums(epoch) | {"frozen": _saved_fit(epoch.frozen), "span": _saved_fit(epoch.span)}


def restored_open_epoch(saved: dict[str, Any]) -> OpenEpoch:
    frozen, span = _restored_fit(saved["frozen"]), _restored_fit(saved["span"])
    if len(frozen.order) != len(span.order):
        raise ValueError("its open epoch has two widths")
    if saved["extremes"] is not None and len(saved["extremes"]) != 2 * frozen.frame.rank + 1:
        raise ValueError("its open epoch has two ranks")
    return OpenEpoch(frozen=frozen, span=span, **_restored_sums(saved))


def _saved_sums(epoch: Epoch | OpenEpoch) -> dict[str, Any]:
    return {
        "start": epoch.start,
        "sums": epoch.sums,
        "blocks": epoch.blocks,
        "novel_rows": epoch.novel,
        "prior_root": epoch.prior.root,
        "prior_log_det": epoch.prior.log_det,
        "tallies": epoch.tallies,
        "extremes": epoch.extremes,
    }


def _restored_sums(saved: dict[str, Any]) -> dict[str, Any]:
    prior = AnchorPrior(saved["prior_root"], saved["prior_log_det"])
    return dict(  # noqa: C408, as these are arguments
        start=saved["start"],
        sums=saved["sums"],
        blocks=saved["blocks"],
        novel=saved["novel_rows"],
        prior=prior,
        tallies=saved["tallies"],
        extremes=saved["extremes"],
    )


def _saved_fit(fit: LeastSquares) -> dict[str, Any]:
    return saved_frame(fit.frame) | {"root": fit.root, "column_order": fit.order}


def _restored_fit(saved: dict[str, Any]) -> LeastSquares:
    return LeastSquares(saved["root"], saved["column_order"], restored_frame(saved))
