"""Runs on the real Caffe2: `caffe2_arguments.py OUT.json NAME...` describes those operators.

Its schemas document only some arguments. But at the highest verbosity, it logs each one that an
operator or its gradient's maker asks for and is not given.
"""

import contextlib
import json
import os
import re
import sys
import tempfile

from caffe2.python import core, workspace

# Some constructors refuse to go on without one of these, and then ask for no more.
NEEDED = [
    {},
    {"kernel": 1},
    {"is_test": 0},
    {"size": 1},
    {"mask": [1]},
    {"db": "db", "db_type": "minidb"},
    {"mode": "upper"},
    {"lengths": [1]},
]
MARK = "probing "


def probe(name):
    schema = workspace.C.OpSchema.get(name)
    inputs = [f"x{i}" for i in range(max(schema.min_input, min(schema.max_input, 1)))]
    for blob in inputs:
        workspace.CreateBlob(blob)
    counts = schema.min_output, min(schema.max_output, 1), min(schema.max_output, 5)
    choices = [[f"y{i}" for i in range(n)] for n in sorted({*counts})] + [inputs[: counts[0]]]
    ops = [core.CreateOperator(name, inputs, ys, **given) for given in NEEDED for ys in choices]
    for op in ops:
        net = core.Net("probe").Proto()
        net.op.append(op)
        with contextlib.suppress(Exception):
            workspace.C.create_net(net.SerializeToString(), True)
            break
    for op in ops[:4] + ops[8:12]:
        for given in range(len(op.output)):
            dys = ["gradient" if i == given or not given else None for i in range(len(op.output))]
            with contextlib.suppress(Exception):
                if core.GradientRegistry.GetGradientForOp(op, dys)[0]:
                    os.write(2, b"has a gradient\n")
                return


def logs_of(names):
    """A child process works through the names, and another goes on after each crash."""
    logs = {}
    while left := [name for name in names if name not in logs]:
        with tempfile.TemporaryFile() as log:
            if not os.fork():
                os.dup2(log.fileno(), 2)
                for name in left:
                    os.write(2, f"\n{MARK}{name}\n".encode())
                    probe(name)
                os._exit(0)
            os.wait()
            log.seek(0)
            parts = log.read().decode(errors="replace").split(f"\n{MARK}")[1:]
        logs.update(part.partition("\n")[::2] for part in parts)
    return logs


def described(name, log):
    documented = (each.name.split()[0] for each in workspace.C.OpSchema.get(name).args)
    arguments = sorted({*re.findall(r"for parameter (\S+)", log), *documented})
    return {"arguments": arguments, "gradient": "has a gradient" in log}


if __name__ == "__main__":
    workspace.GlobalInit(["caffe2", "--caffe2_log_level=-1"])
    known = [n for n in sys.argv[2:] if core.IsOperator(n) and workspace.C.OpSchema.get(n)]
    with open(sys.argv[1], "w") as file:
        json.dump({name: described(name, log) for name, log in logs_of(known).items()}, file)
