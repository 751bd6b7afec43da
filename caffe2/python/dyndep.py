"""Caffe2 loaded further operators from shared libraries. netbrew's are all built in."""

import warnings


def InitOpsLibrary(name: str, trigger_lazy: bool = True) -> None:
    warnings.warn(
        f"{name} is not loaded: if a net needs one of its operators, add it with netbrew.operator",
        stacklevel=2,
    )
