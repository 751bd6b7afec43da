"""Runs a PlanDef: nets in nested steps, in sequence or concurrently, each repeated until done."""

import copy
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from interpreter.executor import Program
from interpreter.waiting import POLL_SECONDS, cancellation, check_cancelled
from interpreter.workspace import Workspace
from netdef.errors import OperatorError
from netdef.limits import check_limit
from netdef.proto.caffe2_pb2 import ExecutionStep, PlanDef

Task = Callable[[], object]


def run_plan(plan: PlanDef, nets: Mapping[str, Program], workspace: Workspace) -> None:
    """Run each step in turn. A failure or Ctrl-C stops all of the plan's threads first."""
    failures: list[BaseException] = []
    token = cancellation.set(failures)
    try:
        for step in plan.execution_step:
            _Runner(nets, workspace, failures).run(step)
    finally:
        cancellation.reset(token)


@dataclass(frozen=True)
class _Runner:
    nets: Mapping[str, Program]
    workspace: Workspace
    failures: list[BaseException]
    """The errors of all the plan's threads. The first is the cause, and cancels the rest."""
    depth: int = 0

    def run(self, step: ExecutionStep) -> None:
        check_limit("nesting", self.depth, "the depth of steps inside steps")
        if step.criteria_network:
            raise OperatorError(f"the step {step.name!r} has a criteria_network: give a stop blob")
        workspace = self._child_workspace() if step.create_workspace else self.workspace
        replace(self, workspace=workspace, depth=self.depth + 1)._repeat(step)

    def _child_workspace(self) -> Workspace:
        child = copy.copy(self.workspace)
        child.environment = self.workspace.environment.child()
        return child

    def _run_net(self, name: str) -> None:
        if name not in self.nets:
            raise OperatorError(f"the plan has no net {name!r}")
        check_cancelled()
        self.workspace.run(self.nets[name])

    def _repeat(self, step: ExecutionStep) -> None:
        endless = step.should_stop_blob and not step.only_once and not step.HasField("num_iter")
        rounds = step.num_iter if step.HasField("num_iter") else 1
        tasks = self._round(step)
        with self._reporting(step):
            for done in count() if endless else range(rounds):
                if endless and self.workspace.environment.confined:
                    check_limit("iterations", done, f"the rounds of the step {step.name!r}")
                for task in tasks:
                    task()
                    flag = self.workspace.environment.blobs.get(step.should_stop_blob)
                    if flag is not None and np.any(flag):
                        return

    def _round(self, step: ExecutionStep) -> list[Task]:
        """The tasks of one iteration of a step. The stop blob is checked after each of them."""
        tasks: list[Task] = [partial(self.run, s) for s in step.substep if not s.run_every_ms]
        instances = max(step.num_concurrent_instances, 1)
        if tasks and (step.concurrent_substeps or instances > 1):
            tasks = [partial(self._run_at_once, tasks * instances)]
        return tasks + [partial(self._run_net, name) for name in step.network]

    def _run_at_once(self, tasks: Sequence[Task]) -> None:
        with self._in_threads(tasks):
            pass

    @contextmanager
    def _reporting(self, step: ExecutionStep) -> Iterator[None]:
        """Run the step's reports at their intervals, and once more when it ends."""
        finished = threading.Event()

        def report(task: Task, seconds: float) -> None:
            while not finished.wait(max(seconds, 0.001)):
                task()
            task()

        timed = [s for s in step.substep if s.run_every_ms]
        reports = [partial(report, partial(self.run, s), s.run_every_ms / 1000) for s in timed]
        if step.report_net:
            task = partial(self._run_net, step.report_net)
            reports.append(partial(report, task, step.report_interval or threading.TIMEOUT_MAX))
        with self._in_threads(reports):
            try:
                yield
            finally:
                finished.set()

    @contextmanager
    def _in_threads(self, tasks: Sequence[Task]) -> Iterator[None]:
        """Run each task in its own thread while the block runs, then wait for them all."""
        ends: list[threading.Event] = []
        with self._noting_failure():
            for task in tasks:
                # It is a daemon if its parent is, so a background plan never holds up the exit.
                end = threading.Event()
                threading.Thread(target=self._run_in_thread, args=[task, end]).start()
                ends.append(end)
            yield
            _wait_for(ends)
        _wait_for(ends)  # after a failure or Ctrl-C, which has now cancelled them
        if self.failures:
            raise self.failures[0]

    def _run_in_thread(self, task: Task, end: threading.Event) -> None:
        cancellation.set(self.failures)
        with self._noting_failure():
            task()
        end.set()

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.failures.append(error)


def _wait_for(events: Sequence[threading.Event]) -> None:
    for event in events:
        while not event.wait(POLL_SECONDS):  # on Windows, Ctrl-C needs the polling
            pass
