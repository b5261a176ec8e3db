"""The other process of `Processor.llc`. It reads IR, and writes an object or assembly."""

import sys

from llvmlite import binding

from rowcast.targets.native.processor import Processor

if __name__ == "__main__":
    form, triple, cpu, features, relocation, abi, *options = sys.argv[1:]
    for option in options:
        binding.set_option("rowcast", option)
    processor = Processor(triple, cpu, features, relocation=relocation, abi=abi)
    sys.stdout.buffer.write(processor.generate(sys.stdin.buffer.read().decode(), form))
