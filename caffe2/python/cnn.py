"""The model class from before `brew`."""

from typing import Any

from netbrew import brew
from netbrew.builder.initializers import Fill
from netbrew.builder.layers.common import XAVIER, ZEROS, constant
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.references import BlobName
from netdef.proto import DeviceOption
from netdef.proto.caffe2_pb2 import PROTO_CPU, PROTO_CUDA


class CNNModelHelper(ModelHelper):
    """A model whose layers are methods: `model.Conv(...)` is `brew.conv(model, ...)`."""

    def __init__(
        self,
        order: str = "NCHW",
        name: str | None = None,
        use_cudnn: bool = True,
        cudnn_exhaustive_search: bool = False,
        ws_nbytes_limit: int | None = None,
        init_params: bool = True,
        skip_sparse_optim: bool = False,
        param_model: ModelHelper | None = None,
    ) -> None:
        if order not in ("NCHW", "NHWC"):
            raise ValueError(f"the order should be 'NCHW' or 'NHWC', not {order!r}")
        super().__init__(
            name or "CNN",
            init_params,
            skip_sparse_optim=skip_sparse_optim,
            param_model=param_model,
            arg_scope={"order": order, "use_cudnn": use_cudnn},
        )
        self.order, self.use_cudnn = order, use_cudnn
        self.cudnn_exhaustive_search = cudnn_exhaustive_search
        self.ws_nbytes_limit = ws_nbytes_limit

    Accuracy = brew.accuracy
    AddWeightDecay = brew.add_weight_decay
    AveragePool = brew.average_pool
    Concat = DepthConcat = brew.concat
    Conv = brew.conv
    ConvNd = brew.conv_nd
    ConvTranspose = brew.conv_transpose
    Dropout = brew.dropout
    FC = brew.fc
    GroupConv = brew.group_conv
    InstanceNorm = brew.instance_norm
    Iter = brew.iter
    LRN = brew.lrn
    MaxPool = brew.max_pool
    PRelu = brew.prelu
    Relu = brew.relu
    Softmax = brew.softmax
    SpatialBN = brew.spatial_bn
    SpatialGN = brew.spatial_gn
    Sum = brew.sum
    Transpose = brew.transpose

    def ImageInput(self, blob_in: Any, blob_out: Any, *args: Any, **kwargs: Any) -> Any:
        return brew.image_input(self, blob_in, blob_out, self.order, *args, **kwargs)

    def PadImage(self, blob_in: BlobName, blob_out: BlobName, **kwargs: Any) -> Any:
        return self.net.PadImage(blob_in, blob_out, **{"order": self.order} | kwargs)

    XavierInit, ZeroInit = XAVIER, ZEROS
    MSRAInit: Fill = ("MSRAFill", {})
    ConstantInit = staticmethod(constant)
    CPU = property(lambda self: DeviceOption(device_type=PROTO_CPU))
    GPU = property(lambda self: DeviceOption(device_type=PROTO_CUDA, device_id=0))
