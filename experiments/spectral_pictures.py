"""Three pictures: eigenvectors as frequencies, each generation's reach, and learnt frequency responses."""

from typing import Any

import jax
import numpy as np

import gcn_jax as gj
from experiments.reporting import result_path

SIDE = 21


def show(axis: Any, signal: Any, title: str, shape: tuple[int, int]) -> None:
    """Exact zeros are grey."""
    signal = np.asarray(signal).reshape(shape)
    axis.set(title=title, xticks=[], yticks=[], facecolor="0.8")
    axis.imshow(np.ma.masked_equal(signal, 0), cmap="RdBu_r", vmin=-abs(signal).max(), vmax=abs(signal).max())


def eigenvectors() -> None:
    shape = (17, 24)
    values, vectors = gj.spectral.fourier_basis(gj.laplacian(gj.grid_graph(*shape), normalization=None))
    figure, axes = gj.plots.new_figure(2, 4, size=(2.4, 2))
    for axis, index in zip(axes.flat, (0, 1, 2, 3, 10, 40, 150, 407), strict=True):
        show(axis, vectors[:, index], f"u{index}, λ = {abs(values[index]):.2f}", shape)
    figure.suptitle("A grid's eigenvectors oscillate faster as the eigenvalue grows")
    figure.savefig(result_path("eigenvectors.png"))


def reach() -> None:
    grid, impulse = gj.grid_graph(SIDE, SIDE), np.eye(SIDE**2, dtype=np.float32)[SIDE**2 // 2]
    layers = {
        "free spectral": gj.nn.SpectralConv(1, SIDE**2),
        "spline, 8 knots": gj.nn.SpectralConv(1, SIDE**2, knots=8),
        "powers of L, order 3": gj.nn.PolyConv(1, 3),
        "Chebyshev, order 6": gj.nn.ChebConv(1, 6),
        "GCN": gj.nn.GCNConv(1),
    }
    figure, axes = gj.plots.new_figure(1, len(layers), size=(2.2, 2.7))
    for axis, (title, layer) in zip(axes, layers.items(), strict=True):
        show(axis, layer.init_with_output(jax.random.key(0), grid, impulse)[0], title, (SIDE, SIDE))
    figure.suptitle("A random filter's response to one node; grey is exactly zero")
    figure.savefig(result_path("reach.png"))


def responses() -> None:
    """A one-layer model's gain from a feature to the class that it marks, on a like and an unlike graph."""
    figure, axes = gj.plots.new_figure(1, 2, sharey=True)
    for axis, (title, data) in zip(axes, two_graphs().items(), strict=True):
        basis = gj.spectral.fourier_basis(gj.laplacian(data.graph))
        for model, options in (
            ("spline", {"frequencies": data.num_nodes}),
            ("poly", {"order": 4}),
            ("cheb", {"order": 4}),
            ("gcn", {}),
        ):
            result = gj.train(data, model=model, layers=1, bias=False, **options)
            variables, operator = result.best.variables, result.model.operator(data.graph)
            outputs = jax.vmap(lambda u, r=result, v=variables, o=operator: r.model.apply(v, o, u[:, None]), 1)(
                basis.eigenvectors
            )
            gains = np.einsum("nf,fn->f", basis.eigenvectors, outputs[..., 1] - outputs[..., 0])
            axis.plot(basis.eigenvalues, gains / abs(gains).max(), label=f"{model}, {result.test}%")
        axis.axhline(0, color="0.7", linewidth=0.5)
        axis.set(title=title, xlabel="eigenvalue", xlim=(0, 2))
        axis.legend()
    axes[0].set_ylabel("learnt gain, scaled")
    figure.savefig(result_path("responses.png"))


def two_graphs() -> dict[str, gj.Dataset]:
    """Two classes and one noisy feature, with nine edges in ten within a class, or across."""
    rng, size = np.random.default_rng(0), 800
    labels, senders = np.arange(size) % 2, np.arange(3 * size) % size
    x = (labels - 0.5 + rng.normal(size=size)).astype(np.float32)[:, None]
    across = {"Neighbours alike: low-pass": 0.1, "Neighbours unlike: high-pass": 0.9}
    receivers = {
        title: 2 * rng.integers(0, size // 2, len(senders)) + (senders + (rng.random(len(senders)) < share)) % 2
        for title, share in across.items()
    }
    return {
        title: gj.Dataset(gj.to_undirected(gj.from_edges(senders, ends, nodes=x)), labels)
        for title, ends in receivers.items()
    }


if __name__ == "__main__":
    gj.cache_compilations()
    eigenvectors()
    reach()
    responses()
