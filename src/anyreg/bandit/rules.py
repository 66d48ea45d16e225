"""A bandit's options, checked once."""

import numpy as np

from anyreg.arguments import count, is_number, one_of
from anyreg.arrays import LARGEST
from anyreg.bandit import rounds
from anyreg.bandit.landmarks import LANDMARKS
from anyreg.bandit.logged_rows import check_default_reward
from anyreg.bandit.player import Rules
from anyreg.errors import OptionError
from anyreg.inference.declared import Bounded, SubGaussian
from anyreg.regression.options import Options

POLICIES = {
    "ucb": rounds.UCB,
    "thompson": rounds.THOMPSON,
    "oful": rounds.OFUL,
    "mixture": rounds.MIXTURE,
}


def _stream(seed: int) -> int:
    return int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]) >> 12


def checked_rules(
    options: Options,
    *,
    policy: str,
    shared: bool,
    kernel: str | None,
    floor: float,
    seed: int,
    window: int,
    half_life: float | None,
    norm: float | None,
    default_reward: float | None,
) -> Rules:
    one_of("policy", policy, POLICIES)
    if kernel is not None:
        one_of("kernel", kernel, ("rbf",))
    one_of("family", options.family, ("linear", "logistic"))
    if not (is_number(floor) and 0 <= floor <= 1):
        raise OptionError(f"floor is a probability, such as 0.01, not {floor!r}.")
    if half_life is not None and not (is_number(half_life) and half_life >= 1):
        raise OptionError(f"half_life counts rounds, at least 1, not {half_life!r}.")
    try:
        stream = _stream(seed)
    except (TypeError, ValueError) as error:
        raise OptionError(f"seed must be a whole number, 0 or more, not {seed!r}.") from error
    noise, sigma = options.noise, 1.0
    if POLICIES[policy] >= rounds.OFUL:
        if not (isinstance(noise, SubGaussian | Bounded) and norm and is_number(norm) and norm > 0):
            raise OptionError(
                f"policy={policy!r} needs noise=SubGaussian(sigma) or Bounded(low, high), and "
                "norm, a bound on the length of the coefficients."
            )
        if half_life or kernel:
            name = "kernel" if kernel else "half_life"
            raise OptionError(f"{name} would void the guarantee of policy={policy!r}.")
        sigma = noise.variance**0.5
    elif norm is not None:
        raise OptionError("norm is only for the policies 'oful' and 'mixture'.")
    rewards = (noise.low, noise.high) if isinstance(noise, Bounded) else (-LARGEST, LARGEST)
    logistic = options.family == "logistic"
    rewards = (0.0, 1.0) if logistic else rewards
    check_default_reward(default_reward, rewards, binary=logistic)
    return Rules(
        policy=POLICIES[policy],
        logistic=logistic,
        shared=bool(shared),
        lifted=LANDMARKS if kernel else 0,
        floor=float(floor),
        seed=stream,
        # Each seed has ids of its own, of at most 15 digits.
        first_id=(stream ^ _stream(0)) >> (3 + rounds.CHECK_BITS),
        default_reward=None if default_reward is None else float(default_reward),
        window=count("window", window),
        half_life=half_life,
        rewards=rewards,
        sigma=sigma,
        norm=norm or 1.0,
        alpha=options.alpha,
    )
