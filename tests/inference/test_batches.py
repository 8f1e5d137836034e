"""What a GPU does by default, done on the CPU."""

import numpy as np
import pytest
from fixtures.counting import ROOT
from fixtures.media import picture, save_video

from mmdgcl.apis import CountInferencer


def test_batches_change_neither_counts_nor_order_nor_errors(tmp_path):
    counter = CountInferencer(ROOT / "tests/samples/counter_v1.safetensors", "fp32", "cpu")
    clip = save_video(tmp_path / "clip.mp4", [picture(seed=seed) for seed in range(5)])
    strip = np.zeros((1, 500_000, 3), np.uint8)
    inputs = [picture(40, 40), clip, tmp_path / "none.jpg", strip, strip, picture(40, 40, 1)]
    passes = []
    counter.engine.model.backbone.register_forward_pre_hook(lambda _, x: passes.append(len(x[0])))

    def run():
        errors = []
        results = list(counter.stream(inputs, on_error=errors.append))
        return [r.count for r in results], [(r.path, r.frame) for r in results], [*map(str, errors)]

    counts, *rest = run()
    assert passes == [1] * 7 and len(set(counts)) == 7 and len(rest[1]) == 3
    counter.batch_size = 4
    batched, *batched_rest = run()
    assert passes[7:] == [1, 3, 2, 1]
    assert batched == pytest.approx(counts, rel=1e-5) and batched_rest == rest
