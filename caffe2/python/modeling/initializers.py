"""How parameters get their initial values."""

from collections.abc import Sequence

from netbrew.builder.initializers import ExternalInitializer, Initializer, update_initializer
from netbrew.builder.net import Net
from netbrew.builder.parameters import ParameterInfo
from netbrew.builder.references import BlobName, reference
from netdef.proto import TensorProto

__all__ = ["ExternalInitializer", "Initializer", "PseudoFP16Initializer", "update_initializer"]


class PseudoFP16Initializer(Initializer):
    """A float16 parameter, with a float32 copy for `build_multi_precision_sgd` to update."""

    def create_param(
        self, param_name: BlobName, init_net: Net, shape: Sequence[int]
    ) -> ParameterInfo:
        exact = super().create_param(reference(param_name) + "_fp32", init_net, shape).blob
        half = init_net.FloatToHalf(exact, param_name)
        return ParameterInfo(None, half, shape=shape, blob_copy={TensorProto.FLOAT: exact})
