"""Building one net, with its branches and loops, in `with` blocks.

    with NetBuilder() as builder:
        with ops.IfNet(ops.GT(["x", "zero"])):
            ops.Copy("x", "y")
        with ops.Else():
            ops.Copy("zero", "y")

A blob that is first written inside a block belongs to that block.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from netbrew.builder.branches import add_control
from netbrew.builder.net import Net
from netbrew.builder.references import BlobName, BlobReference, reference
from netbrew.builder.scopes import require, setting


@dataclass
class _Block:
    net: Net
    outer: set[str] = field(default_factory=set)
    """The blobs of the enclosing blocks."""
    test: Net | None = None
    """The net that computes a loop's condition."""
    last_if: tuple[BlobReference, Net, int] | None = None
    """The condition and first branch of the latest If, and the net's length after it."""

    @property
    def visible(self) -> set[str]:
        return self.outer | self.net.UsedBlobNames()


_block: ContextVar[_Block | None] = ContextVar("block", default=None)


def _current() -> _Block:
    if block := _block.get():
        return block
    raise AssertionError("`ops` works only inside `with NetBuilder():`")


@contextmanager
def _inner(name: str) -> Iterator[_Block]:
    block = _Block(Net(name), _current().visible)
    with setting(_block, block):
        yield block


class NetBuilder(ExitStack):
    """Inside its `with`, `ops` adds to its net. `initial_scope` names the blobs that exist."""

    def __init__(
        self, name: str | None = None, initial_scope: Any = (), _use_control_ops: bool = True
    ) -> None:
        super().__init__()
        self._root = _Block(Net(name or "builder"), set(map(str, initial_scope or ())))

    def __enter__(self) -> "NetBuilder":
        self.enter_context(setting(_block, self._root))
        return self

    def get(self) -> list[Net]:
        return [self._root.net]

    def __iter__(self) -> Iterator[Net]:
        return iter(self.get())


class Operations:
    """Forwards each method call to the net that is being built."""

    def net(self) -> Net:
        return _current().net

    def __getattr__(self, kind: str) -> Any:
        if kind.startswith("_"):
            raise AttributeError(kind)
        return getattr(self.net(), kind)

    @contextmanager
    def IfNet(self, cond: BlobName, name: str | None = None) -> Iterator[None]:
        around, condition = _current(), reference(cond)
        with _inner(name or "then") as then:
            yield
        add_control(around.net, "If", condition, around.visible, {"then_net": then.net})
        around.last_if = condition, then.net, len(around.net.Proto().op)

    If = IfNet

    @contextmanager
    def Else(self, name: str | None = None) -> Iterator[None]:
        around = _current()
        if not around.last_if or around.last_if[2] != len(around.net.Proto().op):
            raise AssertionError("Else should come straight after an IfNet")
        (condition, then, _), around.last_if = around.last_if, None
        del around.net.Proto().op[-1]
        with _inner(name or "else") as otherwise:
            yield
        branches = {"then_net": then, "else_net": otherwise.net}
        add_control(around.net, "If", condition, around.visible, branches)

    @contextmanager
    def WhileNet(self, name: str | None = None) -> Iterator[None]:
        around = _current()
        with _inner(name or "loop") as body:
            yield
        if not body.test:
            raise AssertionError("a WhileNet needs a Condition inside it")
        condition = BlobReference(body.test.Proto().op[-1].output[0])
        parts = {"loop_net": body.net, "cond_net": body.test}
        add_control(around.net, "While", condition, around.visible, parts)

    @contextmanager
    def Condition(self, name: str | None = None) -> Iterator[None]:
        """The loop goes on for as long as the last output in this block is true."""
        loop = _current()
        with _inner(name or "condition") as test:
            yield
        require(test.net.Proto().op, "a Condition needs an operator")
        loop.test = test.net


ops = Operations()
