"""Timing a net, and each of its operators."""

import time
from collections import Counter

from interpreter.executor import Program, Step
from interpreter.workspace import Workspace


def benchmark(
    workspace: Workspace, program: Program, warmup_runs: int, runs: int, each_operator: bool
) -> list[float]:
    """Print and return the milliseconds per run: of the net, and then of each operator."""
    for _ in range(warmup_runs):
        workspace.run(program)
    spent = dict.fromkeys(program.steps, 0.0)
    last = time.perf_counter()

    def charge(step: Step) -> None:
        nonlocal last
        now = time.perf_counter()
        spent[step] += (now - last) * 1000 / runs
        last = now

    for _ in range(runs):
        program.run(workspace.environment, after=charge)
    total = sum(spent.values())
    print(f"{program.net.name}: {total:.3f} ms per run")
    if not each_operator:
        return [total]
    by_type: Counter[str] = Counter()
    for step, milliseconds in spent.items():
        by_type.update({step.op.type: milliseconds})
    for kind, milliseconds in by_type.most_common():
        print(f"{milliseconds:10.3f} ms  {kind}")
    return [total, *spent.values()]
