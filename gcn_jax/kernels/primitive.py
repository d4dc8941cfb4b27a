"""Makes one JAX primitive of a portable function and its kernels."""

import functools
import importlib
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gcn_jax.errors import InputError
from gcn_jax.kernels import meshes
from gcn_jax.kernels.rows import Implementation, Pattern

Rule = Callable[..., Any]


class _OnWholeArrays(Primitive):
    multiple_results = True

    def bind(self, *args: Any, **params: Any) -> Any:
        return super().bind(*meshes.alike(args), **params)


def define(name: str, shapes: Rule, portable: Rule, on_cpu: Rule, on_gpu: Rule | None = None) -> Primitive:
    """A primitive with several results and an `implementation` parameter, which picks its form when it is lowered."""
    primitive = _OnWholeArrays(name)

    @functools.cache
    def compiled(**params: Any) -> Rule:
        return jax.jit(functools.partial(primitive.bind, **params))

    def run(*args: Any, **params: Any) -> Any:
        with jax.disable_jit(False):
            return compiled(**params)(*args)

    def abstract(*args: Any, implementation: Implementation, **params: Any) -> list[Any]:
        results = shapes(*map(meshes.without_mesh, args), **params)
        return [meshes.result_type(args, result) for result in results]

    def lower(context: Any, *args: Any, implementation: Implementation, platform: str, **params: Any) -> Any:
        form = {"cpu": on_cpu, "gpu": on_gpu}.get(platform)
        # An exported program runs elsewhere, where the kernels are not to be had.
        exported = context.module_context.lowering_parameters.for_export
        if form is None or implementation != "auto" or exported or not kernels_load(platform):
            form = portable
        context = context.replace(avals_in=list(map(meshes.without_mesh, context.avals_in)))
        return mlir.lower_fun(form, multiple_results=True)(context, *args, **params)

    primitive.def_impl(run)
    primitive.def_abstract_eval(abstract)
    mlir.register_lowering(primitive, functools.partial(lower, platform="other"))
    mlir.register_lowering(primitive, functools.partial(lower, platform="cpu"), platform="cpu")
    mlir.register_lowering(primitive, functools.partial(lower, platform="gpu"), platform="cuda")
    batching.primitive_batchers[primitive] = functools.partial(one_by_one, primitive)
    return primitive


def kernels_load(platform: str) -> bool:
    if os.environ.get("GCN_JAX_PORTABLE") == "1":
        return False
    return importlib.import_module(f"gcn_jax.kernels.{platform}.bridge").available()


def one_by_one(primitive: Primitive, args: Sequence[Any], axes: Sequence[int | None], **params: Any) -> Any:
    mapped = {i: jnp.moveaxis(args[i], axis, 0) for i, axis in enumerate(axes) if axis is not None}
    outs = jax.lax.map(lambda one: primitive.bind(*(one.get(i, arg) for i, arg in enumerate(args)), **params), mapped)
    return outs, [0] * len(outs)


class SparseOp:
    """A function of a pattern and of arrays whose axis 1 counts independent heads.

    Args:
        portable: Its definition, over the pattern's rows. Its kernel has the same name.
        signature: The axes of the operands and of the result, such as "eh,shw->rhw": entries, senders or receivers,
            then heads and width. The last operand gives the floating type.
        folds_into_width: An operand, if any, whose columns are independent and come out as the result's columns.
    """

    def __init__(self, portable: Rule, signature: str, *, folds_into_width: int | None = None) -> None:
        self._folds_into_width = folds_into_width

        def shape(pattern: Pattern, *operands: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(_result_shape(signature, pattern, operands), operands[-1].dtype)

        def on_cpu(pattern: Pattern, *operands: Any, **options: Any) -> Any:
            from gcn_jax.kernels.cpu import loops

            out = shape(pattern, *operands)
            if 0 in out.shape or any(0 in operand.shape[1:] for operand in operands):
                return jnp.zeros(out.shape, out.dtype)
            return loops.primitive(portable.__name__, pattern.by_receiver, operands, [out], **options)[0]

        def on_gpu(pattern: Pattern, *operands: Any, **options: Any) -> Any:
            from gcn_jax.kernels.gpu import bridge
            from gcn_jax.kernels.native import loops

            kernel, rows = getattr(loops, portable.__name__, None), pattern.by_receiver
            if kernel is None or not bridge.takes(rows, operands):
                return portable(rows, *operands, **options)
            return bridge.run(kernel, rows, operands, [shape(pattern, *operands)], **options)[0]

        self._primitive = define(
            portable.__name__,
            _flat(lambda pattern, *operands, **options: shape(pattern, *operands)),
            _flat(lambda pattern, *operands, **options: portable(pattern.by_receiver, *operands, **options)),
            _flat(on_cpu),
            _flat(on_gpu),
        )
        batching.primitive_batchers[self._primitive] = self._batch

    def __call__(self, pattern: Pattern, *operands: Any, **options: Any) -> jax.Array:
        indices, layout = jax.tree.flatten(pattern)
        params = {"layout": layout, "implementation": pattern.implementation, **options}
        return self._primitive.bind(*indices, *operands, **params)[0]

    def define_jvp(self, rule: Rule) -> None:
        """`rule(pattern, out, operands, tangents, **options)`; a tangent that is zero comes as None."""

        def jvp(args: Any, tangents: Any, *, layout: Any, implementation: Implementation, **options: Any) -> Any:
            pattern, operands = _unflatten(layout, args)
            out = self(pattern, *operands, **options)
            given = [None if isinstance(tangent, ad.Zero) else tangent for tangent in tangents[layout.num_leaves :]]
            return [out], [rule(pattern, out, operands, given, **options)]

        ad.primitive_jvps[self._primitive] = jvp

    def define_transposes(self, *rules: Rule | None) -> None:
        """For each operand, `rule(pattern, cotangent, *operands, **options)`, or None if it is never the linear one."""

        def transpose(cotangents: Any, *args: Any, layout: Any, implementation: Implementation, **options: Any) -> Any:
            pattern, operands = _unflatten(layout, args)
            cotangent = ad.instantiate_zeros(cotangents[0])
            return [None] * layout.num_leaves + [
                rule(pattern, cotangent, *operands, **options) if rule and ad.is_undefined_primal(operand) else None
                for rule, operand in itertools.zip_longest(rules, operands)
            ]

        ad.primitive_transposes[self._primitive] = transpose

    def define_linear(self, position: int, transpose: Rule) -> None:
        """For a function that is linear in one operand, and constant almost everywhere in the others."""

        def jvp(pattern: Pattern, out: Any, operands: Any, tangents: Any, **options: Any) -> Any:
            if tangents[position] is None:
                return jnp.zeros_like(out)
            return self(pattern, *operands[:position], tangents[position], *operands[position + 1 :], **options)

        self.define_jvp(jvp)
        self.define_transposes(*[None] * position, transpose)

    def define_bilinear(self, transpose_first: Rule, transpose_second: Rule) -> None:
        def jvp(pattern: Pattern, out: Any, operands: Any, tangents: Any) -> Any:
            (first, second), (d_first, d_second) = operands, tangents
            terms = [
                self(pattern, a, b)
                for a, b in ((d_first, second), (first, d_second))
                if a is not None and b is not None
            ]
            return functools.reduce(jnp.add, terms)

        self.define_jvp(jvp)
        self.define_transposes(transpose_first, transpose_second)

    def _batch(self, args: Sequence[Any], axes: Sequence[int | None], **params: Any) -> Any:
        """One pass over the entries serves the whole batch, unless the pattern itself is batched."""
        count = params["layout"].num_leaves
        batched = {i - count: (args[i], axis) for i, axis in enumerate(axes) if axis is not None}
        if min(batched) < 0:
            return one_by_one(self._primitive, args, axes, **params)
        size = next(array.shape[axis] for array, axis in batched.values())
        into = 2 if list(batched) == [self._folds_into_width] else 1
        operands = list(args[count:])
        for position in batched if into == 2 else range(len(operands)):
            array = jnp.moveaxis(batching.bdim_at_front(operands[position], axes[count + position], size), 0, into)
            inner = array.shape[into + 1]
            operands[position] = jax.lax.collapse(array, into, into + 2)
        (out,) = self._primitive.bind(*args[:count], *operands, **params)
        return [out.reshape(*out.shape[:into], size, inner, *out.shape[into + 1 :])], [into]


def _result_shape(signature: str, pattern: Pattern, operands: Sequence[Any]) -> tuple[int, ...]:
    """Checks every length on the way, which the kernels rely on."""
    inputs, output = signature.split("->")
    rows = pattern.by_receiver
    sizes = {"e": pattern.size, "r": pattern.shape[0], "s": pattern.shape[1], "1": 1}
    fits = (
        rows.offsets.ndim == 1 and rows.count >= 0 and all(index.dtype == jnp.int32 for index in jax.tree.leaves(rows))
    )
    fits &= all(index.shape == (pattern.size,) for index in jax.tree.leaves(rows)[1:])
    for axes, operand in zip(inputs.split(","), operands, strict=True):
        fits &= operand.shape == tuple(map(sizes.setdefault, axes, operand.shape)) and operand.ndim == len(axes)
    if not fits:
        raise InputError(f"Arrays of shapes {[a.shape for a in operands]} do not fit {inputs}, where {sizes}.")
    return tuple(sizes[axis] for axis in output)


def _unflatten(layout: Any, args: Sequence[Any]) -> tuple[Pattern, Sequence[Any]]:
    return jax.tree.unflatten(layout, args[: layout.num_leaves]), args[layout.num_leaves :]


def _flat(function: Rule) -> Rule:
    def flat(*args: Any, layout: Any, **options: Any) -> list[Any]:
        pattern, operands = _unflatten(layout, args)
        return [function(pattern, *operands, **options)]

    return flat
