"""Residual networks (He et al. 2015, Xie et al. 2016), with Caffe2's names for their blobs."""

from dataclasses import dataclass
from typing import Any

from netbrew import brew
from netbrew.builder.model_helper import ModelHelper
from netbrew.builder.references import BlobName

_MSRA: tuple[str, dict[str, Any]] = ("MSRAFill", {})
_BLOCKS_BY_DEPTH = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 24, 36, 3),
}


@dataclass
class ResNetBuilder:
    """Adds layers and residual blocks, each on top of `prev_blob`."""

    model: ModelHelper
    prev_blob: Any
    no_bias: bool
    is_test: bool
    bn_epsilon: float = 1e-5
    bn_momentum: float = 0.9
    comp_count: int = 0
    """The number of this block."""
    comp_idx: int = 0
    """The number of the latest convolution in it."""

    def add_conv(
        self,
        in_filters: int,
        out_filters: int,
        kernel: int,
        stride: int = 1,
        group: int = 1,
        pad: int = 0,
    ) -> Any:
        self.comp_idx += 1
        shape = {"kernel": kernel, "stride": stride, "group": group, "pad": pad}
        self.prev_blob = self._conv(
            self.prev_blob, self._name("conv"), in_filters, out_filters, **shape
        )
        return self.prev_blob

    def add_relu(self) -> Any:
        return brew.relu(self.model, self.prev_blob, self.prev_blob)

    def add_spatial_bn(self, num_filters: int) -> Any:
        self.prev_blob = self._norm(self.prev_blob, self._name("spatbn"), num_filters)
        return self.prev_blob

    def add_bottleneck(
        self,
        input_filters: int,
        base_filters: int,
        output_filters: int,
        stride: int = 1,
        group: int = 1,
        spatial_batch_norm: bool = True,
    ) -> int:
        convs = [
            (input_filters, base_filters, 1),
            (base_filters, base_filters, 3, stride, group, 1),
            (base_filters, output_filters, 1),
        ]
        self._block(convs, stride, spatial_batch_norm)
        return output_filters

    def add_simple_block(
        self,
        input_filters: int,
        num_filters: int,
        down_sampling: bool = False,
        spatial_batch_norm: bool = True,
    ) -> None:
        stride = 2 if down_sampling else 1
        convs = [
            (input_filters, num_filters, 3, stride, 1, 1),
            (num_filters, num_filters, 3, 1, 1, 1),
        ]
        self._block(convs, stride, spatial_batch_norm, epsilon=1e-3)

    def _block(
        self, convs: list[Any], stride: int, normalised: bool, **shortcut_norm: float
    ) -> None:
        shortcut, self.comp_idx = self.prev_blob, 0
        for conv in convs:
            if self.comp_idx:
                self.add_relu()
            self.add_conv(*conv)
            if normalised:
                self.add_spatial_bn(conv[1])
        before, after = convs[0][0], convs[-1][1]
        if before != after:
            name = f"shortcut_projection_{self.comp_count}"
            shortcut = self._conv(shortcut, name, before, after, kernel=1, stride=stride)
            if normalised:
                shortcut = self._norm(shortcut, f"{name}_spatbn", after, **shortcut_norm)
        self.prev_blob = brew.sum(self.model, [shortcut, self.prev_blob], self._name("sum"))
        self.add_relu()
        self.comp_count += 1

    def _name(self, kind: str) -> str:
        return f"comp_{self.comp_count}_{kind}_{self.comp_idx}"

    def _conv(self, *args: Any, **shape: int) -> Any:
        return brew.conv(self.model, *args, weight_init=_MSRA, no_bias=self.no_bias, **shape)

    def _norm(self, x: BlobName, name: str, channels: int, **given: float) -> Any:
        settings = given or {"epsilon": self.bn_epsilon, "momentum": self.bn_momentum}
        return brew.spatial_bn(self.model, x, name, channels, is_test=self.is_test, **settings)


def create_resnet_32x32(
    model: ModelHelper,
    data: BlobName,
    num_input_channels: int,
    num_groups: int,
    num_labels: int,
    is_test: bool = False,
) -> Any:
    """A net for CIFAR's images: three stages, each of `2 * num_groups` simple blocks."""
    top = brew.conv(model, data, "conv1", num_input_channels, 16, kernel=3, stride=1)
    top = brew.spatial_bn(model, top, "conv1_spatbn", 16, epsilon=1e-3, is_test=is_test)
    builder, channels = ResNetBuilder(model, brew.relu(model, top, "relu1"), False, is_test), 16
    for width in (16, 32, 64):
        for _ in range(2 * num_groups):
            builder.add_simple_block(channels, width, down_sampling=channels != width)
            channels = width
    top = brew.average_pool(model, builder.prev_blob, "final_avg", kernel=8, stride=1)
    return brew.softmax(model, brew.fc(model, top, "last_out", 64, num_labels), "softmax")


def create_resnext(
    model: ModelHelper,
    data: BlobName,
    num_input_channels: int,
    num_labels: int,
    num_layers: int,
    num_groups: int,
    num_width_per_group: int,
    label: BlobName | None = None,
    is_test: bool = False,
    no_loss: bool = False,
    no_bias: bool = True,
    conv1_kernel: int = 7,
    conv1_stride: int = 2,
    final_avg_kernel: int = 7,
    log: object = None,
    bn_epsilon: float = 1e-5,
    bn_momentum: float = 0.9,
) -> Any:
    """Gives the scores with `no_loss`, else the probabilities, and with a `label` the loss too."""
    if num_layers not in _BLOCKS_BY_DEPTH:
        raise ValueError(f"num_layers should be one of {list(_BLOCKS_BY_DEPTH)}, not {num_layers}")
    builder = ResNetBuilder(model, data, no_bias, is_test, bn_epsilon, bn_momentum)
    top = builder._conv(
        data, "conv1", num_input_channels, 64, kernel=conv1_kernel, stride=conv1_stride, pad=3
    )
    top = builder._norm(top, "conv1_spatbn_relu", 64)
    top = brew.relu(model, top, top)
    builder.prev_blob = brew.max_pool(model, top, "pool1", kernel=3, stride=2, pad=1)
    channels, width = 64, 64 if num_layers < 50 else 256
    for stage, blocks in enumerate(_BLOCKS_BY_DEPTH[num_layers]):
        inner = num_groups * num_width_per_group << stage
        for block in range(blocks):
            stride = 2 if stage and not block else 1
            channels = builder.add_bottleneck(channels, inner, width << stage, stride, num_groups)
    top = brew.average_pool(
        model,
        builder.prev_blob,
        "final_avg",
        kernel=final_avg_kernel,
        stride=1,
        global_pooling=True,
    )
    scores = brew.fc(model, top, f"last_out_L{num_labels}", channels, num_labels)
    if no_loss:
        return scores
    if label is None:
        return brew.softmax(model, scores, "softmax")
    return model.SoftmaxWithLoss([scores, label], ["softmax", "loss"])


def create_resnet50(
    model: ModelHelper,
    data: BlobName,
    num_input_channels: int,
    num_labels: int,
    label: BlobName | None = None,
    is_test: bool = False,
    no_loss: bool = False,
    no_bias: bool = False,
    **kwargs: Any,
) -> Any:
    """`create_resnext` with 50 layers and one group."""
    sizes = num_input_channels, num_labels, 50, 1, 64
    return create_resnext(model, data, *sizes, label, is_test, no_loss, no_bias, **kwargs)
