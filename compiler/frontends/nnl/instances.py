"""Topology generation: instantiates blocks, opens the nested ones and joins their ports."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from rowcast.dialects.types import Shape
from rowcast.frontends.limits import MAX_NESTING
from rowcast.frontends.nnl import affine, links, syntax
from rowcast.frontends.nnl.affine import Affine, spell
from rowcast.frontends.nnl.behaviour import BasicBlock, with_implied_outputs
from rowcast.frontends.nnl.links import Side
from rowcast.frontends.nnl.network import Edge, Kind, Network, Node, Terminal
from rowcast.frontends.nnl.source import NnlError, NnlLimitError, unknown_name

MAX_INSTANCES = 20_000
MAX_CYCLE = 1_000_000
MAX_ASSIGNMENTS = 1_000
"""In one block."""
MAX_PIECES = 500_000
"""Names, numbers and operators, counting those of a block once for each of its instances."""
_POINTS_IN_A_PIECE = 256
_WIRES = {kind.value: kind for kind in (Kind.PORT, Kind.STREAM, Kind.PASS)}


@dataclass(frozen=True)
class _Interface:
    """The ports that an instance shows to the topology around it."""

    inputs: dict[str, Terminal]
    outputs: dict[str, Terminal]
    weights: dict[str, Terminal] = field(default_factory=dict)


def instantiate(program: syntax.Program, library: Iterable[syntax.Block]) -> Network:
    """The nodes and edges of `program`. Its own blocks hide those of `library`."""
    cycle = None
    if program.cycle:
        cycle = affine.whole(program.cycle, {}, "Cycle")
        if not 1 <= cycle <= MAX_CYCLE:
            raise NnlError(program.cycle.at, f"Cycle must be from 1 to {MAX_CYCLE:,}")
    generator = _Generator(_by_name(program.blocks), _by_name(library), cycle)
    generator.open(program.network, generator.globals, ())
    return Network(generator.nodes, generator.edges, cycle)


def _by_name(blocks: Iterable[syntax.Block]) -> dict[str, syntax.Block]:
    named: dict[str, syntax.Block] = {}
    for block in blocks:
        if block.name in named or block.name in _WIRES:
            raise NnlError(block.at, f"there is already a block named {block.name!r}")
        names = [*block.parameters, *(port.name for port in block.ports)]
        if port := next((port for port in block.ports if port.name == "t"), None):
            raise NnlError(port.at, "'t' is the step, and cannot name a port")
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise NnlError(block.at, f"{block.name} gives the name {repeated[0]!r} two meanings")
        if block.is_nested and (block.connection or block.once or block.forward or block.backward):
            hint = "move the connection and the formulas into a block of their own"
            raise NnlError(block.at, f"{block.name} has a topology, so {hint}")
        statements = block.once + block.forward + block.backward
        if len(syntax.assignments(statements)) > MAX_ASSIGNMENTS:
            raise NnlLimitError(block.at, f"a block may have {MAX_ASSIGNMENTS:,} assignments")
        named[block.name] = block
    return named


class _Generator:
    def __init__(
        self, own: dict[str, syntax.Block], library: dict[str, syntax.Block], cycle: int | None
    ) -> None:
        self.nodes: list[Node] = []
        self.edges: list[Edge] = []
        self.globals: dict[str, float] = {"Cycle": cycle} if cycle else {}
        self._library = library
        self._visible = library | own
        self._basic: dict[tuple[int, tuple[float, ...]], BasicBlock] = {}
        self._instances = 0
        self._pieces = 0

    def open(
        self, block: syntax.Block, constants: Mapping[str, float], path: tuple[str, ...]
    ) -> _Interface:
        """Adds the nodes and edges of a nested block."""
        first_edge = len(self.edges)
        members: dict[str, _Interface] = {}
        declared = [
            syntax.Instance(port.name, syntax.Call("portblock", port.subscripts), at=port.at)
            for port in block.ports
        ]
        is_library = self._library.get(block.name) is block
        for instance in (*declared, *block.instances):
            if instance.name in members:
                raise NnlError(instance.at, f"there is already an instance named {instance.name!r}")
            blocks = self._library if is_library else self._visible
            members[instance.name] = self._instance(instance, blocks, constants, path)
        for chain in block.chains:
            self._join(chain, members, constants)
        ports = [
            instance.name
            for instance in (*declared, *block.instances)
            if instance.block.function in (Kind.PORT.value, Kind.STREAM.value)
        ]
        inside = Network([], self.edges[first_edge:], None)
        return _nested_interface({name: members[name].inputs["In"].node for name in ports}, inside)

    def _instance(
        self,
        instance: syntax.Instance,
        blocks: Mapping[str, syntax.Block],
        constants: Mapping[str, float],
        path: tuple[str, ...],
    ) -> _Interface:
        self._instances += 1
        if self._instances > MAX_INSTANCES:
            raise NnlLimitError(instance.at, f"a network may have {MAX_INSTANCES:,} instances")
        call, path = instance.block, (*path, instance.name)
        if call.function in _WIRES:
            return self._wire(instance, ".".join(path), constants)
        if call.function not in blocks:
            raise unknown_name(call.at, "block", call.function, [*blocks, *_WIRES])
        block = blocks[call.function]
        if len(call.arguments) != len(block.parameters):
            wanted = f"{block.name}({', '.join(block.parameters)})"
            raise NnlError(call.at, f"{wanted} is given {len(call.arguments)} argument(s)")
        if len(path) > MAX_NESTING:
            message = f"blocks nest more than {MAX_NESTING} deep; does {block.name} hold itself?"
            raise NnlLimitError(call.at, message)
        self._spend(sum(1 for _ in syntax.walk(block)), instance)
        values = tuple(affine.number(argument, constants) for argument in call.arguments)
        arguments = self.globals | dict(zip(block.parameters, values, strict=True))
        try:
            if block.is_nested:
                return self.open(block, arguments, path)
            if (id(block), values) not in self._basic:
                self._basic[id(block), values] = _basic_block(block, arguments)
        except NnlError as error:
            if len(path) == 1:
                error.add_context(instance.at, f"in the instance {instance.name!r}")
            raise
        basic = self._basic[id(block), values]
        if basic.links and basic.links.mask is not None:
            self._spend(basic.links.mask.size // _POINTS_IN_A_PIECE, instance)
        node = Node(".".join(path), Kind.BLOCK, instance.at, basic)
        self.nodes.append(node)
        inputs = {name: Terminal(node, name) for name in basic.inputs}
        weights = {"Weight": inputs.pop("Weight")} if "Weight" in inputs else {}
        return _Interface(inputs, {name: Terminal(node, name) for name in basic.outputs}, weights)

    def _spend(self, pieces: int, instance: syntax.Instance) -> None:
        """Bounds the time and memory that a short file can ask for by nesting."""
        self._pieces += pieces
        if self._pieces > MAX_PIECES:
            size = f"{MAX_PIECES:,} names, numbers and operators"
            raise NnlLimitError(instance.at, f"written out, the network has more than {size}")

    def _wire(
        self, instance: syntax.Instance, name: str, constants: Mapping[str, float]
    ) -> _Interface:
        kind, sizes = _WIRES[instance.block.function], instance.block.arguments
        if kind is Kind.STREAM and not self.globals:
            raise NnlError(instance.block.at, "a streamblock needs its length: add 'Cycle = N'")
        shape = affine.shape_of(sizes, constants, instance.at) if sizes else None
        node = Node(name, kind, instance.at, shape=shape)
        self.nodes.append(node)
        return _Interface({"In": Terminal(node, "In")}, {"Out": Terminal(node, "Out")})

    def _join(
        self,
        chain: syntax.Chain,
        members: Mapping[str, _Interface],
        constants: Mapping[str, float],
    ) -> None:
        for named in chain.endpoints:
            if named.instance not in members:
                raise unknown_name(named.at, "instance", named.instance, members)
        first, last = chain.endpoints[0], chain.endpoints[-1]
        for source, arrow, target in zip(
            chain.endpoints, chain.arrows, chain.endpoints[1:], strict=False
        ):
            offset, step = self._time(source, constants)
            if target is last:
                arrival, fixed = self._time(target, constants)
                if fixed or (step and arrival):
                    raise NnlError(target.at, "a single step can be named only before an arrow")
                offset -= arrival
            start = _source(source, members[source.instance], in_middle=source is not first)
            end = _target(target, members[target.instance], arrow, in_middle=target is not last)
            self.edges.append(Edge(start, end, target.at, arrow == "^", offset, step))

    def _time(self, end: syntax.Endpoint, constants: Mapping[str, float]) -> tuple[int, int | None]:
        """The offset from `t`, or else the fixed step, that an endpoint names."""
        if end.time is None:
            return 0, None
        if not self.globals:
            raise NnlError(end.time.at, "there are no steps: add 'Cycle = N'")
        time = affine.affine(end.time, {**constants, "t": Affine(0, {0: 1})})
        if time.slopes == {0: 1}:
            return time.offset, None
        if time.slopes or not 1 <= time.offset <= self.globals["Cycle"]:
            raise NnlError(end.time.at, "a time is t plus a constant, or a step from 1 to Cycle")
        return 0, time.offset


def _basic_block(block: syntax.Block, arguments: Mapping[str, float]) -> BasicBlock:
    names = {port.name for port in block.ports}
    shapes: dict[str, Shape | None] = {
        port.name: affine.shape_of(port.subscripts, arguments, port.at) or None
        for port in block.ports
        if not (port.name.startswith("Delta") and port.name.removeprefix("Delta") in names)
    }
    resolved = links.resolve(block.connection, arguments, shapes) if block.connection else None
    if resolved:
        declared, implied = shapes.get("Weight"), resolved.shape(Side.WEIGHT)
        affine.check_size(implied, block.at, f"the Weight of {block.name}")
        if declared and math.prod(declared) != math.prod(implied):
            at = next(port.at for port in block.ports if port.name == "Weight")
            raise NnlError(at, f"the loops that are not shared make Weight {spell(implied)}")
        shapes |= {side.value: access.shape for side, access in resolved.accesses.items()}
    assigned = {"Out"} | {assign.target for assign in syntax.assignments(block.forward)}
    is_output = {name: name in assigned and name not in ("In", "Weight") for name in shapes}
    outputs = {name: shape for name, shape in shapes.items() if is_output[name]}
    if not outputs:
        raise NnlError(block.at, f"{block.name} has no out-port; declare one, such as Out[n]")
    inputs = {name: shape for name, shape in shapes.items() if not is_output[name]}
    return with_implied_outputs(BasicBlock(block, arguments, resolved, inputs, outputs))


def _nested_interface(ports: Mapping[str, Node], inside: Network) -> _Interface:
    """A port that nothing inside feeds is an in-port, or a weight if it feeds a `^`."""
    interface = _Interface({}, {})
    for name, node in ports.items():
        if inside.incoming[node]:
            interface.outputs[name] = Terminal(node, "Out")
        else:
            group = interface.weights if node in inside.weight_sources else interface.inputs
            group[name] = Terminal(node, "In")
    return interface


def _source(end: syntax.Endpoint, instance: _Interface, in_middle: bool) -> Terminal:
    """In the middle of a chain, a port's name counts for the arrow that it suits."""
    names_input = in_middle and end.port in instance.inputs | instance.weights
    return _port(end, None if names_input else end.port, instance.outputs, "Out", "out-port")


def _target(end: syntax.Endpoint, instance: _Interface, arrow: str, in_middle: bool) -> Terminal:
    if end.port and not (in_middle and end.port in instance.outputs):
        return _port(end, end.port, instance.inputs | instance.weights, "In", "in-port")
    if arrow == "^":
        return _port(end, None, instance.weights, "Weight", "weight")
    return _port(end, None, instance.inputs, "In", "in-port")


def _port(
    end: syntax.Endpoint, name: str | None, ports: Mapping[str, Terminal], usual: str, kind: str
) -> Terminal:
    if name is None:
        name = next(iter(ports)) if len(ports) == 1 else usual
        if name not in ports:
            hint = f"; name one of {', '.join(ports)} in parentheses" if ports else ""
            raise NnlError(end.at, f"{end.instance} has no port named {usual}{hint}")
    if name not in ports:
        raise unknown_name(end.at, f"{kind} of {end.instance},", name, ports)
    return ports[name]
