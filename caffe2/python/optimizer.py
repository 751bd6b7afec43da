"""netbrew's optimisers, and the rarer ones that only Caffe2's scripts ask for."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from caffe2.python import core, workspace
from interpreter.gradients import GradientSlice
from netbrew.builder import optimizer_base as _base
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.net import Net
from netbrew.builder.optimizers import WeightDecayBuilder as WeightDecayBuilder
from netbrew.builder.optimizers import add_update, refuse, step_outputs
from netbrew.builder.parameters import ParameterInfo
from netbrew.builder.scopes import require
from netbrew.optimizer import *  # noqa: F403
from netbrew.optimizer import (
    LR_INJECTION,
    FtrlOptimizer,
    Optimizer,
    SgdOptimizer,
    apply_to_model,
    builder_of,
)
from netdef.proto import DeviceOption, TensorProto
from netdef.tensors import Blob

AuxOptimizerParams = _base.AuxOptimizerParams
_optimizer_instance_count = _base.instance_count
reset_optimizer_instance_count = _base.instance_count.clear


class MultiPrecisionSgdOptimizer(SgdOptimizer):
    """Updates a float16 parameter through its float32 copy."""

    def __init__(
        self, base_learning_rate: float = 0.1, momentum: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(base_learning_rate, momentum=momentum, **kwargs)

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        exact = (param_info.blob_copy or {}).get(TensorProto.FLOAT)
        if exact is None:
            super()._run(net, param_init_net, param_info)
            return
        require(not isinstance(param_info.grad, GradientSlice), "a float16 table cannot be updated")
        grad = net.HalfToFloat(param_info.grad, param_info.grad + "_fp32")
        super()._run(net, param_init_net, replace(param_info, param=exact, grad=grad))
        net.FloatToHalf(exact, param_info.blob)


class GFtrlOptimizer(FtrlOptimizer):
    """Ftrl whose penalty zeroes all the weights of an input together."""

    takes_sparse_gradients = False
    _operator = "GFtrl"


class WngradOptimizer(Optimizer):
    """Divides a parameter's steps by one number, which grows with its gradients."""

    def __init__(
        self,
        alpha: float = 1.0,
        epsilon: float = 1e-9,
        *,
        moment_init: float = 100.0,
        output_effective_lr: bool = False,
        output_effective_lr_and_update: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, **kwargs)
        self.settings, self.moment_init = {"epsilon": float(epsilon)}, moment_init
        self.shown = output_effective_lr, output_effective_lr_and_update

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        rate, _ = self._rate(net, param_init_net, param_info)
        norm = self._numbers(param_init_net, f"{param_info}_moment", self.moment_init)
        inputs = [param_info.blob, norm], param_info.grad, rate
        shown = step_outputs(param_info, *self.shown)
        add_update(net, "Wngrad", *inputs, by_products=shown, arguments=self.settings)


class StormOptimizer(Optimizer):
    """STORM: momentum that reduces the gradient's variance."""

    def __init__(
        self,
        lr: float = 0.1,
        momentum: float = 10.0,
        beta: float = 0.1,
        grad_sq_init: float = 0.01,
        **kwargs: Any,
    ) -> None:
        super().__init__(lr, **kwargs)
        self.settings = {"momentum": float(momentum), "beta": float(beta)}
        self.grad_sq_init = grad_sq_init

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        rate, _ = self._rate(net, param_init_net, param_info)
        mean, grad = self._state(param_init_net, param_info, "moment"), param_info.grad
        history = self._numbers(param_init_net, f"{param_info}_grad_sq_sum", self.grad_sq_init)
        if isinstance(grad, GradientSlice):
            grad = GradientSlice(*reversed(grad))  # SparseStorm takes the values first
        state = [param_info.blob, mean, history]
        add_update(net, "Storm", state, grad, rate, arguments=self.settings)


class DecayAdagradOptimizer(Optimizer):
    """Adagrad with momentum and weight decay. A sparse gradient gets plain Adagrad."""

    def __init__(
        self,
        alpha: float = 0.01,
        beta1: float = 0.0,
        beta2: float = 0.999,
        epsilon: float = 0.1,
        weight_decay: float = 0.0,
        ema_options: object = None,
        bias_correction_first: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, **kwargs)
        refuse(ema_options=ema_options)
        self.epsilon = {"epsilon": float(epsilon)}
        self.settings = {"beta1": float(beta1), "weight_decay": float(weight_decay)}
        self.settings |= {"bias_correction_first": bias_correction_first, **self.epsilon}

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        rate, count = self._rate(net, param_init_net, param_info)
        grad, zeros = param_info.grad, partial(self._state, param_init_net, param_info)
        if isinstance(grad, GradientSlice):
            state = [param_info.blob, zeros("squared_sum")]
            add_update(net, "Adagrad", state, grad, rate, arguments=self.epsilon)
        else:  # "mo1ment" is Caffe2's misspelling, which checkpoints hold
            state = [param_info.blob, zeros("first_mo1ment"), zeros("second_moment")]
            inputs = state, grad, rate, self._shared(count)
            add_update(net, "DecayAdagrad", *inputs, arguments=self.settings)


class YellowFinOptimizer(Optimizer):
    """Momentum SGD that tunes its own rate and momentum."""

    takes_sparse_gradients = False

    def __init__(
        self,
        alpha: float = 0.1,
        mu: float = 0.0,
        beta: float = 0.999,
        curv_win_width: int = 20,
        zero_debias: bool = True,
        epsilon: float = 1e-6,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, **kwargs)
        self.mu, self.width = mu, curv_win_width
        self.settings = {"beta": beta, "epsilon": epsilon, "zero_debias": zero_debias}

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        param, zeros = param_info.blob, partial(self._state, param_init_net, param_info)
        state = [
            param,
            zeros("moment"),
            self._numbers(param_init_net, f"{param}_lr_avg", self.base_learning_rate),
            self._numbers(param_init_net, f"{param}_mu_avg", self.mu),
            self._numbers(param_init_net, f"{param}_curv_win", 0, self.width),
            zeros("g_avg"),
            zeros("g2_avg"),
            self._numbers(param_init_net, f"{param}_scalars_memory", 0, 5),
        ]
        count = self._shared(_base.iteration_counter(param_init_net, net))
        settings = self.settings | {"curv_win_width": self.width}
        add_update(net, "YellowFin", state, param_info.grad, count, arguments=settings)


build_multi_precision_sgd = builder_of(MultiPrecisionSgdOptimizer)
build_wngrad = builder_of(WngradOptimizer)
build_storm = builder_of(StormOptimizer)
build_decay_adagrad = builder_of(DecayAdagradOptimizer)


def build_gftrl(model: ModelHelper, **kwargs: Any) -> Optimizer:
    return apply_to_model(model, GFtrlOptimizer(**kwargs))


def build_yellowfin(model: ModelHelper, base_learning_rate: float = 0.1, **kw: Any) -> Optimizer:
    return apply_to_model(model, YellowFinOptimizer(base_learning_rate, **kw))


def get_lr_injection() -> Blob:
    return workspace.FetchBlob(LR_INJECTION)


def set_lr_injection(lr_injection_value: float) -> None:
    workspace.FeedBlob(LR_INJECTION, np.array([lr_injection_value], np.float32))


def _get_param_to_device(model: ModelHelper) -> dict[str, DeviceOption]:
    return core.InferBlobDevices(model.net) | core.InferBlobDevices(model.param_init_net)


def get_param_device(
    param_name: str,
    grad: Any,
    param_to_device: Mapping[str, DeviceOption] | None = None,
    default_device: DeviceOption | None = None,
) -> DeviceOption | None:
    """The device of a parameter, or else that of its gradient."""
    names = [param_name, *(reversed(grad) if isinstance(grad, GradientSlice) else [grad])]
    known = param_to_device or {}
    device = next((known[name] for name in map(str, names) if name in known), default_device)
    require(device is not None, f"no operator writes {param_name!r} or its gradient")
    return device
