"""Runs both sides on every layer, and turns their times into rows."""

import math
from collections.abc import Iterator

from experiments.benchmarks.bench import Bench
from experiments.benchmarks.measuring import duration
from experiments.benchmarks.messages.layers import LAYERS

WAYS = ("PyG", "PyG, compiled", "DGL")


def layers(bench: Bench) -> Iterator[dict[str, str]]:
    for layer in LAYERS:
        peers = {way: bench.peer("value_and_gradient", "large", "messages.peers", layer=layer, way=way) for way in WAYS}
        ours = bench.ours("value_and_gradient", "large", "messages.ours", layer=layer)
        if not all(math.isclose(peer["loss"], ours["loss"], rel_tol=1e-3) for peer in peers.values()):
            raise SystemExit(f"The sides do not compute the same for {layer}: {ours}, {peers}.")
        leanest = min(peers[way]["gigabytes"] for way in ("PyG", "DGL"))
        yield {
            "Value and gradient, large graph, width 64": layer,
            "gcn_jax": duration(ours["seconds"]),
            **{way: duration(peer["seconds"]) for way, peer in peers.items()},
            "Ratio": f"{min(peer['seconds'] for peer in peers.values()) / ours['seconds']:.1f}×",
            "Peak GB, ours / leanest eager peer": f"{ours['gigabytes']:.2f} / {leanest:.2f}",
            "Tracing and compiling": duration(ours["compiling"]),
        }
