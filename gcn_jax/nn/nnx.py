"""A Flax NNX class as a Linen module, so that it trains, saves and predicts like any other model.

NNX reads JAX's private names, and so at times fails to import beside the newest JAX. Only its own users import it.
"""

import inspect
import sys
from typing import TYPE_CHECKING, Any

import jax
from flax import linen, traverse_util
from jraph import GraphsTuple

from gcn_jax.arrays import Array
from gcn_jax.graph.checks import count_features, count_nodes
from gcn_jax.nn.inputs import accepts
from gcn_jax.nn.model import Model
from gcn_jax.operators.features import as_features

if TYPE_CHECKING:
    from flax import nnx

Path = tuple[str, ...]


def is_nnx_class(kind: Any) -> bool:
    """Whoever has defined one has imported NNX."""
    loaded = sys.modules.get("flax.nnx")
    return loaded is not None and isinstance(kind, type) and issubclass(kind, loaded.Module)


class NNXModel(Model):
    """Builds `kind(features, classes, rngs, **fields)`, and calls it as `module(operator, x)`.

    The module is put into training or evaluation mode first. It is also given `train` and `node_mask` if it takes them.
    Its `nnx.Param`s are the collection "params", and its other state is "batch_stats".
    """

    kind: Any
    classes: int
    fields: tuple[tuple[str, Any], ...] = ()

    @linen.nowrap
    def prepare(self, graph: GraphsTuple) -> Any:
        if not callable(getattr(self.kind, "prepare", None)):
            return super().prepare(graph)
        return self._abstract(count_features(graph) or count_nodes(graph)).prepare(graph)

    @linen.nowrap
    def restore(self, variables: Any, features: int, key: jax.Array | None = None) -> "nnx.Module":
        """Returns the NNX module for that many input features, with these weights, in evaluation mode."""
        from flax import nnx

        key = jax.random.key(0) if key is None else key
        graph, params, keys, counts, rest = _split(self._abstract(features))
        streams, layout = jax.tree.flatten(keys)
        seeded = [jax.random.split(jax.random.fold_in(key, place), old.shape) for place, old in enumerate(streams)]
        module = nnx.merge(
            graph,
            _filled(params, variables.get("params", {})),
            jax.tree.unflatten(layout, seeded),
            jax.tree.map(lambda count: jax.numpy.zeros(count.shape, count.dtype), counts),
            _filled(rest, variables.get("batch_stats", {})),
        )
        module.eval()
        return module

    @linen.compact
    def __call__(self, operator: Any, x: Any, *, train: bool = False, node_mask: Array | None = None) -> jax.Array:
        if isinstance(operator, GraphsTuple):
            if x is None or not hasattr(x, "ndim") or not x.size:
                x = as_features(x, count_nodes(operator))
            operator = self.prepare(operator)
        features = x.shape[-1]
        if self.is_initializing():
            fresh = self._build(features, self.make_rng("params"))
            _, params, _, _, rest = _split(fresh)
            self._store("params", _in_order_of_definition(fresh, _by_path(params)))
            self._store("batch_stats", _by_path(rest))
        module = self.restore(self.variables, features, self.make_rng("dropout") if train else None)
        if train:
            module.train()
        offered = {"train": train, "node_mask": node_mask}
        out = module(operator, x, **{name: value for name, value in offered.items() if accepts(module, name)})
        if train and self.is_mutable_collection("batch_stats"):
            known = traverse_util.flatten_dict(dict(self.variables.get("batch_stats", {})))
            updated = _by_path(_split(module)[-1])
            self._store("batch_stats", {path: updated[path] for path in known})
        return out

    @linen.nowrap
    def _build(self, features: int, key: jax.Array) -> Any:
        from flax import nnx

        fields = dict(self.fields)
        if "rngs" in inspect.signature(self.kind.__init__).parameters:
            return self.kind(features, self.classes, rngs=nnx.Rngs(key), **fields)
        return self.kind(features, self.classes, nnx.Rngs(key), **fields)

    @linen.nowrap
    def _abstract(self, features: int) -> Any:
        from flax import nnx

        return nnx.eval_shape(lambda: self._build(features, jax.random.key(0)))

    def _store(self, collection: str, arrays: dict[Path, Any]) -> None:
        for name, tree in traverse_util.unflatten_dict(arrays).items():
            self.put_variable(collection, name, tree)


def _split(module: "nnx.Module") -> Any:
    from flax import nnx

    return nnx.split(module, nnx.Param, nnx.RngKey, nnx.RngCount, ...)


def _path(keys: tuple[Any, ...]) -> Path:
    return tuple(str(key.key) for key in keys if isinstance(key, jax.tree_util.DictKey))


def _by_path(state: Any) -> dict[Path, Any]:
    return {_path(keys): leaf for keys, leaf in jax.tree.leaves_with_path(state)}


def _filled(state: Any, collection: Any) -> Any:
    arrays = traverse_util.flatten_dict(dict(collection))
    return jax.tree.map_with_path(lambda keys, _: arrays[_path(keys)], state)


def _in_order_of_definition(module: "nnx.Module", arrays: dict[Path, Any]) -> dict[Path, Any]:
    """NNX sorts its state by name, which would hide the first layer."""

    def rank(path: Path) -> list[int]:
        node: Any = module
        places = []
        for name in path:
            if isinstance(node, list | tuple):
                children = dict(enumerate(node))
            else:
                children = node if isinstance(node, dict) else vars(node)
            place = [str(key) for key in children].index(name)
            places.append(place)
            node = list(children.values())[place]
        return places

    return {path: arrays[path] for path in sorted(arrays, key=rank)}
