"""ShuffleNet V2."""

from typing import Any

from caffe2.python import brew

OUTPUT_CHANNELS = {
    "0.5x": [24, 48, 96, 192, 1024],
    "1.0x": [24, 116, 232, 464, 1024],
    "1.5x": [24, 176, 352, 704, 1024],
    "2.0x": [24, 244, 488, 976, 2048],
}
_MSRA: Any = ("MSRAFill", {})


class ShuffleNetV2Builder:
    """`create` adds the net. With `detection`, each branch begins with a further 3×3 layer."""

    def __init__(
        self,
        model: Any,
        data: Any,
        num_input_channels: int,
        num_labels: int,
        num_groups: int = 2,
        width: str = "1.0x",
        is_test: bool = False,
        detection: bool = False,
        bn_epsilon: float = 1e-5,
    ) -> None:
        self.model, self.prev_blob, self.num_groups = model, data, num_groups
        self.num_input_channels, self.num_labels = num_input_channels, num_labels
        self.output_channels, self.stage_repeats = OUTPUT_CHANNELS[width], [3, 7, 3]
        self.is_test, self.detection, self.bn_epsilon = is_test, detection, bn_epsilon

    def create(self) -> None:
        model, (channels, *stages, last) = self.model, self.output_channels
        sizes = self.num_input_channels, channels
        stem = brew.conv(model, self.prev_blob, "stage1_conv", *sizes, 3, _MSRA, stride=2)
        self.prev_blob = brew.max_pool(model, stem, "stage1_pool", kernel=3, stride=2)
        for stage, (wider, repeats) in enumerate(zip(stages, self.stage_repeats, strict=True), 2):
            self.add_spatial_ds_unit(f"stage{stage}_stride2", channels, wider)
            channels = wider
            for repeat in range(1, repeats + 1):
                self.add_basic_unit(f"stage{stage}_stride1_repeat{repeat}", channels)
        self.last_conv = brew.conv(model, self.prev_blob, "conv5", channels, last, kernel=1)
        self.avg_pool = model.AveragePool(self.last_conv, "avg_pool", kernel=7)
        labels = self.num_labels
        self.last_out = brew.fc(model, self.avg_pool, f"last_out_L{labels}", last, labels)

    def add_spatial_ds_unit(
        self, prefix: str, in_channels: int, out_channels: int, stride: int = 2
    ) -> None:
        left = self._widen_view(self.prev_blob, f"{prefix}_left", in_channels)
        left = self.add_dwconv3x3_bn(left, f"{prefix}left_dwconv", in_channels, stride)
        left = self.add_conv1x1_bn(left, f"{prefix}_left_conv1", in_channels, out_channels // 2)
        self._join(prefix, left, self.prev_blob, in_channels, out_channels // 2, stride)

    def add_basic_unit(self, prefix: str, in_channels: int, stride: int = 1) -> None:
        left, right = self.model.net.Split(self.prev_blob, [f"{prefix}_left", f"{prefix}_right"])
        self._join(prefix, left, right, in_channels // 2, in_channels // 2, stride)

    def add_conv1x1_bn(self, prev_blob: Any, blob: str, in_channels: int, out_channels: int) -> Any:
        conv = brew.conv(self.model, prev_blob, blob, in_channels, out_channels, 1, _MSRA)
        normalised = self._batch_norm(conv, conv + "_bn", out_channels)
        return brew.relu(self.model, normalised, normalised)

    def add_dwconv3x3_bn(self, prev_blob: Any, blob: str, channels: int, stride: int) -> Any:
        conv = self._depthwise(prev_blob, blob, channels, stride=stride)
        return self._batch_norm(conv, conv + "_bn", channels)

    def _join(self, prefix: str, left: Any, right: Any, wide: int, half: int, stride: int) -> None:
        """Add the right branch, and shuffle its channels with those of the left."""
        right = self._widen_view(right, f"{prefix}_right", wide)
        right = self.add_conv1x1_bn(right, f"{prefix}_right_conv1", wide, half)
        right = self.add_dwconv3x3_bn(right, f"{prefix}_right_dwconv", half, stride)
        right = self.add_conv1x1_bn(right, f"{prefix}_right_conv2", half, half)
        both = brew.concat(self.model, [right, left], f"{prefix}_concat")
        shuffled = f"{prefix}_ch_shuffle"
        self.prev_blob = self.model.ChannelShuffle(both, shuffled, group=self.num_groups, kernel=1)

    def _widen_view(self, blob: Any, branch: str, channels: int) -> Any:
        if not self.detection:
            return blob
        conv = self._depthwise(blob, f"{branch}_detection_conv", channels)
        return self._batch_norm(conv, f"{branch}_detection_bn", channels)

    def _depthwise(self, blob: Any, name: str, channels: int, **stride: int) -> Any:
        sizes = channels, channels
        return brew.conv(self.model, blob, name, *sizes, 3, _MSRA, group=channels, pad=1, **stride)

    def _batch_norm(self, blob: Any, name: Any, channels: int) -> Any:
        settings = {"epsilon": self.bn_epsilon, "is_test": self.is_test}
        return brew.spatial_bn(self.model, blob, name, channels, **settings)


def create_shufflenet(
    model: Any,
    data: Any,
    num_input_channels: int,
    num_labels: int,
    label: Any = None,
    is_test: bool = False,
    no_loss: bool = False,
) -> Any:
    """The logits if `no_loss`; or else the softmax, and with a label its loss too."""
    builder = ShuffleNetV2Builder(model, data, num_input_channels, num_labels, is_test=is_test)
    builder.create()
    if no_loss:
        return builder.last_out
    if label is None:
        return brew.softmax(model, builder.last_out, "softmax")
    return model.SoftmaxWithLoss([builder.last_out, label], ["softmax", "loss"])
