"""Work spread over several devices, which may belong to several processes."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gcn_jax.errors import InputError
from gcn_jax.operators.halo import AXIS


@dataclass(frozen=True)
class Spread:
    """Each device has some of the runs, a shard of each batch, or a shard of the nodes."""

    mesh: Mesh
    over: Literal["runs", "batches", "nodes"]

    @property
    def size(self) -> int:
        return self.mesh.size

    def mapped(self, function: Callable[..., Any], split: Sequence[bool], split_result: bool) -> Callable[..., Any]:
        """Calls the function on each device, with that device's stretch of the first axis of the `split` arguments."""
        specs = tuple(map(_spec, split))
        return jax.shard_map(function, mesh=self.mesh, in_specs=specs, out_specs=_spec(split_result), check_vma=False)

    def place(self, tree: Any, split: bool) -> Any:
        """Host arrays that every process has alike, whole on each device or split among them."""
        sharding = NamedSharding(self.mesh, _spec(split))

        def place(leaf: Any) -> Any:
            if isinstance(leaf, jax.Array) and len(leaf.sharding.device_set) > 1:
                if leaf.size:
                    return leaf
                leaf = np.empty(leaf.shape, leaf.dtype)  # XLA returns an empty array whole, whatever was asked.
            leaf = np.asarray(leaf)
            leaf = leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype), copy=False)
            return jax.make_array_from_callback(leaf.shape, sharding, leaf.__getitem__)

        return jax.tree.map(place, tree)

    def local(self) -> list[int]:
        """The numbers of this process's devices."""
        return [
            number for number, device in enumerate(self.mesh.devices) if device.process_index == jax.process_index()
        ]

    def joined(self, shards: Sequence[Any]) -> Any:
        """One tree with the devices as its first axis, from a tree for each of this process's."""
        sharding = NamedSharding(self.mesh, _spec(True))
        devices = self.mesh.devices[self.local()]
        done: dict[tuple[int, ...], jax.Array] = {}

        def join(*leaves: Any) -> jax.Array:
            """An array that the trees hold in several places goes to the devices once."""
            if (key := tuple(map(id, leaves))) in done:
                return done[key]
            placed = [
                jax.device_put(np.asarray(leaf)[None], device) for leaf, device in zip(leaves, devices, strict=True)
            ]
            done[key] = jax.make_array_from_single_device_arrays((self.size, *np.shape(leaves[0])), sharding, placed)
            return done[key]

        return jax.tree.map(join, *shards)


def device_mesh(count: int) -> Mesh:
    found = jax.devices()
    if count > len(found):
        advice = " On a CPU, set JAX_NUM_CPU_DEVICES before JAX starts." if jax.default_backend() == "cpu" else ""
        raise InputError(f"devices is {count}, but JAX finds {len(found)}.{advice}")
    if jax.process_count() > 1 and count < len(found):
        raise InputError(f"devices is {count}; with several processes it must be all of theirs, {len(found)}.")
    return Mesh(np.array(found[:count]), (AXIS,))


def own_shard(tree: Any) -> Any:
    """Drops the devices' axis, which inside `Spread.mapped` has length 1."""
    return jax.tree.map(lambda leaf: leaf[0], tree)


def fetch(tree: Any) -> Any:
    """To the host of every process."""
    gather = functools.partial(multihost_utils.process_allgather, tiled=True)
    whole = jax.tree.map(lambda leaf: leaf if _is_here(leaf) else gather(leaf), tree)
    return jax.device_get(whole)


def agreed(value: Any, spread: object) -> Any:
    """For a choice that depends on the clock or the machine, and that all processes of a spread must make alike."""
    return from_first(value) if spread else value


def from_first(value: Any) -> Any:
    """The first process's value of anything that JSON holds."""
    if jax.process_count() == 1:
        return value
    text = np.frombuffer(json.dumps(value).encode(), np.uint8)
    size = int(multihost_utils.broadcast_one_to_all(np.int32(len(text))))
    return json.loads(np.uint8(multihost_utils.broadcast_one_to_all(np.resize(text, size))).tobytes())


def _is_here(leaf: Any) -> bool:
    return not isinstance(leaf, jax.Array) or leaf.is_fully_addressable or leaf.is_fully_replicated


def _spec(split: bool) -> PartitionSpec:
    return PartitionSpec(AXIS) if split else PartitionSpec()
