"""A program as the tables that `kernels/machine.h` reads."""

import ctypes
from array import array
from collections.abc import Mapping
from typing import Any

from interpreter.symbolic.sizes import Size
from predictor.plan import catalog
from predictor.plan.program import ABSENT, Invocation, MachineCode
from predictor.plan.steps import Parameters
from predictor.runtime.library import Variant, structure

_WORD = ctypes.sizeof(ctypes.c_ssize_t)


class Tables:
    def __init__(self, program: MachineCode, variant: Variant) -> None:
        self.variant = variant
        self._instructions, self._operands, self._patches = array("i"), array("i"), array("i")
        for operation, *fields in program.instructions:
            self._instructions.extend((catalog.constant(f"do_{operation}"), *fields))
        self._invocations = (structure("nb_invocation") * (len(program.invocations) + 1))()
        self._parameters = array("B")
        for index, invocation in enumerate(program.invocations):
            self._invocations[index] = self._encoded(invocation)
        self._invocations[-1] = self._next_invocation()

    def machine(self, registers: Any, blocks: Any, capacities: Any) -> Any:
        """An nb_machine that works on these arrays."""
        return structure("nb_machine")(
            variant=self.variant.address,
            has_dot=self.variant.has_dot,
            instructions=self._instructions.buffer_info()[0],
            invocations=ctypes.addressof(self._invocations),
            operands=self._operands.buffer_info()[0],
            patches=self._patches.buffer_info()[0],
            parameters=self._parameters.buffer_info()[0],
            registers=ctypes.addressof(registers),
            blocks=ctypes.addressof(blocks),
            capacities=ctypes.addressof(capacities),
        )

    def _next_invocation(self) -> Any:
        return structure("nb_invocation")(
            parameters=len(self._parameters),
            first_operand=len(self._operands) // 2,
            first_patch=len(self._patches) // 2,
        )

    def _encoded(self, invocation: Invocation) -> Any:
        call, encoded = invocation.call, self._next_invocation()
        parameters = structure(catalog.kernels()[call.kernel].structure)()
        self._fill(parameters, call.parameters, 0, invocation.registers)
        self._parameters.frombytes(bytes(parameters))
        for place in invocation.operands:
            self._operands.extend(place or ABSENT)
        encoded.kernel, encoded.parts = self.variant.kernels[call.kernel], invocation.parts
        encoded.failure, encoded.bytes = catalog.constant(call.failure), ctypes.sizeof(parameters)
        return encoded

    def _fill(
        self, fields: Any, given: Parameters, start: int, registers: Mapping[object, int]
    ) -> None:
        """Numbers go into the fields now, and symbolic sizes in each run."""
        for name, value in given.items():
            kind = type(value)
            if kind is Size:
                self._patches.extend(
                    (start + getattr(type(fields), name).offset, registers[value.key])
                )
            elif kind is dict:
                inner = start + getattr(type(fields), name).offset
                self._fill(getattr(fields, name), value, inner, registers)
            elif kind is tuple:
                first = start + getattr(type(fields), name).offset
                for index, size in enumerate(value):
                    if type(size) is Size:
                        self._patches.extend((first + index * _WORD, registers[size.key]))
                setattr(fields, name, tuple([0 if type(x) is Size else x for x in value]))
            else:
                setattr(fields, name, catalog.constant(value) if kind is str else value)
