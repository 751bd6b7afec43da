"""Building a PlanDef: which nets to run, in what order and how often."""

from typing import Any

from netbrew.builder.naming import UniqueNames
from netbrew.builder.net import Net
from netbrew.builder.references import listed
from netbrew.builder.scopes import require
from netdef.proto import NetDef, caffe2_pb2

_step_names = UniqueNames()


class ExecutionStep:
    """Either nets or further steps, which are run in order, once or many times."""

    def __init__(self, name: str, nets: Any = None, num_iter: int | None = None) -> None:
        self._step = caffe2_pb2.ExecutionStep(name=_step_names.claim(name), num_iter=num_iter)
        self._nets: dict[str, Net] = {}
        self._substeps: list[ExecutionStep] = []
        for net in [] if nets is None else listed(nets):
            self.AddNet(net)

    def Name(self) -> str:
        return self._step.name

    __str__ = Name

    def Proto(self) -> caffe2_pb2.ExecutionStep:
        return self._step

    def Nets(self) -> list[Net]:
        return list(self._nets.values())

    def Substeps(self) -> list["ExecutionStep"]:
        return self._substeps

    def AddNet(self, net: Net | NetDef) -> "ExecutionStep":
        require(not self._step.substep, "a step holds nets or steps, not both")
        net = net if isinstance(net, Net) else Net(net)
        self._nets[net.Name()] = net
        self._step.network.append(net.Name())
        return self

    def AddSubstep(self, substep: "ExecutionStep") -> "ExecutionStep":
        require(not self._step.network, "a step holds nets or steps, not both")
        self._nets |= substep._nets
        self._substeps.append(substep)
        self._step.substep.append(substep.Proto())
        return self

    def SetIter(self, num_iter: int) -> None:
        self._step.num_iter = num_iter

    def SetShouldStopBlob(self, should_stop_blob: object) -> None:
        self._step.should_stop_blob = str(should_stop_blob)

    def SetOnlyOnce(self, only_once: bool) -> None:
        self._step.only_once = only_once

    def SetConcurrentSubsteps(self, concurrent_substeps: bool) -> None:
        self._step.concurrent_substeps = concurrent_substeps

    def SetNumConcurrentInstances(self, num_concurrent_instances: int) -> None:
        self._step.num_concurrent_instances = num_concurrent_instances

    def SetCreateWorkspace(self, create_workspace: bool) -> None:
        self._step.create_workspace = create_workspace

    def RunEveryMillis(self, interval: int) -> None:
        """As a substep, run alongside its siblings at this interval, and once at the end."""
        self._step.run_every_ms = interval

    def SetReportNet(self, report_net: Net, report_interval: int) -> None:
        """Run `report_net` every `report_interval` seconds, and when the step ends."""
        self._nets[report_net.Name()] = report_net
        self._step.report_net, self._step.report_interval = report_net.Name(), report_interval


class Plan:
    """Steps, with copies of the nets that they name."""

    def __init__(self, name_or_step: str | ExecutionStep) -> None:
        self._plan = caffe2_pb2.PlanDef(name=str(name_or_step))
        self._nets: dict[str, Net] = {}
        self._steps: list[ExecutionStep] = []
        if isinstance(name_or_step, ExecutionStep):
            self.AddStep(name_or_step)

    def __str__(self) -> str:
        return self._plan.name

    def Proto(self) -> caffe2_pb2.PlanDef:
        return self._plan

    def Nets(self) -> list[Net]:
        return list(self._nets.values())

    def Steps(self) -> list[ExecutionStep]:
        return self._steps

    def AddNets(self, nets: list[Net]) -> None:
        for net in nets:
            if net.Name() not in self._nets:
                self._nets[net.Name()] = net
                self._plan.network.append(net.Proto())

    def AddStep(self, step: ExecutionStep) -> None:
        self._steps.append(step)
        self._plan.execution_step.append(step.Proto())
        self.AddNets(step.Nets())


def execution_step(
    default_name: str,
    steps_or_nets: Any,
    num_iter: int | None = None,
    report_net: Net | None = None,
    report_interval: int | None = None,
    should_stop_blob: object = None,
    **fields: Any,
) -> ExecutionStep:
    """A step that runs nets, steps or both: `num_iter` times, or until `should_stop_blob`."""
    require(num_iter is None or should_stop_blob is None, "give num_iter or should_stop_blob")
    if should_stop_blob is None and num_iter is None:
        num_iter = 1
    step = ExecutionStep(default_name, num_iter=num_iter)
    step.Proto().MergeFrom(caffe2_pb2.ExecutionStep(**fields))
    if should_stop_blob is not None:
        step.SetShouldStopBlob(should_stop_blob)
    if report_net:
        step.SetReportNet(report_net, report_interval or 0)
    parts = listed(steps_or_nets)
    only_nets = all(isinstance(part, Net | NetDef) for part in parts)
    for part in parts:
        if only_nets:
            step.AddNet(part)
        else:
            step.AddSubstep(to_execution_step(part))
    return step


def to_execution_step(step_or_nets: Any, default_name: str | None = None) -> ExecutionStep:
    if isinstance(step_or_nets, ExecutionStep):
        return step_or_nets
    return execution_step(default_name or "step", step_or_nets)
