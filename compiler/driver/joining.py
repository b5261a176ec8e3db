"""Makes one program of a system's models, and of the versions of each, once they are kernels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from mlir import ir

from rowcast.dialects.types import I32
from rowcast.driver.system_file import Member
from rowcast.frontends.signature import check_names, expand_state
from rowcast.intrinsics.metadata import Metadata, Part, read_metadata
from rowcast.intrinsics.signature import SELECTOR, SIZE_PREFIX, Port, Signature
from rowcast.passes.kernels.join import Case, joined
from rowcast.passes.kernels.plan_ir import read_plan, write_plan
from rowcast.passes.plan.steps import Buffer, Plan, Role, Step, redirect, walk
from rowcast.support.errors import ModelError

_Key = tuple[Role, str]


@dataclass(frozen=True)
class Version:
    member: Member
    module: ir.Module
    signature: Signature
    port_bytes: int
    """Of its inputs and outputs, at its own bounds."""

    @property
    def prefix(self) -> str:
        return f"{self.member.name}/" if self.member.name else ""

    @property
    def ports(self) -> dict[str, tuple[_Key, Port]]:
        """By the name of its buffer, each port as the whole program has it."""
        groups = self.signature.inputs, self.signature.outputs, self.signature.state
        return {
            f"{role}.{at}": ((role, self.prefix + port.name), self._renamed(port))
            for role, group in zip((Role.INPUT, Role.OUTPUT, Role.STATE), groups, strict=True)
            for at, port in enumerate(group)
        }

    def _renamed(self, port: Port) -> Port:
        sizes = tuple(name and self.prefix + name for name in port.sizes)
        return replace(port, name=self.prefix + port.name, sizes=sizes)


def join(versions: Sequence[Version]) -> tuple[ir.Module, Signature]:
    """The first version's module becomes the whole."""
    models = list(dict.fromkeys(each.member.name for each in versions if each.member.name))
    ports, homes = _ports_of(versions, len(models))
    plans = [read_plan(each.module) for each in versions]
    initial = {
        version.ports[buffer.name][0]: buffer.data
        for version, plan in zip(versions, plans, strict=True)
        for buffer in plan.ports
    }
    buffers = {key: _buffer(key, ports, initial.get(key)) for key in ports}
    cases, parts = [], []
    for version, plan in zip(versions, plans, strict=True):
        own = version.ports
        keys = {
            buffer: homes.get(own[buffer.name][0], own[buffer.name][0]) for buffer in plan.ports
        }
        for buffer, key in keys.items():
            buffers[key].dtype, buffers[key].count = buffer.dtype, buffer.count
            if key[0] is Role.STATE and buffer.role is not Role.STATE:
                buffers[key].data = np.zeros(buffer.count, buffer.dtype)
        steps = list(walk(plan.steps))
        redirect(steps, {buffer: buffers[key] for buffer, key in keys.items()})
        for step in steps:
            step.layer = version.prefix + step.layer
        bounds = {
            buffers[key]: port.bounds
            for key, port in own.values()
            if port.bounds and port.name.startswith(version.prefix + SIZE_PREFIX)
        }
        if models:
            bounds[buffers[Role.INPUT, SELECTOR]] = (models.index(version.member.name),) * 2
        cases.append(Case(plan.steps, bounds, version.member.calls))
        parts.append(_part(version, steps))
    write_plan(Plan(versions[0].module, joined(cases), list(buffers.values())))
    inputs, outputs, state = (
        tuple(port for (role, _), port in ports.items() if role is wanted)
        for wanted in (Role.INPUT, Role.OUTPUT, Role.STATE)
    )
    operators = [
        each._replace(layer=version.prefix + each.layer)
        for version in versions
        for each in read_metadata(version.signature).operators
    ]
    whole = Metadata((), 0, parts=parts, operators=operators)
    metadata = whole.to_dict() if versions[0].signature.metadata else {}
    return versions[0].module, Signature(
        inputs, outputs, state, metadata=metadata, models=tuple(models)
    )


def _buffer(key: _Key, ports: dict[_Key, Port], data: np.ndarray | None) -> Buffer:
    number = [each for each in ports if each[0] is key[0]].index(key)
    return Buffer(key[0], I32, 1, f"{key[0]}.{number}", data)


def _ports_of(
    versions: Sequence[Version], models: int
) -> tuple[dict[_Key, Port], dict[_Key, _Key]]:
    """The ports of the whole, and for both ends of each link the state that holds its tensor."""
    ports: dict[_Key, Port] = {}
    if models:
        ports[Role.INPUT, SELECTOR] = Port(SELECTOR, (), "int32", "int32", bounds=(0, models - 1))
    for key, port in (pair for version in versions for pair in version.ports.values()):
        ends = (*port.bounds, *ports.get(key, port).bounds)
        ports[key] = replace(port, bounds=(min(ends), max(ends))) if ends else port
    homes: dict[_Key, _Key] = {}
    for member in {each.member.name: each.member for each in versions}.values():
        for target, source in _links(member, ports).items():
            home = Role.STATE, source[1]
            homes |= {target: home, source: home}
            ports[home] = ports[source]
    return {key: port for key, port in ports.items() if key not in homes}, homes


def _links(member: Member, ports: dict[_Key, Port]) -> dict[_Key, _Key]:
    prefix, flag = f"{member.name}/", f"the links of {member.name}"
    inputs, outputs = (
        [name for (role, name), port in ports.items() if role is wanted and not port.bounds]
        for wanted in (Role.INPUT, Role.OUTPUT)
    )
    own = [name.removeprefix(prefix) for name in inputs if name.startswith(prefix)]
    links = expand_state(member.links, own, flag)
    check_names(links, own, flag, "input")
    check_names(links.values(), outputs, flag, "output")
    found = {(Role.INPUT, prefix + name): (Role.OUTPUT, source) for name, source in links.items()}
    for target, source in ((ports[one], ports[other]) for one, other in found.items()):
        if source.name.startswith(prefix):
            raise ModelError(f"{flag}: {source.name!r} is its own output; keep that as `state`")
        if target.sizes or source.sizes:
            raise ModelError(
                f"{flag}: a tensor of bounded size, as {source.name!r}, cannot be linked"
            )
        if not _can_take(target, source):
            raise ModelError(f"{flag}: {_spelled(target)} cannot take {_spelled(source)}")
    return found


def _can_take(target: Port, source: Port) -> bool:
    """The target may be the source flattened, and may give a scale to plain integers."""
    wanted, given = ([size for size in port.shape if size != 1] for port in (target, source))
    if source.scale is None and source.storage == source.dtype:
        source = replace(source, scale=target.scale, zero_point=target.zero_point)
    is_alike = target == replace(source, name=target.name, shape=target.shape)
    return is_alike and wanted in (given, [math.prod(given)])


def _spelled(port: Port) -> str:
    stored = f", stored as {port.storage}" * (port.storage != port.dtype)
    steps = f", with scale {port.scale:g} and zero point {port.zero_point}" if port.scale else ""
    return f"{port}{stored}{steps}"


def _part(version: Version, steps: list[Step]) -> Part:
    work = read_metadata(version.signature)
    return Part(
        sorted({step.layer for step in steps}),
        [each._replace(layer=version.prefix + each.layer) for each in work.products],
        work.weight_bytes,
        version.port_bytes,
    )
