"""Caffe2's tasks spread a job over many machines. Scripts may import them, but not use them."""

from typing import Any, NoReturn


def _refuse(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError("netbrew has no tasks or nodes: put the steps in a core.Plan")


Cluster = Node = Task = TaskGroup = _refuse
