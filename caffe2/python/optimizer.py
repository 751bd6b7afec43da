"""netbrew's optimisers with Caffe2's order of arguments, and the rarer ones of its scripts."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from caffe2.python import core, workspace
from caffe2.python._positional import constructor_takes as _takes
from caffe2.python._positional import in_order
from interpreter.gradients import GradientSlice
from netbrew.builder import optimizer_base as _base
from netbrew.builder import optimizers as _own
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.net import Net
from netbrew.builder.optimizers import WeightDecayBuilder as WeightDecayBuilder
from netbrew.builder.optimizers import add_update, refuse, step_outputs
from netbrew.builder.parameters import ParameterInfo
from netbrew.builder.scopes import require
from netbrew.optimizer import LR_INJECTION, apply_to_model, builder_of
from netbrew.optimizer import GradientClipping as GradientClipping
from netbrew.optimizer import Optimizer as Optimizer
from netbrew.optimizer import add_weight_decay as add_weight_decay
from netdef.proto import DeviceOption, TensorProto
from netdef.tensors import Blob

AuxOptimizerParams = _base.AuxOptimizerParams
_optimizer_instance_count = _base.instance_count
reset_optimizer_instance_count = _base.instance_count.clear


@_takes("base_learning_rate policy momentum nesterov sparse_dedup_aggregator lars")
class SgdOptimizer(_own.SgdOptimizer):
    pass


@_takes(
    "alpha beta1 beta2 epsilon policy use_lr_adaption lr_alpha normalized_lr_adaption",
    "sparse_dedup_aggregator rowWise engine enableRAdam use_smart_decay",
)
class AdamOptimizer(_own.AdamOptimizer):
    pass


@_takes(
    "alpha epsilon decay weight_decay policy sparse_dedup_aggregator rowWise engine lars",
    "output_effective_lr output_effective_lr_and_update pruning_options swa_options ema_options",
    "weight_scale counter_halflife",
)
class AdagradOptimizer(_own.AdagradOptimizer):
    pass


@_takes("alpha epsilon decay policy sparse_dedup_aggregator engine")
class AdadeltaOptimizer(_own.AdadeltaOptimizer):
    pass


@_takes("alpha decay momentum epsilon policy engine")
class RmsPropOptimizer(_own.RmsPropOptimizer):
    pass


@_takes("alpha beta lambda1 lambda2 sparse_dedup_aggregator engine")
class FtrlOptimizer(_own.FtrlOptimizer):
    pass


@_takes("base_learning_rate momentum policy nesterov sparse_dedup_aggregator")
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


@_takes(
    "alpha epsilon policy sparse_dedup_aggregator engine moment_init lars output_effective_lr",
    "output_effective_lr_and_update",
)
class WngradOptimizer(Optimizer):
    """Divides a parameter's steps by one number, which grows with its gradients."""

    _rate_name = "alpha"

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
        self.epsilon, self.moment_init = epsilon, moment_init
        self.output_effective_lr = output_effective_lr
        self.output_effective_lr_and_update = output_effective_lr_and_update

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        rate, _ = self._rate(net, param_init_net, param_info)
        norm = self._numbers(param_init_net, f"{param_info}_moment", self.moment_init)
        inputs = [param_info.blob, norm], param_info.grad, rate
        shown = step_outputs(param_info, self)
        add_update(net, "Wngrad", *inputs, by_products=shown, arguments=self._floats("epsilon"))


@_takes("lr momentum beta grad_sq_init policy sparse_dedup_aggregator lars")
class StormOptimizer(Optimizer):
    """STORM: momentum that reduces the gradient's variance."""

    _rate_name = "lr"

    def __init__(
        self,
        lr: float = 0.1,
        momentum: float = 10.0,
        beta: float = 0.1,
        grad_sq_init: float = 0.01,
        **kwargs: Any,
    ) -> None:
        super().__init__(lr, **kwargs)
        self.momentum, self.beta, self.grad_sq_init = momentum, beta, grad_sq_init

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        rate, _ = self._rate(net, param_init_net, param_info)
        mean, grad = self._state(param_init_net, param_info, "moment"), param_info.grad
        history = self._numbers(param_init_net, f"{param_info}_grad_sq_sum", self.grad_sq_init)
        if isinstance(grad, GradientSlice):
            grad = GradientSlice(*reversed(grad))  # SparseStorm takes the values first
        state = [param_info.blob, mean, history]
        add_update(net, "Storm", state, grad, rate, arguments=self._floats("momentum", "beta"))


@_takes("alpha beta1 beta2 epsilon weight_decay ema_options bias_correction_first policy engine")
class DecayAdagradOptimizer(Optimizer):
    """Adagrad with momentum and weight decay. A sparse gradient gets plain Adagrad."""

    _rate_name = "alpha"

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
        self.ema_enabled = False
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.weight_decay, self.bias_correction_first = weight_decay, bias_correction_first

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        refuse(ema_enabled=self.ema_enabled)
        rate, count = self._rate(net, param_init_net, param_info)
        grad, zeros = param_info.grad, partial(self._state, param_init_net, param_info)
        if isinstance(grad, GradientSlice):
            state = [param_info.blob, zeros("squared_sum")]
            add_update(net, "Adagrad", state, grad, rate, arguments=self._floats("epsilon"))
        else:  # "mo1ment" is Caffe2's misspelling, which checkpoints hold
            state = [param_info.blob, zeros("first_mo1ment"), zeros("second_moment")]
            inputs = state, grad, rate, self._shared(count)
            settings = self._floats("beta1", "weight_decay", "epsilon")
            settings["bias_correction_first"] = self.bias_correction_first
            add_update(net, "DecayAdagrad", *inputs, arguments=settings)


@_takes("alpha mu beta curv_win_width zero_debias epsilon policy sparse_dedup_aggregator")
class YellowFinOptimizer(Optimizer):
    """Momentum SGD that tunes its own rate and momentum."""

    takes_sparse_gradients = False
    _rate_name = "alpha"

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
        self.mu, self.beta, self.epsilon = mu, beta, epsilon
        self.curv_win_width, self.zero_debias = curv_win_width, zero_debias

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        param, zeros = param_info.blob, partial(self._state, param_init_net, param_info)
        state = [
            param,
            zeros("moment"),
            self._numbers(param_init_net, f"{param}_lr_avg", self.base_learning_rate),
            self._numbers(param_init_net, f"{param}_mu_avg", self.mu),
            self._numbers(param_init_net, f"{param}_curv_win", 0, self.curv_win_width),
            zeros("g_avg"),
            zeros("g2_avg"),
            self._numbers(param_init_net, f"{param}_scalars_memory", 0, 5),
        ]
        count = self._shared(_base.iteration_counter(param_init_net, net))
        settings = self._floats("beta", "epsilon")
        settings |= {"zero_debias": self.zero_debias, "curv_win_width": self.curv_win_width}
        add_update(net, "YellowFin", state, param_info.grad, count, arguments=settings)


build_multi_precision_sgd = builder_of(MultiPrecisionSgdOptimizer)
build_sgd = builder_of(SgdOptimizer)
build_adam = builder_of(AdamOptimizer)
build_rms_prop = builder_of(RmsPropOptimizer)
build_decay_adagrad = builder_of(DecayAdagradOptimizer)

_WITH_PARAMETERS = "model base_learning_rate parameters max_gradient_norm allow_lr_injection"
build_adagrad = in_order(builder_of(AdagradOptimizer), _WITH_PARAMETERS)
build_adadelta = in_order(builder_of(AdadeltaOptimizer), _WITH_PARAMETERS)
build_wngrad = in_order(builder_of(WngradOptimizer), _WITH_PARAMETERS)
build_storm = in_order(builder_of(StormOptimizer), _WITH_PARAMETERS)


def build_ftrl(model: ModelHelper, engine: str = "SIMD", **kwargs: Any) -> Optimizer:
    return apply_to_model(model, FtrlOptimizer(engine=engine, **kwargs))


def build_gftrl(model: ModelHelper, engine: str = "", **kwargs: Any) -> Optimizer:
    return apply_to_model(model, GFtrlOptimizer(engine=engine, **kwargs))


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
