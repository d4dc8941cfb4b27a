"""Deep Graph Infomax (Veličković et al. 2019), scored by a linear probe. A sweep goes on in out/contrastive."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

import gcn_jax as gj
from experiments.reporting import result_path


def infomax(width: int = 512, learning_rate: float = 0.001) -> gj.training.Learner:
    """Learns to tell the graph's nodes from those of a copy whose features are shuffled."""
    optimizer = optax.adam(learning_rate)

    def encode(params: Any, operator: gj.Operator, projected: jax.Array) -> jax.Array:
        z = operator @ projected + params["bias"]
        return jnp.where(z > 0, z, params["slope"] * z)

    def init(key: jax.Array, batch: gj.training.Batch) -> Any:
        glorot = jax.nn.initializers.glorot_uniform()
        encoder_key, critic_key = jax.random.split(key)
        params = {
            "kernel": glorot(encoder_key, (batch.x.shape[1], width)),
            "bias": jnp.zeros(width),
            "slope": jnp.float32(0.25),
            "critic": glorot(critic_key, (width, width)),
        }
        return params, optimizer.init(params)

    def step(state: Any, batch: gj.training.Batch, key: jax.Array) -> tuple[Any, jax.Array]:
        def loss(params: Any) -> jax.Array:
            projected = batch.x @ params["kernel"]
            real = encode(params, batch.operators, projected)
            shuffled = encode(params, batch.operators, jax.random.permutation(key, projected))
            critic = params["critic"] @ jax.nn.sigmoid(real.mean(axis=0))
            return (jax.nn.softplus(-real @ critic) + jax.nn.softplus(shuffled @ critic)).mean() / 2

        params, optimizer_state = state
        value, gradients = jax.value_and_grad(loss)(params)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        return (optax.apply_updates(params, updates), optimizer_state), value

    def apply(state: Any, batch: gj.training.Batch) -> jax.Array:
        return encode(state[0], batch.operators, batch.x @ state[0]["kernel"])

    return gj.training.Learner(init, step, apply)


def main() -> None:
    rows = [{"name": "untrained, width=512", "learning_rate": 0.0, "epochs": 1}, {"width": 128}, {"width": 512}]
    shared = {"learner": infomax, "task": "unsupervised", "normalize_features": True, "patience": 20}
    table = gj.ablate("cora", rows=rows, seeds=5, out="out/contrastive", **shared)
    method = (
        "`python -m experiments.contrastive`. No label takes part in training, which stops on its own loss. The scores "
        "are those of a logistic regression on the embeddings of the 140 training nodes."
    )
    result_path("contrastive.md").write_text(f"{table.to_markdown()}\n{method}\n", encoding="utf-8")
    print(table)


if __name__ == "__main__":
    gj.cache_compilations()
    main()
