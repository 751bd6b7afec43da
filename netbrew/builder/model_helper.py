"""A net, the net that initialises it, and its parameters."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from exporter.deploy_net import forward_operators, in_test_mode
from interpreter.gradients import GradientSlice
from netbrew.builder.cloning import rename_blobs
from netbrew.builder.initializers import Initializer
from netbrew.builder.net import Net
from netbrew.builder.parameters import (
    ParameterInfo,
    ParameterTags,
    parameter_name,
    scoped_optimizer,
)
from netbrew.builder.references import BlobName, BlobReference, Blobs, listed
from netbrew.builder.scopes import SEPARATOR, current_prefix, require
from netdef.dataflow import all_operators, free_blobs
from netdef.errors import listing
from netdef.proto import DeviceOption, NetDef

_INIT_MARK = "/param_init_net"


class ModelHelper:
    """Holds `net`, `param_init_net` and `params`. `model.Relu(...)` is `model.net.Relu(...)`.

    With `init_params=False` the layers use parameters that are in the workspace already.
    `arg_scope` gives defaults to every `brew` layer, such as `{"order": "NHWC"}`.
    """

    def __init__(
        self,
        name: str | None = None,
        init_params: bool = True,
        allow_not_known_ops: bool = True,
        skip_sparse_optim: bool = False,
        param_model: "ModelHelper | None" = None,
        arg_scope: Mapping[str, Any] | None = None,
    ) -> None:
        self.name = name or "model"
        self.net = Net(self.name)
        self.init_params, self.skip_sparse_optim = init_params, skip_sparse_optim
        self.arg_scope = {"order": "NCHW", "use_cudnn": True, "cudnn_exhaustive_search": False}
        self.arg_scope.update(arg_scope or {})
        self.weights: list[Any] = []
        self.biases: list[Any] = []
        self.gradient_ops_added = False
        self._devices: list[int] = []
        owner = param_model
        self.param_init_net: Net = owner.param_init_net if owner else Net(f"{self.name}_init")
        self.params: list[Any] = owner.params if owner else []
        self.param_to_grad: dict[Any, Any] = owner.param_to_grad if owner else {}
        self._computed_params: list[Any] = owner._computed_params if owner else []
        self._parameters_info: dict[str, ParameterInfo] = owner._parameters_info if owner else {}

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        if kind.startswith("_"):
            raise AttributeError(kind)
        return self.net.__getattr__(kind)

    def get_name(self) -> str:
        return self.name

    def GetDevices(self) -> list[int]:
        """The devices that `data_parallel_model` built it for."""
        return self._devices

    def Proto(self) -> NetDef:
        return self.net.Proto()

    def InitProto(self) -> NetDef:
        return self.param_init_net.Proto()

    def GetCompleteNet(self) -> Net:
        """One net that has the init net's operators, followed by the main net's."""
        whole = self.param_init_net.Clone(f"{self.name}_complete_net")
        for op in whole.Proto().op:
            op.debug_info += _INIT_MARK
        if self.net.Proto().HasField("type"):
            whole.Proto().type = self.net.Proto().type
        return whole.AppendNet(self.net)

    def ConstructInitTrainNetfromNet(self, net: Net) -> None:
        """Split a net from `GetCompleteNet` back into `param_init_net` and `net`."""
        marked = [op.debug_info.endswith(_INIT_MARK) for op in net.Proto().op]

        def half(name: str, initialises: bool) -> Net:
            kept = [i for i, mark in enumerate(marked) if mark == initialises]
            return net.Clone(f"{net}/generated_{name}", op_id_mask=kept, update_external_list=True)

        self.param_init_net, self.net = half("param_init_net", True), half("net", False)

    def RunAllOnGPU(self, *args: Any, **kwargs: Any) -> None:
        self.param_init_net.RunAllOnGPU(*args, **kwargs)
        self.net.RunAllOnGPU(*args, **kwargs)

    # Parameters

    def create_param(
        self, param_name: BlobName, shape: Sequence[int], initializer: Initializer, tags: Any = None
    ) -> BlobReference:
        """A new parameter, or the one that has this name and shape already."""
        if not isinstance(param_name, str | BlobReference):
            raise TypeError(f"a parameter needs a name, not {param_name!r:.60}")
        name = parameter_name(param_name) if isinstance(param_name, str) else str(param_name)
        if known := self._parameters_info.get(name):
            same = listed(known.shape) == listed(shape)
            require(same, f"the parameter {name!r} has the shape {known.shape}, not {shape}")
            return known.blob
        info = initializer.create_param(BlobReference(name), self.param_init_net, shape)
        info.optimizer = info.optimizer or scoped_optimizer(listed(tags))
        self._parameters_info[name] = info
        self.AddParameter(info.blob, tags)
        return info.blob

    def AddParameter(self, param: BlobReference, tags: Any = None) -> None:
        require(isinstance(param, BlobReference), f"{param!r:.60} should be a BlobReference")
        tags = listed(tags)
        computed = ParameterTags.COMPUTED_PARAM in tags
        (self._computed_params if computed else self.params).append(param)
        if ParameterTags.WEIGHT in tags:
            self.weights.append(param)
        if ParameterTags.BIAS in tags:
            self.biases.append(param)

    def get_param_info(self, param: BlobName) -> ParameterInfo | None:
        return self._parameters_info.get(str(param))

    def GetParams(self, namescope: str | None = None, top_scope: bool = False) -> list[Any]:
        """The learned parameters in a name scope, by default the current one."""
        return _within(namescope, self.params)

    def GetComputedParams(self, namescope: str | None = None) -> list[Any]:
        return _within(namescope, self._computed_params)

    def GetAllParams(self, namescope: str | None = None) -> list[Any]:
        return self.GetParams(namescope) + self.GetComputedParams(namescope)

    def _Validate(self) -> list[str]:
        return [name for name, count in Counter(map(str, self.params)).items() if count > 1]

    def Validate(self) -> None:
        repeated = self._Validate()
        require(not repeated, f"these parameters are listed twice: {listing(repeated)}")

    # Training

    def AddGradientOperators(self, *args: Any, **kwargs: Any) -> dict[BlobReference, Any]:
        """As `Net.AddGradientOperators`; it also fills `param_to_grad`."""
        if self.gradient_ops_added:
            raise RuntimeError(f"the model {self.name!r} has its gradient operators already")
        self.Validate()
        self.grad_map = self.net.AddGradientOperators(*args, **kwargs)
        self.gradient_ops_added = True
        self.param_to_grad = self.get_param_to_grad(self.params)
        for param, gradient in self.param_to_grad.items():
            if info := self.get_param_info(param):
                info.grad = gradient
        return self.grad_map

    def get_param_to_grad(self, params: Iterable[Any]) -> dict[Any, Any]:
        if not self.gradient_ops_added:
            raise RuntimeError("there are no gradients yet: call AddGradientOperators first")
        return {param: self.grad_map[param] for param in params if param in self.grad_map}

    def GetOptimizationParamInfo(self, params: Iterable[Any] | None = None) -> list[ParameterInfo]:
        """Each parameter that has a gradient, with that gradient."""
        gradients = self.get_param_to_grad(params or ())  # raises if there are no gradients yet
        return [
            replace(self.get_param_info(param) or ParameterInfo(None, BlobReference(param)), grad=g)
            for param, g in (gradients if params else self.param_to_grad).items()
            if not (self.skip_sparse_optim and isinstance(g, GradientSlice))
        ]

    # Reading data

    def CreateDB(self, blob_out: BlobName, db: str, db_type: str, **kwargs: Any) -> Any:
        return self.param_init_net.CreateDB([], blob_out, db=db, db_type=db_type, **kwargs)

    def TensorProtosDBInput(
        self,
        unused_blob_in: Any,
        blob_out: Blobs,
        batch_size: int,
        db: str,
        db_type: str,
        **kw: Any,
    ) -> Any:
        """Read the next batch from a database at each run."""
        reader = self.CreateDB(f"dbreader_{db}", str(db), db_type)
        return self.net.TensorProtosDBInput(reader, blob_out, batch_size=batch_size, **kw)


def extract_predictor_net(
    net_proto: NetDef,
    input_blobs: Iterable[BlobName],
    output_blobs: Iterable[BlobName],
    device: DeviceOption | None = None,
    renames: Mapping[Any, Any] | None = None,
    disabled_inputs: Iterable[BlobName] | None = None,
) -> tuple[Net, list[str]]:
    """The part of a net between these blobs, in test mode, and the parameters that it reads."""
    inputs, outputs = list(map(str, input_blobs)), list(map(str, output_blobs))
    ops = forward_operators(map(in_test_mode, net_proto.op), inputs, outputs)
    free = free_blobs(ops)
    unmet = set(map(str, disabled_inputs or ())).intersection(free)
    require(not unmet, f"the outputs depend on the disabled inputs {listing(sorted(unmet))}")
    part = NetDef(name=f"{net_proto.name}_predict", op=ops, external_output=outputs)
    part.external_input.extend(dict.fromkeys([*inputs, *free]))
    if device:
        for option in (part.device_option, *(op.device_option for op in all_operators(part))):
            option.CopyFrom(device)
    rename_blobs(part, {str(old): str(new) for old, new in (renames or {}).items()})
    return Net(part, inplace=True), list(part.external_input[len(inputs) :])


def _within(scope: str | None, params: list[Any]) -> list[Any]:
    prefix = current_prefix() if scope is None else scope
    prefix = prefix and prefix.removesuffix(SEPARATOR) + SEPARATOR
    return [param for param in params if str(param).startswith(prefix)]
