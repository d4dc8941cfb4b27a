"""Actions from skeletons with a small ST-GCN (Yan et al. 2018), on UTKinect-Action3D (Xia et al. 2012)."""

import zipfile
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import tyro
from flax import linen

import gcn_jax as gj
from experiments.local_data import local_file
from experiments.reporting import result_path, write_table

SOURCE = "https://cvrc.ece.utexas.edu/KinectDatasets/HOJ3D.html"
# The joint that each one hangs from, towards the centre of the hips, which is joint 0.
PARENTS = np.array([0, 0, 1, 2, 2, 4, 5, 6, 2, 8, 9, 10, 0, 12, 13, 14, 0, 16, 17, 18])
MIRRORED = np.r_[0:4, 8:12, 4:8, 16:20, 12:16]
FRAMES, BATCH, EPOCHS = 16, 20, 100


def clips() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(clips, frames, joints, 3) about the hips' first position, each clip's action, and its subject."""
    archive, found = zipfile.ZipFile(local_file("utkinect/joints.zip", SOURCE)), []
    for line in filter(str.strip, local_file("utkinect/actionLabel.txt", SOURCE).read_text().splitlines()):
        name, *span = line.replace(":", " ").split()
        if not span:
            subject, rows = int(name[1:3]), np.loadtxt(archive.open(f"joints/joints_{name}.txt"))
            numbers, places = np.unique(rows[:, 0], return_index=True)  # Some frames are listed twice.
        elif span[0] != "NaN":
            times = np.linspace(*map(float, span), FRAMES)
            clip = np.stack([np.interp(times, numbers, axis) for axis in rows[places, 1:].T], 1).reshape(FRAMES, 20, 3)
            found.append((np.float32(facing_forward(clip - clip[0, 0])), name, subject))
    return tuple(map(np.array, zip(*found, strict=True)))


def turned(x: Any, angle: Any) -> Any:
    """About the vertical."""
    flat = (x[..., 0] + 1j * x[..., 2]) * jnp.exp(1j * angle)
    return jnp.stack([flat.real, x[..., 1], flat.imag], -1)


def facing_forward(clip: np.ndarray) -> Any:
    across = (clip[:, [8, 16]] - clip[:, [4, 12]]).mean(axis=(0, 1))  # The shoulders and the hips.
    return turned(clip, -np.arctan2(across[2], across[0]))


def partitions() -> list[gj.Operator]:
    """The mean over a joint and its neighbours, in three parts: itself, the one nearer the centre, and the farther."""
    mean = gj.normalized_adjacency(gj.to_undirected(gj.from_edges(range(20), PARENTS)), normalization="random_walk")
    steps = np.sign(mean.senders - mean.receivers)  # A parent has a lower number than its children.
    return [mean.with_values(mean.values * (steps == step)) for step in (0, -1, 1)]


class Network(linen.Module):
    """Three blocks of a spatial and a temporal convolution. Without the graph, all joints are one node's features."""

    on_graph: bool

    @linen.compact
    def __call__(self, parts: Any, x: jax.Array, *, train: bool) -> jax.Array:
        def norm(x: jax.Array, axis: Any = -1) -> jax.Array:
            return linen.BatchNorm(not train, axis, momentum=0.9)(x)

        x = self.varied(x) if train else x
        # A joint's place about the hips, and its motion: (joints, clips, frames, 6).
        x = jnp.concatenate([x - x[:, :, :1], jnp.diff(x, axis=1, prepend=x[:, :1])], axis=-1)
        x = norm(x, (2, 3))
        x = jnp.moveaxis(x, 2, 0) if self.on_graph else x.reshape(1, *x.shape[:2], -1)
        for block, (width, stride) in enumerate(((32, 1), (32, 2), (64, 2))):
            if self.on_graph:
                importance = self.param(f"importance_{block}", linen.initializers.ones, (3, len(parts[0].values)))
                spread = [part.with_values(part.values * own) @ x for part, own in zip(parts, importance, strict=True)]
            hidden = jax.nn.relu(norm(linen.Dense(width)(jnp.concatenate(spread, -1) if self.on_graph else x)))
            padded = jnp.pad(hidden, ((0, 0), (0, 0), (2, 2), (0, 0)))
            window = jnp.concatenate([padded[:, :, lag : lag + x.shape[2] : stride] for lag in range(5)], -1)
            hidden = gj.nn.Dropout(0.2)(norm(linen.Dense(width)(window)), train=train)
            x = jax.nn.relu(hidden + norm(linen.Dense(width)(x[:, :, ::stride])) if block else hidden)
        # The paper also averages over the joints, which with so few layers would forget which one moved.
        pooled = x.mean(axis=2).swapaxes(0, 1).reshape(x.shape[1], -1)
        return linen.Dense(10)(gj.nn.Dropout(0.3)(pooled, train=train))

    def varied(self, x: jax.Array) -> jax.Array:
        """Each clip mirrored or not, turned a little, and stretched along each axis."""
        side, angle, *stretch = jax.random.uniform(self.make_rng("dropout"), (5, len(x), 1, 1), minval=-1)
        x = jnp.where(side[..., None] > 0, x, x[:, :, MIRRORED] * np.float32([-1, 1, 1]))
        return turned(x, 0.5 * angle) * (1 + 0.15 * jnp.stack(stretch, -1))


def cosine_adam(learning_rate: float) -> optax.GradientTransformation:
    return optax.adam(optax.cosine_decay_schedule(learning_rate, EPOCHS * 100 // BATCH))


def main(seeds: int = 4, held_out: tuple[int, ...] = ()) -> None:
    """Args:
    seeds: Runs of each network.
    held_out: Odd subjects to score on in place of the even ones, as while designing the network.
    """
    x, actions, subjects = clips()
    names, labels = np.unique(actions, return_inverse=True)
    tested = np.isin(subjects, held_out) if held_out else subjects % 2 == 0
    split = gj.Split((subjects % 2 == 1) & ~tested, test=tested)
    data = gj.datasets.Signals(partitions(), x, labels, split, draw_validation=False)
    recipe = {"optimizer": cosine_adam, "epochs": EPOCHS, "batch_size": BATCH, "seeds": seeds}
    networks = {"ST-GCN": Network(True), "The same over time, with no graph": Network(False)}
    results = {name: gj.train(data, model=network, **recipe) for name, network in networks.items()}
    counts = np.zeros((10, 10), int)
    np.add.at(counts, (labels[tested], results["ST-GCN"].predictions[tested]), 1)
    figure, axis = gj.plots.new_figure(size=(5.4, 4.6))
    figure.colorbar(axis.imshow(counts, "Blues"), label="test clips")
    axis.set(xlabel="predicted by ST-GCN, first seed", ylabel="action", yticks=range(10), yticklabels=names)
    axis.set_xticks(range(10), names, rotation=90)
    figure.savefig(result_path("skeletons.png"))
    rows = [{"Network": name, "Test accuracy": str(result.test)} for name, result in results.items()]
    method = f"Trained on the odd subjects and tested on the even ones; last weights; in %, over {seeds} seeds."
    write_table("skeletons", rows, f"`python -m experiments.skeletons`. {method}")


if __name__ == "__main__":
    gj.cache_compilations()
    tyro.cli(main)
