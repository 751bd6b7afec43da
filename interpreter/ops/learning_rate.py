"""The learning rate at each iteration."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from interpreter.registry import operator
from interpreter.schema import Ints, IntTensor, schema_of
from interpreter.shapes import phantom
from netdef.errors import listing
from netdef.tensors import Tensor

# Each policy gives the factor by which the base rate is multiplied at iteration i.


def _step(i: int, *, stepsize: int, gamma: float) -> float:
    return gamma ** (i // stepsize)


def _exp(i: int, *, gamma: float) -> float:
    return gamma**i


def _inv(i: int, *, gamma: float, power: float) -> float:
    return math.pow(1 + gamma * i, -power)


def _poly(i: int, *, max_iter: int, power: float) -> float:
    return math.pow(max(1 - i / max_iter, 0), power)


def _gate(i: int, *, num_iter: int, multiplier_1: float = 1.0, multiplier_2: float = 1.0) -> float:
    return multiplier_1 if i < num_iter else multiplier_2


def _alter(i: int, *, active_period: int, inactive_period: int, active_first: bool = True) -> float:
    first = active_period if active_first else inactive_period
    return float((i % (active_period + inactive_period) < first) == active_first)


def _slope(
    i: int, *, num_iter_1: int, multiplier_1: float, num_iter_2: int, multiplier_2: float
) -> float:
    return float(np.interp(i, (num_iter_1, num_iter_2), (multiplier_1, multiplier_2)))


def _linear_warmup(i: int, *, num_iter: int = 0, start_multiplier: float = 0.0) -> float:
    return 1.0 if i >= num_iter else start_multiplier + (1 - start_multiplier) * i / num_iter


def _constant_warmup(i: int, *, num_iter: int = 0, multiplier: float = 0.5) -> float:
    return 1.0 if i >= num_iter else multiplier


def _piece_warmup(
    i: int, *, m1: float = 0.5, n1: int = 0, m2: float = 0.5, n2: int = 0, m3: float = 0.5
) -> float:
    return m1 if i < n1 else m2 if i < n2 else m3


def _constant_then_linear_warmup(
    i: int,
    *,
    start_warmup_multiplier: float = 0.1,
    constant_warmup_num_iter: int = 10_000_000,
    linear_warmup_num_iter: int = 10_000_000,
) -> float:
    ends = constant_warmup_num_iter, constant_warmup_num_iter + linear_warmup_num_iter
    return float(np.interp(i, ends, (start_warmup_multiplier, 1)))


def _hill(
    i: int,
    *,
    num_iter: int,
    gamma: float,
    power: float,
    start_multiplier: float = 0.0,
    end_multiplier: float = 0.0,
) -> float:
    if i < num_iter:
        return _linear_warmup(i, num_iter=num_iter, start_multiplier=start_multiplier)
    return max(end_multiplier, _inv(i - num_iter, gamma=gamma, power=power))


def _cyclical(
    i: int, *, base_lr: float, stepsize: int, max_lr: float = 0.005, decay: float = 1.0
) -> float:
    cycle, within = divmod(i, 2 * stepsize)
    return 1 + (abs(max_lr / base_lr) - 1) * (1 - abs(within / stepsize - 1)) * decay**cycle


def _cosine(
    i: int,
    *,
    max_lr: float = 0.5,
    min_lr: float = 0.1,
    period: int = 50,
    t_mult: float = 1.0,
    lr_shrink: float = 0.99,
) -> float:
    """Cosine annealing with restarts; each cycle is `t_mult` times as long as the last."""
    if t_mult == 1:
        cycle, share = divmod(i / period, 1)
    else:
        cycle = math.floor(math.log(1 + i / period * (t_mult - 1), t_mult))
        share = (i / period - (t_mult**cycle - 1) / (t_mult - 1)) / t_mult**cycle
    height = (1 + math.cos(math.pi * share)) / 2
    return math.pow(lr_shrink, cycle) * (min_lr + (max_lr - min_lr) * height)


def _composite(i: int, *, sub_policy_num_iters: Ints, **arguments: Any) -> float:
    """Each of the policies `sub_policy_0_policy`, ... in turn, for its number of iterations."""
    turn = int(np.searchsorted(np.cumsum(sub_policy_num_iters)[:-1], i))
    prefix = f"sub_policy_{turn}_"
    own = {name.removeprefix(prefix): v for name, v in arguments.items() if name.startswith(prefix)}
    policy = _bound(own.get("policy", b"").decode(), {"base_lr": arguments["base_lr"], **own})
    return float(own.get("lr_scale", 1.0)) * policy(i)


_POLICIES: dict[str, Callable[..., float]] = {
    "alter": _alter,
    "composite": _composite,
    "constantThenLinearWarmup": _constant_then_linear_warmup,
    "constantWarmup": _constant_warmup,
    "cosine": _cosine,
    "cyclical": _cyclical,
    "exp": _exp,
    "fixed": lambda i: 1.0,
    "gate": _gate,
    "hill": _hill,
    "inv": _inv,
    "linearWarmup": _linear_warmup,
    "pieceWarmup": _piece_warmup,
    "poly": _poly,
    "slope": _slope,
    "step": _step,
}


def is_policy_argument(name: str) -> bool:
    """Whether any policy reads an argument of this name."""
    keywords = (keyword for f in _POLICIES.values() for keyword in schema_of(f).keywords)
    return name.startswith("sub_policy_") or any(keyword.name == name for keyword in keywords)


def _bound(policy: str, arguments: Mapping[str, Any]) -> Callable[[int], float]:
    if policy not in _POLICIES:
        raise ValueError(f"the policy {policy!r} is none of {listing(_POLICIES, len(_POLICIES))}")
    return partial(_POLICIES[policy], **schema_of(_POLICIES[policy]).bind(arguments))


@dataclass(frozen=True)
class Policy:
    factor: Callable[[int], float]

    @staticmethod
    def from_arguments(*, policy: str, **arguments: Any) -> "Policy":
        return Policy(_bound(policy, arguments))


@operator(shape=lambda count: phantom(()))
def LearningRate(count: IntTensor, *, base_lr: float, policy: Policy) -> Tensor:
    """base_lr, times the factor that a policy such as "fixed" or "step" gives for the count."""
    return np.array(base_lr * policy.factor(count.item()), np.float32)
