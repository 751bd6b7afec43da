"""Adding the updates of all of a model's parameters, after `AddGradientOperators`.

Each `build_*` function takes its optimiser's keywords, those of a LearningRate `policy`, and:

- `max_gradient_norm`, which lowers the rate whenever the norm of all gradients is above it;
- `allow_lr_injection`, which multiplies the rate by the blob `lr_injection`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from interpreter.gradients import GradientSlice
from netbrew._naming import place_in
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.net import Net
from netbrew.builder.optimizer_base import Optimizer, constant
from netbrew.builder.optimizers import (
    AdadeltaOptimizer,
    AdagradOptimizer,
    AdamOptimizer,
    FtrlOptimizer,
    RmsPropOptimizer,
    SgdOptimizer,
    WeightDecayBuilder,
)
from netbrew.builder.references import BlobReference
from netbrew.builder.scopes import name_scope, require

__all__ = [
    "AdadeltaOptimizer", "AdagradOptimizer", "AdamOptimizer", "FtrlOptimizer", "GradientClipping",
    "Optimizer", "RmsPropOptimizer", "SgdOptimizer", "add_weight_decay", "build_adadelta",
    "build_adagrad", "build_adam", "build_ftrl", "build_rms_prop", "build_sgd",
]  # fmt: skip

LR_INJECTION = "lr_injection"


def builder_of(kind: type[Optimizer]) -> Callable[..., Optimizer]:
    def build(
        model: ModelHelper,
        base_learning_rate: float,
        max_gradient_norm: float | None = None,
        allow_lr_injection: bool = False,
        **kwargs: Any,
    ) -> Optimizer:
        kwargs.pop("parameters", None)  # Caffe2 accepts it, and ignores it too
        optimizer = kind(base_learning_rate, **kwargs)
        return apply_to_model(model, optimizer, max_gradient_norm, allow_lr_injection)

    build.__doc__ = f"Update every parameter with a `{kind.__name__}`, and return that."
    return build


build_sgd = builder_of(SgdOptimizer)
build_adam = builder_of(AdamOptimizer)
build_adagrad = builder_of(AdagradOptimizer)
build_adadelta = builder_of(AdadeltaOptimizer)
build_rms_prop = builder_of(RmsPropOptimizer)


def build_ftrl(model: ModelHelper, **kwargs: Any) -> Optimizer:
    """Update every parameter with a `FtrlOptimizer`, and return that."""
    return apply_to_model(model, FtrlOptimizer(**kwargs))


def add_weight_decay(model: ModelHelper, weight_decay: float) -> None:
    """Pull the weights, but not the biases, towards zero. Call this before `build_*`."""
    decay, weights = WeightDecayBuilder(weight_decay), set(model.weights)
    for param in model.GetOptimizationParamInfo():
        if param.blob in weights:
            decay(model.net, model.param_init_net, param)


def apply_to_model(
    model: ModelHelper, optimizer: Optimizer, max_norm: float | None = None, injected: bool = False
) -> Optimizer:
    model.Validate()
    net, params, factor = model.net, model.GetOptimizationParamInfo(), None
    if max_norm is not None and params:
        factor = _norm_ratio(model, [param.grad for param in params], max_norm)
    if injected:
        injection = constant(model.param_init_net, LR_INJECTION, 1)
        factor = net.Mul([factor, injection], "lr_multiplier", broadcast=1) if factor else injection
    optimizer.add_lr_multiplier(factor)
    for param in params:
        (param.optimizer or optimizer)(net, model.param_init_net, param)
    return optimizer


def _norm_ratio(model: ModelHelper, gradients: Iterable[Any], max_norm: float) -> Any:
    """A blob that is 1, or max_norm over the norm of all the gradients if that is less."""
    net = model.net
    with name_scope("norm_clipped_grad_update"):
        dense = (g.values if isinstance(g, GradientSlice) else g for g in gradients)
        total = net.Sum([net.SumSqrElements(g) for g in dense], "grad_squared_full_sum")
        limit = model.param_init_net.ConstantFill([], "clip_norm", shape=[], value=float(max_norm))
        larger = net.Max([net.Sqrt(total, "global_norm"), limit], "max_norm")
        return net.Div([limit, larger], "norm_ratio")


@dataclass
class GradientClipping:
    """Limits each dense gradient by itself: "by_norm" or "by_value". Call it before `build_*`."""

    grad_clip_method: str
    clip_norm_type: str = "l2_norm"
    clip_threshold: float = 0.1
    use_parameter_norm: bool = False
    """Whether the threshold is relative to the parameter's own norm."""
    compute_norm_ratio: bool = False
    clip_max: float = 1.0
    clip_min: float = -1.0
    blobs_to_include: Iterable[object] | None = None
    blobs_to_exclude: Iterable[object] | None = None

    def __post_init__(self) -> None:
        require(self.grad_clip_method in ("by_norm", "by_value"), "clip by_norm or by_value")
        require(self.clip_norm_type in ("l1_norm", "l2_norm"), "the norm is l1_norm or l2_norm")

    def __call__(
        self, net: Net, init_net: Net | None = None, *, grad_map: Mapping[Any, Any]
    ) -> None:
        included = grad_map if self.blobs_to_include is None else self.blobs_to_include
        excluded = set(map(str, self.blobs_to_exclude or ()))
        for param in map(BlobReference, included):
            grad = grad_map[param]
            if param in excluded or isinstance(grad, GradientSlice):
                continue
            if self.grad_clip_method == "by_value":
                net.Clip(grad, grad, min=float(self.clip_min), max=float(self.clip_max))
                continue
            measured = [grad, param] if self.use_parameter_norm else [grad]
            norms = [self._norm(net, blob) for blob in measured]
            if self.use_parameter_norm and self.compute_norm_ratio:
                net.Div(norms, param + "_norm_ratio")
            net.ClipTensorByScaling([grad, *norms], grad, threshold=float(self.clip_threshold))

    def _norm(self, net: Net, blob: BlobReference) -> Any:
        if self.clip_norm_type == "l1_norm":
            return net.LpNorm(blob, p=1)
        return net.Sqrt(net.LpNorm(blob, p=2))


place_in(__name__, map(globals().get, __all__))
