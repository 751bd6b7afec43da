"""Nodes and the arrows between them, styled with the attribute names of Graphviz."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

Direction: TypeAlias = Literal["TB", "BT", "LR", "RL"]


@dataclass
class Node:
    """The renderer supports `label`, `shape`, `style`, `color`, `fillcolor` and `fontcolor`."""

    name: str
    attributes: dict[str, str] = field(default_factory=dict)

    @property
    def lines(self) -> list[str]:
        """The label, with anything that cannot be shown replaced."""
        lines = self.attributes.get("label", self.name).split("\n")
        return ["".join(c if c.isprintable() else "?" for c in line) for line in lines]

    @property
    def is_text(self) -> bool:
        """Whether it has no outline. Such a node on an arrow is the arrow's label."""
        return self.attributes.get("shape") in ("plaintext", "plain", "none")


@dataclass
class Diagram:
    name: str = "net"
    direction: Direction = "TB"
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: list[tuple[str, str]] = field(default_factory=list)

    def add(self, node: Node) -> str:
        """Add a node unless one has its name, and return that name."""
        return self.nodes.setdefault(node.name, node).name

    def connect(self, source: str, target: str) -> None:
        self.edges.append((self.add(Node(source)), self.add(Node(target))))

    def to_dot(self) -> str:
        """The diagram in Graphviz's language."""
        lines = [f"digraph {_quoted(self.name)} {{", f"rankdir={self.direction};"]
        for node in self.nodes.values():
            style = ", ".join(f"{key}={_quoted(value)}" for key, value in node.attributes.items())
            lines.append(f"{_quoted(node.name)} [{style}];")
        lines += [f"{_quoted(source)} -> {_quoted(target)};" for source, target in self.edges]
        return "\n".join([*lines, "}\n"])


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
