"""What optimisers share: the iteration count, the learning rate, and blobs of state."""

import warnings
from collections import Counter
from copy import copy
from typing import Any, ClassVar, NamedTuple

import numpy as np

from interpreter.executor import ITERATION
from interpreter.gradients import GradientSlice
from interpreter.ops.learning_rate import is_policy_argument
from interpreter.shapes import infer
from netbrew.builder.net import Net
from netbrew.builder.parameters import ParameterInfo
from netbrew.builder.references import BlobReference, listed, reference
from netbrew.builder.scopes import current_device, device_scope, require
from netdef.proto import DeviceOption, TensorProto
from netdef.proto.caffe2_pb2 import PROTO_CPU, PROTO_CUDA

ITERATION_MUTEX = "iteration_mutex"

instance_count = Counter[str]()
"""How many optimisers of each class were made. Their blobs' names hold that number."""


class AuxOptimizerParams(NamedTuple):
    """An optimiser's state: the blobs that belong to one parameter, and those that all share."""

    local: list[BlobReference]
    shared: list[BlobReference]


def iteration_counter(
    init_net: Net,
    net: Net,
    iter: str | None = None,
    iter_mutex: str | None = None,
    iter_val: int = 0,
) -> BlobReference:
    """A blob that counts the runs of `net`. Repeated calls return the same counter."""
    count, mutex = reference(iter or ITERATION, init_net), reference(iter_mutex or ITERATION_MUTEX)
    # The real Caffe2 counts only on a CPU, even in a net that is then moved to a GPU.
    with device_scope(DeviceOption(device_type=PROTO_CPU, extra_info=["device_type_override:cpu"])):
        if not init_net.BlobIsDefined(count):
            init_net.ConstantFill([], count, shape=[1], value=iter_val, dtype=TensorProto.INT64)
        if not net.BlobIsDefined(count):
            if not init_net.BlobIsDefined(mutex):
                init_net.CreateMutex([], mutex)
            net.AtomicIter([mutex, count], count)
    return count


def constant(init_net: Net, name: str, value: float) -> BlobReference:
    """A blob of one float, which is filled only once."""
    blob = reference(name, init_net)
    if not init_net.BlobIsDefined(blob):
        init_net.ConstantFill([], blob, shape=[1], value=float(value))
    return blob


def is_vector(init_net: Net, param: ParameterInfo) -> bool:
    if param.shape is not None:
        return len(listed(param.shape)) == 1
    return getattr(infer(init_net.Proto().op, {}).get(param.name), "ndim", None) == 1


class Optimizer:
    """The base class. Unrecognised keywords are arguments of the LearningRate `policy`.

    Each setting is an attribute, and a change applies to the updates that are added afterwards.
    """

    takes_sparse_gradients: ClassVar[bool] = True
    _rate_name: ClassVar[str] = "base_learning_rate"
    """The attribute that holds the learning rate."""

    def __init__(
        self,
        base_learning_rate: float = 0.01,
        policy: str = "fixed",
        sparse_dedup_aggregator: str | None = None,
        lars: float | None = None,
        engine: str = "",
        **policy_arguments: Any,
    ) -> None:
        self.base_learning_rate, self.policy, self.engine = base_learning_rate, policy, engine
        self._check_rate()
        self.sparse_dedup_aggregator, self.lars = sparse_dedup_aggregator, lars
        self.init_kwargs = policy_arguments
        for name in policy_arguments.keys() - {"iter_val", "learning_rate_blob"}:
            if not is_policy_argument(name):
                warnings.warn(f"{type(self).__name__} has no use for {name!r}", stacklevel=4)
        self._name = f"{type(self).__name__}_{instance_count[type(self).__name__]}"
        instance_count[type(self).__name__] += 1
        self._aux_params = AuxOptimizerParams([], [])
        self._lr_multiplier: BlobReference | None = None

    @property
    def base_learning_rate(self) -> float:
        rate: float = vars(self)[self._rate_name]
        return rate

    @base_learning_rate.setter
    def base_learning_rate(self, rate: float) -> None:
        vars(self)[self._rate_name] = rate

    @property
    def attributes(self) -> dict[str, Any]:
        """A copy of the settings."""
        return {name: copy(value) for name, value in vars(self).items() if name[0] != "_"}

    def _check_rate(self) -> None:
        rate = self.base_learning_rate
        require(rate >= 0, f"the learning rate {rate} is negative")

    def _floats(self, *names: str) -> dict[str, float]:
        """The named attributes, as an operator's arguments."""
        return {name: float(getattr(self, name)) for name in names}

    def __call__(self, net: Net, param_init_net: Net, param: Any, grad: Any = None) -> None:
        """Add the update of one parameter: a `ParameterInfo`, or a blob and its gradient."""
        if not isinstance(param, ParameterInfo):
            param = ParameterInfo(None, BlobReference(param), grad=grad)
        require(param.grad is not None, f"the parameter {param.name!r} has no gradient")
        if isinstance(param.grad, GradientSlice):
            if not self.takes_sparse_gradients:
                raise ValueError(f"{type(self).__name__} cannot take {param}'s sparse gradient")
            param.grad = self.dedup(net, self.sparse_dedup_aggregator, param.grad)
        self._check_rate()
        if self.base_learning_rate:
            self._run(net, param_init_net, param)

    def _run(self, net: Net, param_init_net: Net, param_info: ParameterInfo) -> None:
        raise NotImplementedError(f"{type(self).__name__} should define _run")

    @staticmethod
    def dedup(net: Net, sparse_dedup_aggregator: str | None, grad: GradientSlice) -> GradientSlice:
        """The gradient with repeated rows merged, if there is an aggregator."""
        if not sparse_dedup_aggregator:
            return grad
        return net.DeduplicateGradientSlices(grad, sparse_dedup_aggregator)

    def get_auxiliary_parameters(self) -> AuxOptimizerParams:
        return self._aux_params

    def add_lr_multiplier(self, lr_multiplier: BlobReference | None) -> None:
        """Multiply the rate of the updates that are added from now on by a blob."""
        self._lr_multiplier = lr_multiplier

    def scale_learning_rate(self, scale: float) -> None:
        """Scale the rate of the updates that are added from now on."""
        self.base_learning_rate *= scale

    def get_cpu_blob_name(self, base_str: str, node_name: str = "") -> str:
        return f"{self._name}_{base_str}{node_name}_cpu"

    def get_gpu_blob_name(self, base_str: str, gpu_id: int, node_name: str = "") -> str:
        return f"{self._name}_{base_str}{node_name}_gpu{gpu_id}"

    def make_unique_blob_name(self, base_str: str) -> str:
        device = current_device()
        if device and device.device_type == PROTO_CUDA:
            return self.get_gpu_blob_name(base_str, device.device_id)
        return self.get_cpu_blob_name(base_str)

    def build_lr(
        self, net: Net, param_init_net: Net, base_learning_rate: float, **policy: Any
    ) -> tuple[BlobReference, BlobReference]:
        """The blobs that hold the negated learning rate and the iteration count."""
        count = iteration_counter(param_init_net, net, iter_val=policy.pop("iter_val", 0))
        rate = reference(policy.pop("learning_rate_blob", None) or self.make_unique_blob_name("lr"))
        if not net.BlobIsDefined(rate):
            net.LearningRate(
                count, rate, base_lr=-float(base_learning_rate), **{"policy": "fixed"} | policy
            )
        if self._lr_multiplier is None:
            return rate, count
        scaled = self.make_unique_blob_name("scaled_lr")
        return net.Mul([rate, self._lr_multiplier], scaled, broadcast=1), count

    def _rate(
        self, net: Net, init_net: Net, param: ParameterInfo, positive: bool = False
    ) -> tuple[BlobReference, BlobReference]:
        """`build_lr` with this optimiser's settings, scaled for the layer if `lars` is set."""
        base = -self.base_learning_rate if positive else self.base_learning_rate
        rate, count = self.build_lr(net, init_net, base, policy=self.policy, **self.init_kwargs)
        if self.lars is not None and not isinstance(param.grad, GradientSlice):
            settings = {"weight_decay": 0.0, "trust": 1.0, "lr_max": float(np.finfo("f").max)}
            blobs = [constant(init_net, name, value) for name, value in settings.items()]
            factor = net.Lars([param.blob, param.grad, *blobs], offset=float(self.lars), lr_min=0.0)
            rate = net.Mul([rate, factor], broadcast=1)
        return rate, count

    def _state(
        self, init_net: Net, param: ParameterInfo, suffix: str, row_wise: bool = False, **fill: Any
    ) -> Any:
        """A blob of zeros, one for each element of the parameter or for each of its rows."""
        name = f"{param}_{suffix}"
        like = init_net.ReduceTailSum(param.blob, name) if row_wise else param.blob
        self._aux_params.local.append(init_net.ConstantFill(like, name, **fill or {"value": 0.0}))
        return self._aux_params.local[-1]

    def _numbers(self, init_net: Net, name: str, value: float, count: int = 1) -> Any:
        """A blob of state whose size is not the parameter's."""
        blob = init_net.ConstantFill([], name, shape=[count], value=float(value))
        self._aux_params.local.append(blob)
        return blob

    def _shared(self, blob: BlobReference) -> BlobReference:
        if blob not in self._aux_params.shared:
            self._aux_params.shared.append(blob)
        return blob
