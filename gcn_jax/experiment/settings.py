"""The settings of a run: the Python argument, the flags and the saved record in one. This module loads no JAX."""

import math
import numbers
import re
import typing
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from gcn_jax.errors import InputError, check_choice, guess

# Half-open ranges, for the settings that have one.
_RANGES: dict[str, Any] = {
    **dict.fromkeys(
        ("seeds", "epochs", "hidden", "layers", "batch_size", "frequencies", "first_hidden", "folds", "embedding"),
        (1, 2**31),
    ),
    **dict.fromkeys(("heads", "output_heads", "kernels", "neighbors", "views", "patience"), (1, 2**24)),
    **dict.fromkeys(("dropout", "input_dropout", "attention_dropout", "value_dropout"), (0, 1)),
    **dict.fromkeys(("edge_dropout", "node_dropout", "alpha", "label_smoothing"), (0, 1)),
    **dict.fromkeys(("strength", "consistency", "other_decay"), (0, math.inf)),
    "temperature": (1e-3, math.inf),
    **dict.fromkeys(("learning_rate", "weight_decay", "negative_slope", "split"), (0, math.inf)),
    **dict.fromkeys(("first_seed", "warmup", "warmup_epochs", "negatives"), (0, 2**31 - 1)),
    "order": (0, 1000),
    **dict.fromkeys(("lambda_max", "clip_norm"), (1e-9, math.inf)),
    "knots": (4, 1000),
}


@dataclass(frozen=True)
class Settings:
    """What is left as None comes from the recipe: the paper's for its model and data, else a general one.

    Attributes:
        model: The model's name; by default gcn, gin for whole graphs, or the best recipe's own.
        recipe: On Cora, Citeseer or Pubmed, best takes the model and settings that were found to be best, and paper
            gives a model of your own the recipe of the model that it derives from, or else GCN's.
        seeds: How many runs, each from its own seed.
        first_seed: The seed of the first run; the others count on from it.
        split: Which of the data set's splits to use.
        metric: What is reported, and what stopping looks at: accuracy, f1, micro_f1, roc_auc, average_precision, r2,
            mae or rmse. By default the data set's own.
        normalize_features: Divide each node's features by the sum of their magnitudes.
        hidden: The width of the hidden layers.
        layers: The number of layers.
        dropout: The dropout rate between layers.
        input_dropout: The dropout rate on the features. In the papers' recipes it follows `dropout`.
        bias: Whether the layers have biases.
        residual: Add each hidden layer's input to its output.
        norm: Normalise before each activation, over a node's features (layer) or over the nodes (batch).
        edge_dropout: The share of edges left out of each training step (DropEdge).
        both_directions: On a directed graph, aggregate incoming and outgoing edges, with separate weights (Dir-GNN).
        normalization: How degrees scale the edges (gcn).
        self_loops: Add a loop where there is none (fill) or everywhere (add), or keep or remove the graph's own.
        order: The degree of the polynomial filter, and so its hops (cheb, poly, filter, sgc, appnp, grand).
        lambda_max: The Laplacian's largest eigenvalue; by default it is computed (cheb).
        frequencies: How many of the lowest frequencies the filters act on (spectral, spline).
        knots: The coefficients of each smooth filter (spline).
        heads: Attention heads in the hidden layers, each `hidden` wide (gat, gatv2).
        output_heads: Heads of the last layer, which are averaged (gat, gatv2).
        negative_slope: The slope of the scores' LeakyReLU (gat, gatv2).
        attention_dropout: The dropout rate on the attention weights (gat, gatv2).
        value_dropout: The dropout rate on what is attended to (gat, gatv2).
        dropout_per_head: Give each head a dropout mask of its own on its input (gat, gatv2).
        aggregator: How neighbours are combined (sage).
        l2_normalize: Scale the hidden rows to length 1 (sage).
        kernels: The number of Gaussians (monet).
        normalize_kernels: Make each Gaussian add up to 1 over a node's neighbours (monet).
        share_kernels: Use the same Gaussians in every layer (monet).
        neighbors: How many of the most similar neighbours have a weight matrix (ordered).
        alpha: The share of the first representation that each step keeps (appnp, gcnii).
        strength: λ in the share ln(λ / layer + 1) that a layer's weights get (gcnii).
        node_dropout: The share of nodes whose features a view drops (grand).
        views: The number of random views in a step (grand).
        consistency: The weight of the loss for views that disagree (grand).
        temperature: How sharp the views' common target is; lower is sharper (grand).
        epochs: The most epochs to run.
        batch_size: Graphs, examples or, with `fanout`, nodes in a step.
        optimizer: One of adam, adamw, sgd, rmsprop, adagrad, nadam, radam and lion.
        learning_rate: The optimiser's step size.
        weight_decay: λ in the loss term λ/2 ‖W‖². For adamw and lion it is their decoupled decay instead.
        decay_layers: The layers that decay: all, first, or a list of their names or of the numbers that end
            them, such as 0,2.
        other_decay: λ for the remaining layers.
        warmup: Epochs over which the model's own loss, such as GRAND's consistency, rises to its full weight.
        stopping: The rules loss and metric stop after `patience` epochs without progress in that validation figure,
            and restore the best weights. The rules both and either wait while one of the two figures improves; both
            restores the last epoch that was best in the two, and either the one of lowest loss. The rule plateau
            stops like loss, and window stops when the loss, with its L2 term, passes its mean over `patience` epochs;
            these two keep the last weights.
        patience: See `stopping`.
        early_stopping: Without it every epoch runs; rules that restore the best weights still do.
        first_hidden: The width of the first layer, if it is not `hidden`.
        precision: The type of the features and activations; by default float32. Weights and sums stay float32.
        task: What to predict: classification, multilabel or regression, by default as the data's labels are; link
            for edges; or unsupervised, which learns embeddings from random walks and scores a linear probe on them.
        folds: How many splits to run, from `split` on. For whole graphs, by default all ten, or just `split` if not 0.
        readout: How a graph's nodes become one row; all joins the other three (whole graphs).
        embedding: The width of the embeddings (link, unsupervised).
        negatives: How many nodes each one is paired with in a step. 0 takes all pairs, as is the default up to
            5,000 nodes (link). Or how many random nodes count against the end of a walk (unsupervised).
        fanout: Train on sampled neighbours: the most for each node of a batch, then for each of those, as 15,10 or
            15x10. all takes all.
        inductive: Training sees no validation or test node, and validation no test node.
        schedule: How the learning rate falls to 0 over `epochs`, after any warm-up: constant, cosine or linear.
        warmup_epochs: The epochs over which the learning rate first rises from 0.
        clip_norm: Gradients whose global norm is larger are scaled down to this norm.
        label_smoothing: The share of each target's probability that is spread evenly over the classes.
        class_weights: Each class's weight in the loss, as 1,5; or balanced, for the inverse of its share of the
            training set. With several labels, it is the weight of each label's positives.
        input_layer: Start with a linear layer that takes the features to the hidden width.
        linear_residual: Add a linear map of each convolution's input to its output, before the norm.
        jumping: Let an output layer read the sum, the maximum or the concatenation of all hidden layers.
        output_layer: End with a linear layer, so that every convolution is a hidden layer.
        virtual_node: Between the layers, let the nodes of each graph exchange their mean.
        use_edge_features: Let gcn, gat and gatv2 read the edges' features. By default they do if there are any.
        node_categories: Give each value of each column of integer features an embedding. It is auto, none, or each
            column's number of values, as in 119,5. For whole graphs it is auto where the features are such codes.
        edge_categories: The same for integer edge features, for which it is auto in every task.
        basis: The polynomials that a filter is made of (poly, filter).
        positive: Which of two classes average precision is about. By default it is the rarer one in training.
    """

    model: str | None = None
    recipe: Literal["default", "best", "paper"] = "default"
    seeds: int = 1
    first_seed: int = 0
    split: int = 0
    metric: str | None = None
    normalize_features: bool | None = None

    hidden: int | None = None
    layers: int | None = None
    dropout: float | None = None
    input_dropout: float | None = None
    bias: bool | None = None
    residual: bool | None = None
    norm: Literal["none", "layer", "batch"] | None = None
    edge_dropout: float | None = None
    normalization: Literal["symmetric", "random_walk", "sender", "none"] | None = None
    self_loops: Literal["fill", "add", "keep", "remove"] | None = None
    order: int | None = None
    lambda_max: float | None = None
    frequencies: int | None = None
    knots: int | None = None
    heads: int | None = None
    output_heads: int | None = None
    negative_slope: float | None = None
    attention_dropout: float | None = None
    value_dropout: float | None = None
    dropout_per_head: bool | None = None
    aggregator: Literal["mean", "gcn", "pool", "lstm"] | None = None
    l2_normalize: bool | None = None
    kernels: int | None = None
    normalize_kernels: bool | None = None
    share_kernels: bool | None = None
    neighbors: int | None = None
    alpha: float | None = None
    strength: float | None = None
    node_dropout: float | None = None
    views: int | None = None
    consistency: float | None = None
    temperature: float | None = None

    epochs: int | None = None
    batch_size: int | None = None
    optimizer: str | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    decay_layers: str | None = None
    other_decay: float | None = None
    warmup: int | None = None
    stopping: Literal["plateau", "window", "loss", "metric", "both", "either"] | None = None
    patience: int | None = None
    early_stopping: bool = True

    both_directions: bool | None = None
    first_hidden: int | None = None
    precision: Literal["float32", "bfloat16"] | None = None
    task: str | None = None
    folds: int | None = None
    readout: Literal["sum", "mean", "max", "all"] | None = None
    embedding: int | None = None
    negatives: int | None = None
    fanout: str | None = None
    inductive: bool | None = None

    schedule: str | None = None
    warmup_epochs: int | None = None
    clip_norm: float | None = None
    label_smoothing: float | None = None
    class_weights: str | None = None
    positive: str | None = None

    input_layer: bool | None = None
    linear_residual: bool | None = None
    jumping: Literal["none", "sum", "max", "concat"] | None = None
    output_layer: bool | None = None
    virtual_node: bool | None = None
    use_edge_features: bool | None = None
    node_categories: str | None = None
    edge_categories: str | None = None
    basis: Literal["monomial", "laplacian", "bernstein", "jacobi", "chebyshev"] | None = None

    def __post_init__(self) -> None:
        if self.fanout is not None:
            object.__setattr__(self, "fanout", _fanout_text(self.fanout))
        if self.class_weights is not None:
            object.__setattr__(self, "class_weights", _class_weights_text(self.class_weights))
        if self.positive is not None:
            object.__setattr__(self, "positive", str(self.positive))
        for name, value in self.given().items():
            object.__setattr__(self, name, _checked(name, value))
        for name in ("node_categories", "edge_categories"):
            if not re.fullmatch(r"auto|none|[1-9]\d{0,3}(,[1-9]\d{0,3})*", getattr(self, name) or "none"):
                raise InputError(
                    f"{name} is {getattr(self, name)!r}; give auto, none, or counts under 10,000 as in 119,5."
                )
        if self.decay_layers is not None and not re.fullmatch(r"\w+(,\w+)*", self.decay_layers):
            raise InputError(f"decay_layers is {self.decay_layers!r}; give all, first, or layer numbers such as 0,2.")

    def given(self) -> dict[str, Any]:
        """The settings that are not None."""
        return {name: value for name, value in vars(self).items() if value is not None}

    def updated(self, **changes: Any) -> "Settings":
        for name in changes:
            check_name(name)
        # The operators spell "no normalisation" None, which here would silently mean the recipe's.
        spelt_none = {name: "none" for name in ("normalization", "norm", "jumping") if changes.get(name, "") is None}
        changes |= spelt_none
        return replace(self, **changes)


NAMES = tuple(field.name for field in fields(Settings))


def check_name(name: str) -> None:
    if name not in NAMES:
        raise InputError(f"There is no setting {name!r}.{guess(name, NAMES)} The settings are {', '.join(NAMES)}.")


def kind_of(name: str) -> Any:
    """A setting's type, without the None."""
    annotation = Settings.__annotations__[name]
    return annotation if typing.get_origin(annotation) is Literal else (typing.get_args(annotation) or [annotation])[0]


def _class_weights_text(weights: Any) -> str:
    if isinstance(weights, str) and weights == "balanced":
        return weights
    try:
        listed = [weights[number] for number in range(len(weights))] if isinstance(weights, dict) else weights
        values = [float(part) for part in (re.split("[,x]", listed) if isinstance(listed, str) else listed)]
    except (KeyError, TypeError, ValueError):
        values = []
    if not any(values) or not all(0 <= value < math.inf for value in values):
        raise InputError(f"class_weights is {weights!r}; give balanced, or a number from 0 for each class, as in 1,5.")
    return ",".join(map(repr, values))


def _fanout_text(fanout: Any) -> str:
    parts = fanout if isinstance(fanout, list | tuple) else re.split("[,x]", str(fanout))
    text = ",".join("all" if (word := str(part).strip()) == "-1" else word for part in parts)
    if not re.fullmatch(r"((all|[1-9]\d{0,8}),)+", f"{text},"):
        raise InputError(f"fanout is {fanout!r}; give a count of 1 or more, or all, for each layer, as in 15,10.")
    return text


def _checked(name: str, value: Any) -> Any:
    kind = kind_of(name)
    if choices := typing.get_args(kind):
        check_choice(name, value, choices)
        return value
    accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
        raise InputError(f"{name} is {value!r}; it must be of type {kind.__name__}.")
    value = kind(value)
    low, high = _RANGES.get(name, (None, None))
    if name in _RANGES and not low <= value < high:
        limit = "finite" if high == math.inf else f"below {high}"
        raise InputError(f"{name} is {value!r}; it must be at least {low} and {limit}.")
    return value
