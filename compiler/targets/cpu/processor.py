"""Which processor the options ask for, and whether this machine can run that code."""

import difflib
import re
from functools import cache

from llvmlite import binding

from rowcast.options import OptionError, Options
from rowcast.targets.native.processor import Processor

_BASELINES = {"x86_64": "x86-64", "aarch64": "generic", "riscv64": "generic-rv64"}
_SVE_BITS = (128, 256, 512, 1024, 2048)
_SVE_LENGTH = "sve-bits="
# On AArch64, LLVM lists only some of the features that a host lacks.
_ARM_EXTENSIONS = (
    "bf16",
    "cssc",
    "dotprod",
    "fp16fml",
    "fullfp16",
    "i8mm",
    "mops",
    "rdm",
    "sve",
    "sve2",
)
# Virtual machines often hide these, and no kernel has a use for them.
_NEVER_USED = {
    *("clflushopt", "cldemote", "clwb", "clzero", "invpcid", "lwp", "mwaitx", "pconfig", "pku"),
    *("ptwrite", "rdpid", "rdpru", "rtm", "sgx", "shstk", "waitpkg", "wbnoinvd", "xsaves"),
}
_RISCV_FEATURES = "+m,+a,+f,+d,+c,+v"
_RISCV_BITS = (1024, 512, 256)


def vector_registers(processor: Processor) -> tuple[int, int]:
    """Their 32-bit lanes, and their number."""
    if processor.architecture == "aarch64":
        return (processor.sve_bits or 128) // 32, 32
    if processor.architecture == "riscv64":
        # In groups of two, less the group that holds the mask.
        known = processor.having(f"zvl{bits}b" for bits in _RISCV_BITS)
        return next((bits for bits in _RISCV_BITS if f"zvl{bits}b" in known), 128) // 16, 15
    found = processor.having(["avx512f", "avx"])
    if "avx512f" in found:
        return 16, 32
    return (8, 16) if found else (4, 16)


@cache
def host_processor() -> Processor:
    features = binding.get_host_cpu_features().flatten()
    return Processor(binding.get_process_triple(), binding.get_host_cpu_name(), features)


def processor_of(options: Options) -> Processor:
    """With no --triple or --cpu, this machine. A --triple alone is its architecture's baseline."""
    host = host_processor()
    triple = options.triple or host.triple
    architecture = Processor(triple, "", "").architecture
    if architecture not in _BASELINES or not re.fullmatch(
        r"\w+(-\w+)?-(linux(-gnu|-musl|-android\d*)?|none(-elf)?|elf)", triple, re.ASCII
    ):
        raise OptionError(
            f"--target cpu cannot compile for {triple!r}: it writes ELF objects for x86_64, "
            "aarch64 and riscv64; pass a --triple such as aarch64-linux-gnu"
        )
    is_native = options.cpu == "native" or not (options.triple or options.cpu)
    if is_native and architecture != host.architecture:
        raise OptionError(f"--cpu native is {host.architecture}, but --triple is {architecture}")
    cpu = host.cpu if is_native else options.cpu or _BASELINES[architecture]
    features, sve_bits = _read_features(options.features or "")
    if features or (options.cpu and not is_native):
        _check_names(architecture, cpu, features)
    is_riscv = architecture == "riscv64"
    implied = _RISCV_FEATURES if is_riscv and not options.cpu else ""
    features = [host.features if is_native else implied, *features]
    processor = Processor(
        triple, cpu, ",".join(filter(None, features)), sve_bits, abi="lp64d" * is_riscv
    )
    if sve_bits and not (architecture == "aarch64" and processor.having(["sve"])):
        raise OptionError(
            f"{_SVE_LENGTH}{sve_bits} needs an aarch64 --triple, and the feature +sve"
        )
    return processor


def why_not_here(processor: Processor) -> str | None:
    """Why this machine must not execute code for a processor; None if it may."""
    host = host_processor()
    if processor.architecture != host.architecture:
        return f"is for {processor.triple}, but this machine is {host.architecture}"
    if (processor.cpu, processor.features) == (host.cpu, host.features):
        return None
    absent = {name for name, present in binding.get_host_cpu_features().items() if not present}
    if host.architecture == "aarch64":
        absent |= set(_ARM_EXTENSIONS) - set(host.having(_ARM_EXTENSIONS))
    if lacking := processor.having(sorted(absent - _NEVER_USED)):
        return f"needs features that this processor ({host.cpu}) lacks: {', '.join(lacking)}"
    return None


def _read_features(text: str) -> tuple[list[str], int]:
    features, sve_bits = [], 0
    for word in filter(None, map(str.strip, text.split(","))):
        length = word.removeprefix("+").removeprefix(_SVE_LENGTH)
        if _SVE_LENGTH not in word:
            features.append(word if word[0] in "+-" else f"+{word}")
        elif length in map(str, _SVE_BITS):
            sve_bits = int(length)
        else:
            raise OptionError(f"{_SVE_LENGTH} takes one of {_SVE_BITS}, not {length!r}")
    return features, sve_bits


def _check_names(architecture: str, cpu: str, features: list[str]) -> None:
    """LLVM only warns of a name that it does not know, or else aborts."""
    cpus, known = _names_for(architecture)
    asked = [("cpu", cpu, cpus), *(("feature", feature[1:], known) for feature in features)]
    for kind, name, names in asked:
        if name not in names:
            close = difflib.get_close_matches(name, names, n=3)
            hint = f"; did you mean {' or '.join(close)}?" if close else ""
            raise OptionError(f"LLVM knows no {architecture} {kind} {name!r}{hint}")
    if architecture == "x86_64":
        chosen = Processor("x86_64-linux-gnu", cpu, ",".join(features))
        if chosen.llc("define float @f(float %x) { ret float %x }", "asm").returncode:
            raise OptionError(f"--cpu {cpu} with these features cannot run 64-bit code with SSE2")


@cache
def _names_for(architecture: str) -> tuple[list[str], list[str]]:
    listing = Processor(architecture, "help", "").llc("", "asm").stderr.decode()
    cpus, features = (
        re.findall(r"^  (\S+) +- ", part, re.MULTILINE)
        for part in listing.split("Available features", 1)
    )
    return cpus, features
