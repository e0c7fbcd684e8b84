"""Draws the tutorial's picture from the gates of real networks: ``python gating.py [FILE]``."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from avalanche_gln.models import GatedLinearNetwork, GrowingGating, HalfspaceGating, PrototypeGating

#: Random gates lie about this far from the origin, so the gates see the data at this scale.
SCALE = 0.05
GATINGS = {
    "Random hyperplanes (GLN)": HalfspaceGating(n_hyperplanes=3),
    "Fixed prototypes (ProtoGLN)": PrototypeGating(n_prototypes=8),
    "Growing prototypes (GrowPGLN)": GrowingGating(threshold=0.9 * SCALE, dropout=0),
}
PLANE = np.stack(np.meshgrid(np.linspace(-2.2, 2.2, 440), np.linspace(-1.6, 1.6, 320)), axis=-1)
POINTS = PLANE.reshape(-1, 2)


def task(left: float, right: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Points of a strip, labelled by whether they lie above a wave."""
    x = np.random.default_rng(seed).uniform((left, -1.4), (right, 1.4), (600, 2))
    return x, (x[:, 1] > 0.8 * np.sin(2.5 * x[:, 0])).astype(int)


def gates_of(net: GatedLinearNetwork) -> tuple[np.ndarray, np.ndarray]:
    """The region of each of `POINTS` in the neuron of class 1, and that neuron's prototypes."""
    state = {name: value.numpy() for name, value in net.state_dict().items()}
    if isinstance(net.gating, HalfspaceGating):
        sides = state["class.1.offsets"][0] < SCALE * POINTS @ state["class.1.normals"][0].T
        return sides @ 2 ** np.arange(sides.shape[1]), np.empty((0, 2))
    own = np.isin(state["prototype_ids"], state["class.1.members"][0])
    prototypes = state["prototypes"][own] / SCALE
    return np.linalg.norm(POINTS[:, None] - prototypes, axis=2).argmin(axis=1), prototypes


def draw(ax: Axes, net: GatedLinearNetwork, x: np.ndarray, y: np.ndarray) -> None:
    """The neuron's prediction and regions, under some of the samples that it has just learned."""
    across, up = PLANE[..., 0], PLANE[..., 1]
    probability = net(POINTS, SCALE * POINTS)[:, 1].sigmoid().reshape(across.shape)
    ax.pcolormesh(across, up, probability, cmap="RdBu", vmin=-0.6, vmax=1.6)
    regions, prototypes = gates_of(net)
    for region in np.unique(regions):
        ax.contour(
            across, up, (regions == region).reshape(up.shape), [0.5], colors="0.2", linewidths=0.7
        )
    for label, (colour, marker) in enumerate([("#b2182b", "v"), ("#2166ac", "o")]):
        ax.scatter(*x[y == label][:90].T, s=7, c=colour, marker=marker, linewidths=0)
    ax.scatter(
        *prototypes.T, s=110, c="gold", marker="*", edgecolors="black", linewidths=0.6, zorder=3
    )
    ax.set(xlim=(-2.2, 2.2), ylim=(-1.6, 1.6), xticks=[], yticks=[], aspect="equal")


def main(path: Path) -> None:
    figure = Figure(figsize=(10, 5.2), layout="constrained")
    columns = figure.subplots(2, 3).T
    for column, (title, gating) in zip(columns, GATINGS.items(), strict=True):
        net = GatedLinearNetwork(gating, 2, layers=(1,), lr=0.3, standardize="none", seed=0)
        for ax, (x, y) in zip(column, [task(-2, 0, seed=0), task(0, 2, seed=1)], strict=True):
            net.learn(x, y, context=SCALE * x)
            draw(ax, net, x, y)
        column[0].set_title(title)
    columns[0, 0].set_ylabel("After task 1 (left half)", size="large")
    columns[0, 1].set_ylabel("After task 2 (right half)", size="large")
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).with_suffix(".png"))
