"""What a sequence of fine-tunes forgot and gained.

`errors[stage][domain]` is an array of any shape, such as one value for each seed or each bootstrap
sample; NaN is undefined. Stage 0 is the source model, and `order[stage]` is the domain that a
stage was trained on, or None for an old domain that cannot be scored.
"""

from collections.abc import Mapping, Sequence

import numpy as np

Errors = Sequence[Mapping[str, np.ndarray]]
Order = Sequence[str | None]


def percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Return `part` in percent of `whole`, or NaN where that is not positive."""
    return 100 * part / np.where(whole > 0, whole, np.nan)


def changes(errors: Errors, order: Order) -> dict[str, np.ndarray]:
    """Return the forgetting, its percentage and the gain, each as a mean over domains.

    `forgetting` is an earlier domain's error at the end, less its error when it was last learnt,
    and `increase` is that in percent. `gain` is the source model's error on a new domain, less the
    error when it has first been learnt.
    """
    last = {domain: stage for stage, domain in enumerate(order) if domain != order[-1]}
    new = {d: order.index(d) for d in order if d is not None and d != order[0]}
    gain = np.mean([errors[0][d] - errors[stage][d] for d, stage in new.items()], axis=0)
    if None in last:
        unmeasured = np.full_like(gain, np.nan)
        return dict(forgetting=unmeasured, increase=unmeasured, gain=gain)
    before = np.array([errors[stage][str(d)] for d, stage in last.items()])
    rise = np.array([errors[-1][str(d)] for d in last]) - before
    return dict(forgetting=rise.mean(0), increase=percent(rise, before).mean(0), gain=gain)


def effects(errors: Errors, plain: Errors | None, order: Order) -> dict[str, np.ndarray]:
    """Return `changes`, and its shares of plain fine-tuning's where those are positive."""
    own = changes(errors, order)
    base = changes(plain, order) if plain else {name: own[name] * np.nan for name in own}
    return own | dict(
        forgetting_removed=percent(base["forgetting"] - own["forgetting"], base["forgetting"]),
        gain_kept=percent(own["gain"], base["gain"]),
    )


def forgetting_at_gain(forgetting: np.ndarray, gain: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the least forgetting on a method's curve among the places that gain `target` or more.

    The curve joins the method's settings in the order of their gain, and is not extrapolated.

    Args:
        forgetting: Of each setting, along the first axis.
        gain: Likewise.
        target: The gain to keep, without that axis. The result is NaN where no setting keeps it.
    """
    order = np.argsort(gain, axis=0)
    y, x = (np.take_along_axis(values, order, axis=0) for values in (forgetting, gain))
    crosses = (x[:-1] < target) & (target <= x[1:])
    along = (target - x[:-1]) / np.where(crosses, x[1:] - x[:-1], np.nan)
    between = y[:-1] + along * (y[1:] - y[:-1])
    return np.fmin.reduce([*between, *np.where(x >= target, y, np.nan)])
