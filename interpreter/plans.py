"""Runs a PlanDef: nets in nested steps, each repeated a number of times or until told to stop."""

from collections.abc import Callable, Mapping
from itertools import count

import numpy as np

from netdef.errors import OperatorError
from netdef.limits import check_limit
from netdef.proto.caffe2_pb2 import ExecutionStep, PlanDef
from netdef.tensors import Blob


def run_plan(
    plan: PlanDef, nets: Mapping[str, Callable[[], None]], blobs: Mapping[str, Blob]
) -> None:
    """Run each step in turn. Substeps that are marked as concurrent take turns too."""

    def run_net(name: str) -> None:
        if name not in nets:
            raise OperatorError(f"the plan {plan.name!r} has no net {name!r}")
        nets[name]()

    def should_stop(step: ExecutionStep) -> bool:
        flag = blobs.get(step.should_stop_blob)
        return flag is not None and bool(np.any(flag))

    def run_round(step: ExecutionStep, depth: int) -> bool:
        """Whether the step ran to its end."""
        for substep in step.substep:
            run_step(substep, depth + 1)
            if should_stop(step):
                return False
        for name in step.network:
            run_net(name)
            if should_stop(step):
                return False
        return True

    def run_step(step: ExecutionStep, depth: int) -> None:
        check_limit("nesting", depth, "the depth of steps inside steps")
        endless = step.should_stop_blob and not step.only_once and not step.HasField("num_iter")
        rounds = step.num_iter if step.HasField("num_iter") else 1
        for done in count() if endless else range(rounds * (step.num_concurrent_instances or 1)):
            if endless:
                check_limit("iterations", done, f"the rounds of the step {step.name!r}")
            if not run_round(step, depth):
                break
        if step.report_net:
            run_net(step.report_net)

    for top in plan.execution_step:
        run_step(top, 0)
