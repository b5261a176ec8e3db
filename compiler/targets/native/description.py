"""What a native object says of itself, beside its signature."""

import json
from dataclasses import dataclass

from rowcast.intrinsics.objects import HostObject
from rowcast.support.errors import FormatError
from rowcast.targets.native.processor import Processor


@dataclass(frozen=True)
class Description:
    processor: Processor
    name: str
    """What the names of its functions begin with."""
    threads: int
    workspace_bytes: int
    state_bytes: int
    state_offsets: tuple[int, ...]
    alignment: int = 64
    stack_bytes: int | None = None


def description_of(program: HostObject) -> Description:
    try:
        fields = json.loads(program.sections["description"])
        fields["processor"] = Processor(**fields["processor"])
        fields["state_offsets"] = tuple(fields["state_offsets"])
        return Description(**fields)
    except (KeyError, TypeError, ValueError) as error:
        raise FormatError(f"the object is damaged ({error!r}); compile it again") from None
