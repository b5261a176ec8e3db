"""Orders a network's nodes, and finds the recurrences: all that must run step by step."""

import graphlib
from collections.abc import Iterator
from dataclasses import dataclass

from rowcast.frontends.nnl.network import Edge, Network, Node
from rowcast.frontends.nnl.source import NnlError


@dataclass(frozen=True)
class Stage:
    """One node, which computes all its steps at once, or the nodes of one recurrence in order."""

    nodes: list[Node]
    feedback: list[Edge]
    """The delayed edges among `nodes`."""

    @property
    def runs_backward(self) -> bool:
        """A recurrence that reads later steps starts at the last one."""
        return any(edge.offset > 0 for edge in self.feedback)


def schedule(network: Network) -> list[Stage]:
    """The stages, each after those that it reads."""
    rank = {node: index for index, node in enumerate(_order_within_step(network))}
    stages = []
    for component in _components(network):
        members = set(component)
        nodes = sorted(component, key=rank.__getitem__)
        inner = [e for node in nodes for e in network.incoming[node] if e.source.node in members]
        stages.append(Stage(nodes, [edge for edge in inner if edge.offset or edge.step]))
        for edge in stages[-1].feedback:
            if edge.step:
                raise NnlError(edge.at, "an edge on a cycle cannot name a single step")
            if edge.offset < 0 and stages[-1].runs_backward:
                raise NnlError(edge.at, "a cycle cannot read both earlier and later steps")
    return stages


def _order_within_step(network: Network) -> list[Node]:
    sorter: graphlib.TopologicalSorter[Node] = graphlib.TopologicalSorter()
    for node in network.nodes:
        edges = network.incoming[node]
        sorter.add(node, *(edge.source.node for edge in edges if edge.offset == 0))
    try:
        return list(sorter.static_order())
    except graphlib.CycleError as error:
        cycle: list[Node] = error.args[1]
    closing = next(edge for edge in network.incoming[cycle[-1]] if edge.source.node is cycle[-2])
    path = " -> ".join(node.name for node in cycle[:12]) + (" -> ..." if len(cycle) > 12 else "")
    hint = f"read the step before, as in {cycle[-2].name}<t-1>"
    raise NnlError(closing.at, f"a cycle without a delay: {path}; {hint}")


def _components(network: Network) -> Iterator[list[Node]]:
    """The strongly connected components in dependency order, by Kosaraju's two searches."""
    finished: list[Node] = []
    seen: set[Node] = set()
    for root in reversed(network.nodes):
        stack = [] if root in seen else [(root, iter(network.outgoing[root]))]
        seen.add(root)
        while stack:
            node, edges = stack[-1]
            unseen = next((e.target.node for e in edges if e.target.node not in seen), None)
            if unseen:
                seen.add(unseen)
                stack.append((unseen, iter(network.outgoing[unseen])))
            else:
                finished.append(stack.pop()[0])

    for root in reversed(finished):
        if root in seen:
            seen.remove(root)
            component = [root]
            for node in component:
                for edge in network.incoming[node]:
                    if edge.source.node in seen:
                        seen.remove(edge.source.node)
                        component.append(edge.source.node)
            yield component
