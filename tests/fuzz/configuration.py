"""The compiler options that a random graph is tried with, and the random machines among them."""

from dataclasses import dataclass, field, replace

import numpy as np

TARGETS = {
    "dsp2048": 0.36,
    "random": 0.36,
    "dsp1024": 0.06,
    "ideal": 0.07,
    "cpu": 0.1,
    "opencl": 0.05,
    "cortex-m55": 0.04,
    "cortex-m4": 0.02,
    "hexagon": 0.04,
}
LEVELS = {0: 0.12, 1: 0.18, 2: 0.7}
PRECISIONS = {"fp32": 0.64, "fp16": 0.14, "int8": 0.12, "int16": 0.04, "w8": 0.03, "w4": 0.03}
BOUNDED = 0.2
# Keywords of `rowcast.compile` that leave their defaults, and how often.
DSP_SWITCHES = {
    ("fusion", False): 0.06,
    ("prefetch", False): 0.06,
    ("cross_scheduling", False): 0.1,
}
HOST_SWITCHES = {
    "cpu": {("fusion", False): 0.06, ("threads", 3): 0.3},
    "opencl": {},
    **{chip: {("fusion", False): 0.06} for chip in ("cortex-m55", "cortex-m4", "hexagon")},
}


@dataclass(frozen=True)
class Configuration:
    target: str = "dsp2048"
    opt_level: int = 2
    precision: str = "fp32"
    machine: str = ""
    """The text of a machine file, where the target is "random"."""
    switches: dict = field(default_factory=dict)
    bounds: int | None = None
    """The seed from which a size of the inputs is bounded."""

    def keywords(self, folder, inputs):
        """For `rowcast.compile`."""
        target = self.target
        if self.machine:
            target = folder / "random.toml"
            target.write_text(self.machine)
        calibration = [inputs] if self.precision.startswith("int") else None
        return {
            "target": str(target),
            "opt_level": self.opt_level,
            "precision": self.precision,
            "calibration": calibration,
            "min_snr": -1000,
            "note": lambda _note: None,
            **self.switches,
        }

    def plainer(self):
        """Each way to put one option back to its default."""
        changes = [{"switches": {}}, {"bounds": None}, {"precision": "fp32"}, {"opt_level": 2}]
        changes += [{"target": "dsp2048", "machine": ""}]
        return [other for change in changes if (other := replace(self, **change)) != self]

    def __str__(self):
        switches = (f"{name}={value}" for name, value in self.switches.items())
        bounded = ["bounded"] * (self.bounds is not None)
        return " ".join([self.target, f"-O{self.opt_level}", self.precision, *switches, *bounded])


def draw_configuration(
    seed, targets=TARGETS, levels=LEVELS, precisions=PRECISIONS, bounded=BOUNDED
):
    """Chooses among the given values, with the usual odds."""
    rng = np.random.default_rng([seed, 1])

    def draw(odds, allowed):
        weights = np.array([odds[value] for value in allowed])
        return list(allowed)[rng.choice(len(weights), p=weights / weights.sum())]

    target, level, precision = (
        draw(TARGETS, targets),
        draw(LEVELS, levels),
        draw(PRECISIONS, precisions),
    )
    machine = random_machine(rng) if target == "random" else ""
    odds = HOST_SWITCHES.get(target, DSP_SWITCHES)
    switches = dict(switch for switch, chance in odds.items() if rng.random() < chance)
    bounds = seed if rng.random() < bounded else None
    return Configuration(target, level, precision, machine, switches, bounds)


def random_machine(rng):
    """A machine with so little SRAM that even small tensors are tiled and spilled."""
    bits = rng.choice([512, 1024, 2048, 2048, 4096])
    return f"""version = 1
name = "random"
vector_bits = {bits}
sram_bytes = {1024 * rng.choice([16, 24, 32, 48, 64])}
branch_penalty = {rng.integers(1, 6)}

[slots]
scalar = {rng.integers(1, 4)}
memory = {rng.integers(1, 3)}
multiply = {rng.integers(1, 3)}
alu = {rng.integers(1, 3)}

[latencies]
float = {rng.integers(2, 8)}
load = {rng.integers(1, 8)}
permute = {rng.integers(1, 5)}

[dma]
latency = {rng.choice([1, 30, 100, 400])}
bytes_per_cycle = {rng.choice([4, 32, 128])}
queue = {rng.choice([1, 2, 4, 16])}
"""
