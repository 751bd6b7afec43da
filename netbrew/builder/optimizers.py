"""Optimisers: each adds the operators that update one parameter, and the state that they keep."""

from collections.abc import Mapping
from typing import Any

from interpreter.gradients import GradientSlice
from netbrew.builder.net import Net
from netbrew.builder.optimizer_base import Optimizer, constant
from netbrew.builder.parameters import ParameterInfo
from netbrew.builder.scopes import require


def _update(
    net: Net,
    kind: str,
    state: list[Any],
    grad: Any,
    *settings: Any,
    row_wise: bool = False,
    arguments: Mapping[str, float],
) -> None:
    """Add the operator `kind`, or its sparse form, which rewrites the blobs of `state`."""
    sparse = isinstance(grad, GradientSlice)
    add = getattr(net, "RowWise" * row_wise + "Sparse" * sparse + kind)
    add([*state, *(grad if sparse else [grad]), *settings], state, **arguments)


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
    """Steps by the gradient's running mean over the root of its running mean square."""

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        rowWise: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, **kwargs)
        self.settings = {"beta1": float(beta1), "beta2": float(beta2), "epsilon": float(epsilon)}
        self.rowWise = rowWise

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        rate, count = self._rate(net, param_init_net, param_info)
        row_wise = self.rowWise and isinstance(param_info.grad, GradientSlice)
        first = self._state(param_init_net, param_info, "first_moment")
        second = self._state(param_init_net, param_info, "second_moment", row_wise)
        state = [param_info.blob, first, second]
        inputs = param_info.grad, rate, self._shared(count)
        _update(net, "Adam", state, *inputs, row_wise=row_wise, arguments=self.settings)


class AdagradOptimizer(Optimizer):
    """Divides each step by the root of all the squared gradients so far. Vectors do not decay."""

    def __init__(
        self,
        alpha: float = 0.01,
        epsilon: float = 1e-4,
        decay: float = 1.0,
        weight_decay: float = 0.0,
        rowWise: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, **kwargs)
        self.settings = {"epsilon": float(epsilon), "decay": float(decay)}
        self.weight_decay, self.rowWise = float(weight_decay), rowWise

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        sparse = isinstance(param_info.grad, GradientSlice)
        require(not sparse or self.settings["decay"] == 1, "a sparse Adagrad takes no decay")
        rate, _ = self._rate(net, param_init_net, param_info)
        row_wise = self.rowWise and sparse
        state = [param_info.blob, self._state(param_init_net, param_info, "squared_sum", row_wise)]
        decays = self.weight_decay and len(param_info.shape or ()) != 1
        settings = self.settings | ({"weight_decay": self.weight_decay} if decays else {})
        _update(net, "Adagrad", state, param_info.grad, rate, row_wise=row_wise, arguments=settings)


class AdadeltaOptimizer(Optimizer):
    """Scales each step by the ratio of recent steps to recent gradients."""

    def __init__(
        self, alpha: float = 0.01, epsilon: float = 1e-4, decay: float = 0.95, **kwargs: Any
    ) -> None:
        super().__init__(alpha, **kwargs)
        self.settings = {"epsilon": float(epsilon), "decay": float(decay)}

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        rate, _ = self._rate(net, param_init_net, param_info)
        names = "squared_moment", "squared_moment_update"
        state = [param_info.blob, *(self._state(param_init_net, param_info, n) for n in names)]
        _update(net, "Adadelta", state, param_info.grad, rate, arguments=self.settings)


class RmsPropOptimizer(Optimizer):
    """Divides each step by the root of the gradient's running mean square."""

    takes_sparse_gradients = False

    def __init__(
        self,
        alpha: float = 0.01,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, **kwargs)
        self.settings = {"decay": float(decay), "momentum": float(momentum), "epsilon": epsilon}

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        rate, _ = self._rate(net, param_init_net, param_info, positive=True)
        param, one = param_info.blob, constant(param_init_net, "ONE_0_0", 1)
        square = self._state(param_init_net, param_info, "mean_squares")
        velocity = self._state(param_init_net, param_info, "momentum")
        step = param + "_grad_o"
        net.RmsProp(
            [param_info.grad, square, velocity, one], [step, square, velocity], **self.settings
        )
        net.MomentumSGDUpdate([step, velocity, rate, param], [step, velocity, param])


class FtrlOptimizer(Optimizer):
    """Follows the regularised leader, which drives unused weights to exactly zero."""

    def __init__(
        self,
        alpha: float = 0.01,
        beta: float = 1e-4,
        lambda1: float = 0.0,
        lambda2: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(alpha, **kwargs)
        self.settings = {"beta": float(beta), "lambda1": float(lambda1), "lambda2": float(lambda2)}

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        param, alpha = param_info.blob, float(self.base_learning_rate)
        state = param_init_net.ConstantFill(param, f"{param}_ftrl_nz", extra_shape=[2], value=0.0)
        self._aux_params.local.append(state)
        settings = {"alpha": alpha} | self.settings
        _update(net, "Ftrl", [param, state], param_info.grad, arguments=settings)


class WeightDecayBuilder(Optimizer):
    """Adds a multiple of each parameter to its gradient, ahead of a real optimiser."""

    takes_sparse_gradients = False

    def __init__(self, weight_decay: float) -> None:
        super().__init__()
        self.weight_decay = weight_decay

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        one = constant(param_init_net, "ONE_0_0", 1)
        decay = constant(param_init_net, self.make_unique_blob_name("wd"), self.weight_decay)
        net.WeightedSum([param_info.grad, one, param_info.blob, decay], param_info.grad)
