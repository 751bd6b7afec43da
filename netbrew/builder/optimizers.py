"""Optimisers: each adds the operators that update one parameter, and the state that they keep."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from interpreter.gradients import GradientSlice
from netbrew.builder.net import Net
from netbrew.builder.optimizer_base import Optimizer, constant, is_vector
from netbrew.builder.parameters import ParameterInfo
from netbrew.builder.scopes import require
from netdef.proto import TensorProto


def add_update(
    net: Net,
    kind: str,
    state: list[Any],
    grad: Any,
    *settings: Any,
    variant: str = "",
    by_products: Sequence[str] = (),
    arguments: Mapping[str, float],
) -> None:
    """Add the operator `kind`, or its sparse form, which rewrites the blobs of `state`."""
    sparse = isinstance(grad, GradientSlice)
    add = getattr(net, f"{variant}Sparse{kind}" if sparse else kind)
    add([*state, *(grad if sparse else [grad]), *settings], [*state, *by_products], **arguments)


def step_outputs(param: ParameterInfo, optimizer: Any) -> list[str]:
    """The names of a dense update's optional outputs: its effective rate, and its step."""
    if isinstance(param.grad, GradientSlice):
        return []
    count = 2 if optimizer.output_effective_lr_and_update else int(optimizer.output_effective_lr)
    return [f"{param}_effective_lr", f"{param}_update"][:count]


def refuse(**options: Any) -> None:
    """Refuse options that need operators which no published Caffe2 has."""
    for name, given in options.items():
        if given:
            raise NotImplementedError(f"netbrew has no operators for the optimiser's {name}")


def _row_wise(given: bool) -> bool:
    # Caffe2 has the policy in this position.
    require(not isinstance(given, str), f"rowWise is True or False: write policy={given!r}")
    return given


class SgdOptimizer(Optimizer):
    """Gradient descent, with or without momentum."""

    def __init__(
        self,
        base_learning_rate: float = 0.01,
        policy: str = "fixed",
        momentum: float = 0.0,
        nesterov: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(base_learning_rate, policy, **kwargs)
        self.momentum, self.nesterov = momentum, nesterov

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        param, grad = param_info.blob, param_info.grad
        rate, _ = self._rate(net, param_init_net, param_info, positive=self.momentum > 0)
        one = self._shared(constant(param_init_net, "ONE_0_0", 1))
        sparse = isinstance(grad, GradientSlice)
        if self.momentum > 0:
            velocity = self._state(param_init_net, param_info, "momentum")
            values, rows = (grad.values, [grad.indices]) if sparse else (grad, [])
            add = net.SparseMomentumSGDUpdate if sparse else net.MomentumSGDUpdate
            settings = {"momentum": float(self.momentum), "nesterov": self.nesterov}
            add([values, velocity, rate, param, *rows], [values, velocity, param], **settings)
        elif sparse:
            net.ScatterWeightedSum([param, one, *grad, rate], param)
        else:
            net.WeightedSum([param, one, grad, rate], param)


class AdamOptimizer(Optimizer):
    """Steps by the gradient's running mean over the root of its running mean square.

    For sparse gradients, `enableRAdam` rectifies the first steps, and `use_smart_decay` lets a row
    catch up on the steps that it missed. With `use_lr_adaption`, each update corrects the rate that
    the next parameter uses, by how well its step agreed with the gradient.
    """

    _rate_name = "alpha"

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        rowWise: bool = False,
        *,
        enableRAdam: bool = False,
        use_smart_decay: bool = False,
        use_lr_adaption: bool = False,
        lr_alpha: float = 0.01,
        normalized_lr_adaption: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, **kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon
        self.rowWise, self.enableRAdam = _row_wise(rowWise), enableRAdam
        self.use_smart_decay, self.use_lr_adaption = use_smart_decay, use_lr_adaption
        self.lr_alpha, self.normalized_lr_adaption = lr_alpha, normalized_lr_adaption
        self._check_options()

    def _check_options(self) -> None:
        if self.use_smart_decay and (self.rowWise or self.enableRAdam or self.use_lr_adaption):
            raise NotImplementedError("use_smart_decay excludes rowWise, RAdam and lr adaption")

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        self._check_options()
        rate, count = self._rate(net, param_init_net, param_info)
        grad, zeros = param_info.grad, partial(self._state, param_init_net, param_info)
        sparse = isinstance(grad, GradientSlice)
        row_wise = self.rowWise and sparse
        second = zeros("avg_second_moment" if row_wise else "second_moment", row_wise)
        state = [param_info.blob, zeros("first_moment"), second]
        variant = "RowWise" if row_wise else ""
        if self.use_smart_decay:
            last_seen = zeros("last_seen", True, dtype=TensorProto.INT64)
            state, variant = [*state, last_seen] if sparse else state, "SmartDecay"
        steps = [f"{param_info}_effective_grad"] if self.use_lr_adaption else []
        settings = self._floats("beta1", "beta2", "epsilon")
        settings |= {"enableRAdam": True} if self.enableRAdam and sparse else {}
        inputs = state, grad, rate, self._shared(count)
        add_update(net, "Adam", *inputs, variant=variant, by_products=steps, arguments=settings)
        if steps:
            values = grad.values if sparse else grad
            net.LearningRateAdaption(
                [rate, values, *steps],
                rate,
                lr_alpha=float(self.lr_alpha),
                normalized_lr_adaption=self.normalized_lr_adaption,
            )


class AdagradOptimizer(Optimizer):
    """Divides each step by the root of the sum of all the squared gradients so far.

    Weight decay skips vectors, such as biases. With `counter_halflife`, rare rows decay more. The
    attributes of `weight_scale` are WeightScale's arguments, and `to_aux`, which scales the squared
    gradients too.
    """

    _rate_name = "alpha"

    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 1.0,
        weight_decay: float = 0.0,
        rowWise: bool = False,
        *,
        counter_halflife: int = -1,
        weight_scale: Any = None,
        output_effective_lr: bool = False,
        output_effective_lr_and_update: bool = False,
        pruning_options: object = None,
        swa_options: object = None,
        ema_options: object = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, **kwargs)
        refuse(pruning_options=pruning_options, swa_options=swa_options, ema_options=ema_options)
        self.use_mask = self.swa_enabled = self.ema_enabled = False
        self.epsilon, self.decay = epsilon, decay
        self.weight_decay, self.rowWise = float(weight_decay), _row_wise(rowWise)
        self.counter_halflife, self.weight_scale = counter_halflife, weight_scale
        self.output_effective_lr = output_effective_lr
        self.output_effective_lr_and_update = output_effective_lr_and_update

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        refuse(use_mask=self.use_mask, swa_enabled=self.swa_enabled, ema_enabled=self.ema_enabled)
        sparse = isinstance(param_info.grad, GradientSlice)
        require(not sparse or self.decay == 1, "a sparse Adagrad takes no decay")
        rate, count = self._rate(net, param_init_net, param_info)
        grad, zeros = param_info.grad, partial(self._state, param_init_net, param_info)
        row_wise = self.rowWise and sparse
        state = [param_info.blob, zeros("avg_squared_sum" if row_wise else "squared_sum", row_wise)]
        inputs, settings, counters = [grad, rate], self._floats("epsilon", "decay"), []
        if self.weight_decay and not is_vector(param_init_net, param_info):
            settings["weight_decay"] = float(self.weight_decay)
        halflife = {"counter_halflife": self.counter_halflife}
        if sparse and self.counter_halflife > 0:
            kinds = {"prev_update_iter": TensorProto.INT64, "update_counter": TensorProto.DOUBLE}
            counters = [zeros(name, True, dtype=dtype) for name, dtype in kinds.items()]
            if row_wise:
                inputs, settings = [*inputs, counters[1]], settings | halflife
        shown, variant = step_outputs(param_info, self), "RowWise" if row_wise else ""
        add_update(
            net, "Adagrad", state, *inputs, variant=variant, by_products=shown, arguments=settings
        )
        if counters:
            net.RowWiseCounter([*counters, grad.indices, self._shared(count)], counters, **halflife)
        if scaling := self.weight_scale:
            when = {"stepsize": scaling.stepsize, "upper_bound_iter": scaling.upper_bound_iter}
            for blob in state if scaling.to_aux else state[:1]:
                net.WeightScale([blob, count], blob, scale=float(scaling.scale), **when)


class AdadeltaOptimizer(Optimizer):
    """Scales each step by the ratio of recent steps to recent gradients."""

    _rate_name = "alpha"

    def __init__(
        self, alpha: float = 0.01, epsilon: float = 1e-4, decay: float = 0.95, **kwargs: Any
    ) -> None:
        super().__init__(alpha, **kwargs)
        self.epsilon, self.decay = epsilon, decay

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        rate, _ = self._rate(net, param_init_net, param_info)
        names = "squared_moment", "squared_moment_update"
        state = [param_info.blob, *(self._state(param_init_net, param_info, n) for n in names)]
        settings = self._floats("epsilon", "decay")
        add_update(net, "Adadelta", state, param_info.grad, rate, arguments=settings)


class RmsPropOptimizer(Optimizer):
    """Divides each step by the root of the gradient's running mean square."""

    takes_sparse_gradients = False
    _rate_name = "alpha"

    def __init__(
        self,
        alpha: float = 0.01,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, **kwargs)
        self.decay, self.momentum, self.epsilon = decay, momentum, epsilon

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        rate, _ = self._rate(net, param_init_net, param_info, positive=True)
        param, one = param_info.blob, constant(param_init_net, "ONE_0_0", 1)
        square = self._state(param_init_net, param_info, "mean_squares")
        velocity = self._state(param_init_net, param_info, "momentum")
        step, settings = param + "_grad_o", self._floats("decay", "momentum", "epsilon")
        net.RmsProp([param_info.grad, square, velocity, one], [step, square, velocity], **settings)
        net.MomentumSGDUpdate([step, velocity, rate, param], [step, velocity, param])


class FtrlOptimizer(Optimizer):
    """Follows the regularised leader, which drives unused weights to exactly zero."""

    _operator = "Ftrl"
    _rate_name = "alpha"

    def __init__(
        self,
        alpha: float = 0.01,
        beta: float = 1e-4,
        lambda1: float = 0.0,
        lambda2: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, **kwargs)
        self.beta, self.lambda1, self.lambda2 = beta, lambda1, lambda2

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        name = f"{self._operator.lower()}_nz"
        sums = self._state(param_init_net, param_info, name, extra_shape=[2], value=0.0)
        state, settings = (
            [param_info.blob, sums],
            self._floats("alpha", "beta", "lambda1", "lambda2"),
        )
        add_update(net, self._operator, state, param_info.grad, arguments=settings)


class WeightDecayBuilder(Optimizer):
    """Adds a multiple of each parameter to its gradient, ahead of a real optimiser."""

    takes_sparse_gradients = False

    def __init__(self, weight_decay: float) -> None:
        super().__init__()
        self.weight_decay = weight_decay
        self._blob: Any = None

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        one = constant(param_init_net, "ONE_0_0", 1)
        self._blob = self._blob or param_init_net.NextScopedBlob("wd_0_0")
        decay = constant(param_init_net, self._blob, self.weight_decay)
        net.WeightedSum([param_info.grad, one, param_info.blob, decay], param_info.grad)
