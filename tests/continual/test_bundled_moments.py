"""The input moments that the bundled models carry."""

import pytest

from mmdgcl.checkpoint.weights import read_weights
from mmdgcl.continual.snapshot import Snapshot, carried_by


@pytest.mark.parametrize("name", ["bundled", "bundled_detector"])
def test_they_are_small_and_of_these_very_weights(name):
    """If this fails after new weights, take them again as docs/ewc.md says."""
    path, weights = carried_by(name), read_weights(name)["state_dict"]
    assert path.stat().st_size <= 10_000_000
    covered = sum(weights[key].numel() for key in Snapshot.load(path).moments_of(weights))
    assert covered > 0.75 * sum(weight.numel() for weight in weights.values())
