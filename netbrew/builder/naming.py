"""Finding names that are still free, at a cost that does not grow with the names taken."""

import threading
from collections.abc import Callable

from netdef.proto import NetDef


class Numbering:
    """Remembers how far the search for a free name got, for each stem."""

    def __init__(self) -> None:
        self._reached: dict[str, int] = {}

    def free(self, stem: str, spell: Callable[[int], str], taken: Callable[[str], bool]) -> str:
        """The first of `spell(0)`, `spell(1)`, ... that is not taken."""
        number = self._reached.get(stem, 0)
        while taken(spell(number)):
            number += 1
        self._reached[stem] = number
        return spell(number)


class UniqueNames:
    """Hands out `name`, `name_1`, `name_2`, ..., each only once."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._numbering = Numbering()
        self._lock = threading.Lock()

    def claim(self, stem: str) -> str:
        with self._lock:
            name = self._numbering.free(
                stem, lambda n: f"{stem}_{n}" if n else stem, self._taken.__contains__
            )
            self._taken.add(name)
        return name


class BlobIndex:
    """The names that a net declares as inputs, and all that it defines."""

    def __init__(self, net: NetDef) -> None:
        self.inputs = set(net.external_input)
        self.defined = self.inputs.union(name for op in net.op for name in op.output)
