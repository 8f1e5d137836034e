"""How far counts are from the truth."""

import numpy as np
from numpy.typing import ArrayLike


def count_errors(predicted: ArrayLike, true: ArrayLike) -> dict[str, float]:
    """MAE, RMSE (which counting papers call MSE), and the mean error, negative if under."""
    errors = np.subtract(predicted, true, dtype=np.float64)
    return {
        "mae": float(np.abs(errors).mean()),
        "rmse": float(np.sqrt(np.square(errors).mean())),
        "bias": float(errors.mean()),
    }
