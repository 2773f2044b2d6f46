"""Pictures as data addresses, so that a page is one file."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

_LONGEST_SIDE = 480
_SHADE, _GLOW = np.array([0, 0, 0, 0.62]), np.array([1.0, 0.86, 0.45, 0.42])  # RGBA over unattended and attended


def picture_address(pixels: np.ndarray) -> str:
    """RGB or RGBA bytes, [height, width, channels], as a PNG."""
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(file, "PNG")
    return _address("image/png", file)


def veil_address(attention: np.ndarray) -> str:
    """A layer to stretch over a picture: it dims what is not attended and lights what is."""
    share = np.nan_to_num(attention)[..., None]
    alpha = (1 - share) * _SHADE[3] + share * _GLOW[3]
    colour = share * _GLOW[3] * _GLOW[:3] / alpha
    return picture_address((255 * np.concatenate([colour, alpha], -1)).round().astype(np.uint8))


def curves_address(arms: Mapping[str, Mapping[str, Any]]) -> str:
    """Held-out accuracy and training loss by step, a line for each seed of each arm."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.3), layout="constrained")
    panels = {"held_out_accuracy": "accuracy on held-out training data (%)", "loss": "training loss"}
    dashes = ["-", (0, (4, 2)), (0, (1, 1.5)), (0, (6, 2, 1, 2))]  # arms with equal layouts lie on one another
    legend = {}
    for axes, (key, title) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        for number, (name, arm) in enumerate(arms.items()):
            colour = "0.55" if arm["role"] == "floor" else f"C{number}"
            for curve in arm["curves"]:
                steps, values = [p["step"] for p in curve if key in p], [p[key] for p in curve if key in p]
                [legend[name]] = axes.plot(steps, values, color=colour, linestyle=dashes[number % 4], linewidth=1.6)
        axes.set(title=title, xlabel="step")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", color="0.92")
    figure.legend(legend.values(), legend.keys(), loc="outside right center", frameon=False)
    return _figure_address(figure)


def lines_address(places: Sequence[str], lines: Mapping[str, Sequence[float]], across: str, up: str) -> str:
    """A line for each name, over evenly spaced `places`."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.3), layout="constrained")
    axes = figure.subplots()
    for name, values in lines.items():
        axes.plot(places, values, marker="o", label=name)
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    return _figure_address(figure)


def _figure_address(figure: Any) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None})
    return _address("image/svg+xml", file)


def _address(kind: str, file: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
