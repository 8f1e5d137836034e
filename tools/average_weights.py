"""Averages checkpoints of one model that were trained from one another (a model soup).

The model is the last checkpoint's. A layer that a checkpoint lacks is averaged over the others.
"""

import argparse

from mmdgcl.apis import load_model
from mmdgcl.checkpoint.models import save_safetensors
from mmdgcl.checkpoint.weights import read_weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", help="the .safetensors file to write, with float16 kernels")
    parser.add_argument("parts", nargs="+", metavar="CHECKPOINT:SHARE")
    args = parser.parse_args()
    paths, shares = zip(*(part.rsplit(":", 1) for part in args.parts), strict=True)
    states = [read_weights(path)["state_dict"] for path in paths]
    model, description = load_model(paths[-1])
    for key, value in model.state_dict().items():
        held = [
            (float(n), state[key]) for n, state in zip(shares, states, strict=True) if key in state
        ]
        if value.is_floating_point():
            value.copy_(sum(n * each.float() for n, each in held) / sum(n for n, _ in held))
    description.pop("count_range", None)
    save_safetensors(model, description, args.out, half=True)


if __name__ == "__main__":
    main()
