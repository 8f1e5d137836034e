"""MPCount's Figures 5 to 7, each as one row of titled panels with a colour bar."""

import numpy as np
from matplotlib.figure import Figure

_PANEL_INCHES = 4


def _row(
    photos: dict[str, np.ndarray], maps: dict[str, np.ndarray], top: float, unit: str
) -> Figure:
    """The maps share one colour scale, from 0 to `top`, and are stretched to the photos' shape."""
    height, width = next(iter(photos.values())).shape[:2]
    number, aspect = len(photos) + len(maps), np.clip(height / width, 0.4, 2)
    size = (_PANEL_INCHES * number + 1, _PANEL_INCHES * aspect + 0.4)
    figure = Figure(figsize=size, layout="compressed")
    panels = figure.subplots(1, number)
    for axes, (title, values) in zip(panels, (photos | maps).items(), strict=True):
        scale = {} if title in photos else dict(cmap="viridis", vmin=0, vmax=top)
        shown = axes.imshow(values, extent=(0, width, height, 0), **scale)
        axes.set_title(title)
        axes.set_axis_off()
    figure.colorbar(shown, ax=panels, label=unit)
    return figure


def density_figure(image: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> Figure:
    """Return the image beside its ground-truth and predicted density maps, on one scale."""
    maps = {
        f"{name}: {density.sum():.1f}": density
        for name, density in (("Ground truth", true), ("Predicted", predicted))
    }
    return _row({"Image": image}, maps, max(true.max(), predicted.max()) or 1, "People per pixel")


def error_mask_figure(image: np.ndarray, second_view: np.ndarray, kept: np.ndarray) -> Figure:
    """Return both views beside `kept`, each position's share of the channels that pass."""
    views = {"Image": image, "Second view": second_view}
    return _row(views, {f"Masked: {1 - kept.mean():.1%}": kept}, 1, "Share of channels kept")


def patch_figure(
    image: np.ndarray, true: np.ndarray, probability: np.ndarray, threshold: float
) -> Figure:
    """Return the image beside its true patch map, and the prediction before and after gating."""
    maps = {
        "Ground truth": true,
        "Predicted": probability,
        f"At least {threshold:g}": probability >= threshold,
    }
    return _row({"Image": image}, maps, 1, "Probability of a head")
