"""Message passing with any function of one edge, which is fused with its gather and its reduction."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gcn_jax.arrays import check_real, float_dtype, sum_dtype
from gcn_jax.errors import InputError, check_choice
from gcn_jax.kernels import meshes
from gcn_jax.kernels.fused import operation
from gcn_jax.kernels.fused.hoisting import with_nodes_first
from gcn_jax.kernels.fused.operation import Edges, Operand
from gcn_jax.kernels.fused.program import EDGE, ENTRY, MAXIMUM, RECEIVER, SENDER, Program
from gcn_jax.kernels.primitive import kernels_load
from gcn_jax.operators.operator import Operator, as_array

REDUCTIONS = ("sum", "mean", "max", "min")
EdgeFunction = Callable[[Any, Any, Any], Any]


@dataclass(frozen=True)
class PerEntry:
    """Marks a part of `edges` that has a row for each of the operator's entries, in the operator's own order.

    That is the order of `operator.values` and `operator.edge_features`, and it includes the added self-loops.

    >>> import gcn_jax as gj
    >>> a_hat = gj.normalized_adjacency(gj.from_edges([0, 1], [1, 0]))
    >>> x = np.float32([1, 2])
    >>> print(message_passing(a_hat, lambda s, _, w: w * s, senders=x, edges=PerEntry(a_hat.values)))
    [1.5 1.5]
    """

    rows: Any


class Route(NamedTuple):
    """How a function of one edge runs. `name` is "kernel" or "chunks", and `reason` says why it is not a kernel."""

    name: str
    reason: str | None = None


def message_passing(
    operator: Operator,
    message: EdgeFunction,
    senders: Any = None,
    receivers: Any = None,
    edges: Any = None,
    reduce: str | Sequence[str] = "sum",
) -> Any:
    """Reduces `message(sender, receiver, edge)` over each receiver's edges, without an array of edges × width.

    Args:
        operator: Gives the edges. Its weights are not used unless you pass them in `edges`.
        message: Plain `jax.numpy` on one edge. It gets one row of each pytree that is given, or None, and returns an
            array or a pytree. Arrays that it closes over get gradients too.
        senders: Arrays with a row for each sender.
        receivers: Arrays with a row for each receiver. On a block, they may also have the rows of all its senders.
        edges: Arrays with a row for each edge, in the graph's order. An added self-loop gets zeros. See `PerEntry`.
        reduce: "sum", "mean", "max" or "min", or a tuple of them, which are taken in one pass.

    Returns:
        The reduced messages, with a row for each receiver, or a tuple of them. A receiver without edges gets 0. If
        several edges tie for a maximum or a minimum, the first gets the gradient.

    >>> import gcn_jax as gj
    >>> operator = gj.adjacency(gj.from_edges([0, 1], [2, 2]))
    >>> x = np.float32([1, 5, 2])
    >>> print(message_passing(operator, lambda s, r, _: jnp.abs(s - r), senders=x, receivers=x))
    [0. 0. 4.]
    """
    names: list[Any] = [reduce] if isinstance(reduce, str) or not isinstance(reduce, Sequence) else list(reduce)
    for name in names or [None]:
        check_choice("reduce", name, REDUCTIONS)
    call = _Call(operator, message, senders, receivers, edges)
    passes = list(dict.fromkeys("sum" if name == "mean" else name for name in names))

    def for_each_pass(*rows: Any) -> list[jax.Array]:
        values = [_widened(value) for value in call.function(*rows)]
        return [_reversed(value) if name == "min" else value for name in passes for value in values]

    count = len(call.results)
    places = [RECEIVER if name == "sum" else MAXIMUM for name in passes for _ in range(count)]
    reduced = operation.apply(call.edges, for_each_pass, call.operands, places)
    degrees = jnp.diff(operator.pattern.by_receiver.offsets)
    answers = []
    for name in names:
        first = count * passes.index("sum" if name == "mean" else name)
        pairs = zip(reduced[first : first + count], call.results, strict=True)
        answers.append(call.layout.unflatten([_finished(name, array, like, degrees) for array, like in pairs]))
    return answers[0] if isinstance(reduce, str) else tuple(answers)


def map_edges(
    operator: Operator, function: EdgeFunction, senders: Any = None, receivers: Any = None, edges: Any = None
) -> Any:
    """Returns `function(sender, receiver, edge)` for each edge, in the graph's order. See `message_passing`.

    An edge that the operator has left out gets zeros. If all of `edges` is `PerEntry`, so are the results: they have
    a row for each entry, as `edge_softmax` and `neighbor_sum` expect.

    >>> import gcn_jax as gj
    >>> operator = gj.adjacency(gj.from_edges([2, 0], [1, 1]))
    >>> x = np.float32([1, 5, 2])
    >>> print(map_edges(operator, lambda s, r, _: s - r, senders=x, receivers=x))
    [-3. -4.]
    """
    call = _Call(operator, function, senders, receivers, edges)
    place = ENTRY if isinstance(edges, PerEntry) else EDGE
    if place == EDGE and call.edges.num_edges is None:
        raise InputError(
            "This operator does not know how many edges its graph has. Pass edges with a row for each of them, or "
            "edges=PerEntry(None) for results in the operator's own order."
        )
    results = operation.apply(call.edges, call.function, call.operands, [place] * len(call.results))
    return call.layout.unflatten(results)


def message_route(
    operator: Operator, message: EdgeFunction, senders: Any = None, receivers: Any = None, edges: Any = None
) -> Route:
    """Tells whether `message_passing` and `map_edges` run this function as a kernel on the default device.

    >>> import gcn_jax as gj
    >>> operator = gj.adjacency(gj.from_edges([0], [1]))
    >>> x = np.ones((2, 8), np.float32)
    >>> message_route(operator, lambda s, r, _: jnp.sort(s + r), senders=x, receivers=x).name
    'chunks'
    """
    from gcn_jax.kernels.fused.instructions import NoKernelError, listing_of

    call = _Call(operator, message, senders, receivers, edges)
    platform = jax.default_backend()
    if operator.implementation != "auto" or platform not in ("cpu", "gpu") or not kernels_load(platform):
        return Route("chunks", "The kernels are not in use on this operator and device.")
    function, arrays = operation.trace(call.edges, call.function, call.operands, [RECEIVER] * len(call.results))
    limits = operation.back_end(platform).LIMITS
    try:
        jax.eval_shape(lambda *arrays: listing_of(Program.of(function, arrays), limits)[1], *arrays)
    except NoKernelError as error:
        return Route("chunks", f"No kernel covers {error}.")
    return Route("kernel")


class _Call:
    """The user's arguments, checked and flattened, with the work that needs only one end of an edge done."""

    def __init__(self, operator: Operator, function: EdgeFunction, senders: Any, receivers: Any, edges: Any) -> None:
        if not isinstance(operator, Operator):
            raise InputError(f"Expected an operator, such as adjacency(graph), not {type(operator).__name__}.")
        if not callable(function):
            raise InputError(f"Expected a function of a sender, a receiver and an edge, not {type(function).__name__}.")
        named = _operands(operator, senders, receivers, edges)
        count = next((array.shape[0] for place, array in named if place == EDGE), operator.num_edges)
        self.edges = Edges(operator.pattern, operator.edge_ids, count)
        arrays = meshes.alike([array for _, array in named])
        operands = [Operand.of(place, array) for (place, _), array in zip(named, arrays, strict=True)]
        plain_edges = jax.tree.map(lambda part: part.rows if _is_marked(part) else part, edges, is_leaf=_is_marked)
        layout = jax.tree.structure((senders, receivers, plain_edges), is_leaf=_is_list_of_numbers)
        traced, self.results, self.layout = _traced(function, layout, operands)
        self.function, self.operands = with_nodes_first(operator.pattern, traced, operands)


def _is_marked(part: Any) -> bool:
    return isinstance(part, PerEntry)


def _is_list_of_numbers(part: Any) -> bool:
    return isinstance(part, Operator) or (isinstance(part, list) and bool(part) and np.isscalar(part[0]))


def _operands(operator: Operator, senders: Any, receivers: Any, edges: Any) -> list[tuple[str, Any]]:
    operands = [(SENDER, array) for array in _arrays("senders", senders, operator.shape[1], "senders")]
    spare = None if operator.bipartite else operator.shape[1]
    for array in _arrays("receivers", receivers, operator.shape[0], "receivers", spare):
        operands.append((RECEIVER, array[: operator.shape[0]] if array.shape[0] != operator.shape[0] else array))
    count = operator.num_edges
    for part in jax.tree.leaves(edges, is_leaf=lambda part: _is_marked(part) or _is_list_of_numbers(part)):
        if _is_marked(part):
            operands += [(ENTRY, array) for array in _arrays("PerEntry", part.rows, operator.pattern.size, "entries")]
            continue
        count = np.shape(part)[0] if count is None and np.ndim(part) else count
        advice = " For rows in the operator's own order, such as operator.values, pass PerEntry(rows)."
        operands += [(EDGE, array) for array in _arrays("edges", part, count, "edges in its graph", advice=advice)]
    return operands


def _arrays(name: str, tree: Any, count: Any, what: str, other_count: Any = None, advice: str = "") -> list[Any]:
    arrays = []
    for path, leaf in jax.tree.leaves_with_path(tree, is_leaf=_is_list_of_numbers):
        label = name + jax.tree_util.keystr(path)
        array = as_array(leaf)
        check_real(label, array)
        if array.ndim == 0 or array.shape[0] not in (count, other_count):
            raise InputError(
                f"{label} has shape {array.shape}, but the operator has {count} {what}; give one row for each.{advice}"
            )
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            raise InputError(f"{label} holds random keys. Draw the numbers first, and pass those.")
        arrays.append(array)
    return arrays


def _traced(function: EdgeFunction, layout: Any, operands: Sequence[Operand]) -> tuple[Any, list[Any], Any]:
    """Returns the function's jaxpr, the types of its results, and their layout."""
    avals = [operand.aval for operand in operands]
    try:
        traced, results = jax.make_jaxpr(lambda *rows: function(*layout.unflatten(rows)), return_shape=True)(*avals)
    except jax.errors.ConcretizationTypeError as error:
        raise InputError("The edge function branches on the value of an array. Use jnp.where instead.") from error
    except InputError:
        raise
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        sender, receiver, edge = layout.unflatten([f"{aval.dtype}{list(aval.shape)}" for aval in avals])
        raise InputError(
            f"The edge function failed on one edge, where it gets sender={sender}, receiver={receiver} and "
            f"edge={edge}, without the axis of nodes or edges: {str(error).strip().splitlines()[0]}"
        ) from error
    leaves, result_layout = jax.tree.flatten(results)
    if not leaves:
        raise InputError(f"The edge function must return an array or a pytree of arrays, and it returned {results}.")
    check_real("The edge function's result", leaves)
    return traced, leaves, result_layout


def _widened(value: jax.Array) -> jax.Array:
    if jnp.issubdtype(value.dtype, jnp.floating):
        return value.astype(sum_dtype(value))
    return value.astype(jnp.promote_types(value.dtype, np.int32))


def _reversed(value: jax.Array) -> jax.Array:
    """Turns the order of numbers round, so that a minimum is a maximum. Doing it twice gives the numbers back."""
    return 0 - value if jnp.issubdtype(value.dtype, jnp.floating) else ~value


def _finished(name: str, reduced: jax.Array, like: Any, degrees: jax.Array) -> jax.Array:
    degrees = jnp.expand_dims(degrees, range(1, reduced.ndim))
    is_float = jnp.issubdtype(like.dtype, jnp.floating)
    if name == "mean":
        return (reduced / jnp.maximum(degrees, 1)).astype(float_dtype(like))
    if name == "min":
        reduced = _reversed(reduced) if is_float else jnp.where(degrees > 0, _reversed(reduced), 0)
    return reduced.astype(like.dtype) if is_float or name != "sum" else reduced
