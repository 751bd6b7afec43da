"""ResNet and ResNeXt."""

from netbrew.builder.resnet import (
    ResNetBuilder,
    create_resnet50,
    create_resnet_32x32,
    create_resnext,
)

__all__ = ["ResNetBuilder", "create_resnet50", "create_resnet_32x32", "create_resnext"]
