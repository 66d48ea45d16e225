"""Boundaries as the numbers that a state keeps."""

from typing import Any

from anyreg.inference.bets import Bets
from anyreg.inference.boundary import Boundary, FlatBoundary, LineBoundary, MixtureBoundary
from anyreg.inference.spending import Spending


def saved_mixture(mixture: MixtureBoundary) -> dict[str, Any]:
    return {"priors": mixture.priors, "shares": mixture.shares}


def restored_mixture(saved: dict[str, Any]) -> MixtureBoundary:
    priors, shares = saved["priors"], saved["shares"]
    if not (0 < priors[0] == priors.min() and shares.min() > 0 and shares.sum() < 1 + 1e-9):
        raise ValueError("its boundary is no mixture")
    return MixtureBoundary(priors, shares)


def saved_boundary(boundary: Boundary) -> dict[str, Any]:
    match boundary:
        case MixtureBoundary():
            return {"kind": "mixture", **saved_mixture(boundary)}
        case FlatBoundary():
            return {"kind": "flat", "last_row": boundary.last_row}
        case LineBoundary():
            return {"kind": "line", "last_row": boundary.last_row}
    raise TypeError(f"{boundary} is not part of the format")


def restored_boundary(saved: dict[str, Any]) -> Boundary:
    if saved["kind"] == "mixture":
        return restored_mixture(saved)
    return (
        FlatBoundary(saved["last_row"])
        if saved["kind"] == "flat"
        else LineBoundary(saved["last_row"])
    )


def saved_bets(bets: Bets) -> dict[str, Any]:
    return {"sizes": bets.sizes, "shares": bets.shares}


def restored_bets(saved: dict[str, Any]) -> Bets:
    sizes, shares = saved["sizes"], saved["shares"]
    if not (sizes.min() > 0 and shares.min() > 0 and shares.sum() < 1):
        raise ValueError("its bets are no mixture")
    return Bets(sizes, shares)


def saved_spending(spending: Spending) -> dict[str, Any]:
    return {"power": spending.power, "half_spent": spending.half_spent}


def restored_spending(saved: dict[str, Any]) -> Spending:
    return Spending(saved["power"], saved["half_spent"])
