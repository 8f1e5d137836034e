"""What a sequence of fine-tunes forgot and gained.

`errors[stage][domain]` is an array of any shape, such as one value for each seed or each draw of
the images; NaN is undefined. Stage 0 is the source model, and `order[stage]` is the domain that a
stage was trained on, or None for an old domain that cannot be scored.
"""

from collections.abc import Mapping, Sequence

import numpy as np

Errors = Sequence[Mapping[str, np.ndarray]]
Order = Sequence[str | None]


def _percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return 100 * part / np.where(whole > 0, whole, np.nan)


def changes(errors: Errors, order: Order) -> dict[str, np.ndarray]:
    """Means over domains.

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
    return dict(forgetting=rise.mean(0), increase=_percent(rise, before).mean(0), gain=gain)


def effects(errors: Errors, plain: Errors | None, order: Order) -> dict[str, np.ndarray]:
    """`changes`, and in percent of plain fine-tuning's where that forgot or gained anything."""
    own = changes(errors, order)
    base = changes(plain, order) if plain else {name: own[name] * np.nan for name in own}
    return own | dict(
        forgetting_removed=_percent(base["forgetting"] - own["forgetting"], base["forgetting"]),
        gain_kept=_percent(own["gain"], base["gain"]),
    )
