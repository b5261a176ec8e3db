"""Random programs, each written twice: in LLVM IR, and in Python to say what it must compute.

They have nested loops with many carried values, branches, calls, transfers, and loads and stores
that overlap, and they keep more values alive than the machine has registers.
"""

import random

import numpy as np

MEMORY_VECTORS = 96
TYPES = {"r": "i32", "v": "$V", "m": "$M"}

# The intrinsic or instruction, the files of its result and inputs, and its meaning.
OPERATIONS = [
    ("vadd.32", "v", "vv", "{0} + {1}"),
    ("vsub.32", "v", "vv", "{0} - {1}"),
    ("vmul.32", "v", "vv", "{0} * {1}"),
    ("vmul.32", "v", "vv", "{0} * {1}"),
    ("vxor", "v", "vv", "{0} ^ {1}"),
    ("vperm.32", "v", "vv", "{0}[{1} % lanes]"),
    ("vsum.32", "v", "v", "splat(int({0}.sum()))"),
    ("vsplat.32", "v", "r", "splat({0})"),
    ("vsel", "v", "mvv", "np.where({0}, {1}, {2})"),
    ("vcmp.lt.u32", "m", "vv", "{0} < {1}"),
    ("mxor", "m", "mm", "{0} ^ {1}"),
    ("vextract.32", "r", "vr", "int({0}[{1} % lanes])"),
    ("add", "r", "rr", "({0} + {1}) % 2**32"),
    ("sub", "r", "rr", "({0} - {1}) % 2**32"),
    ("mul", "r", "rr", "({0} * {1}) % 2**32"),
    ("xor", "r", "rr", "{0} ^ {1}"),
]


class Scope:
    """The values that can be used at some point. A pointer comes with the range that it covers."""

    def __init__(self, outer=None):
        self.values = {file: list(outer.values[file]) if outer else [] for file in TYPES}
        self.pointers = list(outer.pointers) if outer else []


class Program:
    def __init__(self, seed, lanes):
        self.random = random.Random(seed)
        self.lanes, self.vector = lanes, 4 * lanes
        self.size = MEMORY_VECTORS * self.vector
        self.ir, self.python, self.depth, self.count = [], [], 0, 0
        self.reach = self.random.choice([2, 6, 20, 60])
        self.functions = []
        for number in range(self.random.randrange(3)):
            self._function(
                f"f{number}", "".join(self.random.choices("rrrv", k=3)) + "r" * 16 * number
            )
        self._function("main", "")

    def text(self):
        memory = (
            f'@memory = global [{self.size} x i8] zeroinitializer, section ".sram.bss", align 512'
        )
        return "\n".join([memory, *self.ir])

    def expected(self, initial):
        memory = initial.copy()
        names = {"np": np, "lanes": self.lanes, "memory": memory}
        names["splat"] = lambda word: np.full(self.lanes, word % 2**32, np.uint32)
        exec("\n".join([*self.python, "main()"]), names)
        return memory

    def _name(self):
        self.count += 1
        return f"x{self.count}"

    def _write(self, ir=None, python=None):
        self.ir += [ir] if ir else []
        self.python += ["    " * self.depth + python] if python else []

    def _start_block(self, label):
        self.block = label
        self._write(f"{label}:")

    def _define(self, scope, file, ir, python):
        name = self._name()
        self._write(f"%{name} = {ir}", f"{name} = {python}")
        if file:
            scope.values[file].append(name)
        return name

    def _pick(self, scope, file):
        values = scope.values[file]
        if values and self.random.random() < 0.9:
            return self.random.choice(values[-self.reach :])
        number = self.random.randrange(40)
        if file == "r":
            return self._define(scope, "", f"add i32 {number}, 0", str(number))
        if file == "v":
            return self._define(
                scope, "", f"call $V @llvm.dsp.vsplat.32(i32 {number})", f"splat({number})"
            )
        mask = f"call $M @llvm.dsp.mfirst(i32 {4 * number})"
        return self._define(scope, "", mask, f"np.arange(lanes) < {number}")

    def _function(self, name, files):
        scope, parameters = Scope(), [self._name() for _ in files]
        for file, parameter in zip(files, parameters, strict=True):
            scope.values[file].append(parameter)
        listed = ", ".join(f"{TYPES[f]} %{p}" for f, p in zip(files, parameters, strict=True))
        self._write(f"define $V @{name}({listed}) {{", f"def {name}({', '.join(parameters)}):")
        self.depth += 1
        self._start_block(self._name())
        scope.pointers.append((self._define(scope, "", "bitcast ptr @memory to ptr", "0"), 0, 0))
        self._statements(scope, 3 if name == "main" else 1)
        self._consume(scope)
        result = self._pick(scope, "v")
        self._write(f"ret $V %{result}\n}}", f"return {result}")
        self.depth -= 1
        self.functions.append((name, files))

    def _statements(self, scope, nesting):
        count = self.random.choice([3, 8, 20, 50])
        for _ in range(count):
            chance = self.random.random()
            if nesting and chance < 1.2 / count:
                self._loop(scope, nesting - 1)
            elif nesting and chance < 1.5 / count:
                self._branch(scope, nesting - 1)
            elif nesting and chance < 1.8 / count and self.functions:
                self._call(scope)
            elif nesting and chance < 2.0 / count:
                self._transfer(scope)
            elif self.random.random() < 0.35:
                self._access(scope)
            else:
                self._operation(scope, self.random.choice(OPERATIONS))

    def _operation(self, scope, operation, inputs=None):
        name, file, files, meaning = operation
        inputs = inputs or [self._pick(scope, each) for each in files]
        if files == "rr":
            ir = f"{name} i32 %{inputs[0]}, %{inputs[1]}"
        else:
            listed = ", ".join(f"{TYPES[f]} %{x}" for f, x in zip(files, inputs, strict=True))
            ir = f"call {TYPES[file]} @llvm.dsp.{name}({listed})"
        return self._define(scope, file, ir, meaning.format(*inputs))

    def _address(self, scope, alignment):
        """An address in IR, and the word that it points to in Python."""
        base, low, high = self.random.choice(scope.pointers[-3:])
        first, last = -low, self.size - self.vector - high
        if self.random.random() < 0.7:
            first, last = max(first, -2 * self.vector), min(last, 3 * self.vector)
        offset = self.random.randrange(first, last + 1, alignment)
        name = self._define(
            scope, "", f"getelementptr i8, ptr %{base}, i32 {offset}", f"{base} + {offset}"
        )
        return f"ptr %{name}", f"{name} // 4"

    def _access(self, scope):
        kind = self.random.choice(
            ["vload", "vload", "vloadu", "vloadr", "vstore", "vstoreu", "vstorem", "load", "store"]
        )
        address, word = self._address(
            scope, self.vector if kind in ("vload", "vstore", "vstorem") else 4
        )
        whole, call = f"memory[{word} : {word} + lanes]", f"@llvm.dsp.{kind}.32"
        if kind == "load":
            self._define(scope, "r", f"load i32, {address}", f"int(memory[{word}])")
        elif kind == "store":
            value = self._pick(scope, "r")
            self._write(f"store i32 %{value}, {address}", f"memory[{word}] = {value}")
        elif kind.startswith("vload"):
            meaning = f"splat(int(memory[{word}]))" if kind == "vloadr" else f"{whole}.copy()"
            self._define(scope, "v", f"call $V {call}({address})", meaning)
        elif kind == "vstorem":
            value, mask = self._pick(scope, "v"), self._pick(scope, "m")
            meaning = f"{whole} = np.where({mask}, {value}, {whole})"
            self._write(f"call void {call}($V %{value}, {address}, $M %{mask})", meaning)
        else:
            value = self._pick(scope, "v")
            self._write(f"call void {call}($V %{value}, {address})", f"{whole} = {value}")

    def _transfer(self, scope):
        to, source = (self.vector * each for each in self.random.sample(range(6), 2))
        places = ", ".join(f"ptr getelementptr (i8, ptr @memory, i32 {at})" for at in (to, source))
        copy = (
            f"memory[{to // 4} : {to // 4} + lanes] = memory[{source // 4} : {source // 4} + lanes]"
        )
        ticket = self._define(
            scope, "", f"call i32 @llvm.dsp.dma.1d({places}, i32 {self.vector})", "0"
        )
        self._operation(scope, self.random.choice(OPERATIONS))
        self._write(f"call void @llvm.dsp.dma.wait(i32 %{ticket})", copy)

    def _call(self, scope):
        name, files = self.random.choice(self.functions)
        inputs = [self._pick(scope, file) for file in files]
        listed = ", ".join(f"{TYPES[f]} %{x}" for f, x in zip(files, inputs, strict=True))
        self._define(scope, "v", f"call $V @{name}({listed})", f"{name}({', '.join(inputs)})")

    def _consume(self, scope):
        """Adds recent values into memory, so that they stay alive until here, and count."""
        total, add = self._pick(scope, "v"), OPERATIONS[0]
        recent = {file: scope.values[file][-self.reach :] for file in TYPES}
        for value in recent["r"]:
            recent["v"].append(self._operation(scope, OPERATIONS[7], [value]))
        for mask in recent["m"]:
            recent["v"].append(
                self._operation(scope, OPERATIONS[8], [mask, total, self._pick(scope, "v")])
            )
        for value in recent["v"]:
            total = self._operation(scope, add, [total, value])
        address, word = self._address(scope, self.vector)
        store = f"call void @llvm.dsp.vstore.32($V %{total}, {address})"
        self._write(store, f"memory[{word} : {word} + lanes] = {total}")

    def _carried_files(self):
        return self.random.choices("vvvrrm", k=self.random.choice([0, 1, 3, 6, 12, 30, 90]))

    def _branch(self, scope, nesting):
        files, (left, right) = self._carried_files(), (self._pick(scope, "r") for _ in range(2))
        test = self._define(scope, "", f"icmp ult i32 %{left}, %{right}", f"{left} < {right}")
        labels, join, names = (
            [self._name(), self._name()],
            self._name(),
            [self._name() for _ in files],
        )
        self._write(f"br i1 %{test}, label %{labels[0]}, label %{labels[1]}")
        arms = []
        for label, heading in zip(labels, (f"if {test}:", "else:"), strict=True):
            self._write(python=heading)
            self.depth += 1
            self._start_block(label)
            inner = Scope(scope)
            if self.random.random() < 0.7:
                self._statements(inner, nesting)
            arms.append(([self._pick(inner, file) for file in files], self.block))
            self._write(f"br label %{join}", f"[{', '.join(names)}] = [{', '.join(arms[-1][0])}]")
            self.depth -= 1
        self._start_block(join)
        for place, (file, name) in enumerate(zip(files, names, strict=True)):
            sources = ", ".join(f"[%{values[place]}, %{block}]" for values, block in arms)
            self._write(f"%{name} = phi {TYPES[file]} {sources}")
            scope.values[file].append(name)

    def _loop(self, scope, nesting):
        """Half the loops test at the top, and some take their trip count from the data."""
        choose, innermost = self.random.choice, self.random.random() < 0.5 or not nesting
        trips = choose([1, 2, 5, 9, 17, 30, 41] if innermost else [1, 2, 3, 5])
        limit = self._define(scope, "", f"add i32 {trips}, 0", str(trips))
        if self.random.random() < 0.15:
            noise = self._pick(scope, "r")
            less = self._define(scope, "", f"urem i32 %{noise}, {trips}", f"{noise} % {trips}")
            limit = self._define(scope, "", f"add i32 %{less}, 1", f"{less} + 1")
        inner, files = Scope(scope), self._carried_files()
        steps = {self._name(): (self._define(scope, "", "add i32 0, 0", "0"), 1)}
        counter = next(iter(steps))
        for _ in range(choose([1, 2, 3])):
            self._add_pointer(scope, inner, steps, trips)
        starts = {self._name(): self._pick(scope, file) for file in files}
        for file, name in zip(files, starts, strict=True):
            inner.values[file].append(name)
        inner.values["r"] += [counter] * choose([0, 0, 1])
        types = {name: TYPES[file] for file, name in zip(files, starts, strict=True)}
        types |= dict.fromkeys(steps, "ptr") | {counter: "i32"}
        starts |= {name: start for name, (start, _) in steps.items()}
        before, header, body, after = self.block, self._name(), self._name(), self._name()
        at_top, carried = choose([False, True]), ", ".join(starts)
        self._write(f"br label %{header}", f"[{carried}] = [{', '.join(starts.values())}]")
        self._write(python=f"while {counter} < {limit}:" if at_top else "while True:")
        self.depth += 1
        self._start_block(header)
        phis = len(self.ir)
        if at_top:
            self._write(f"%{body}.go = icmp slt i32 %{counter}, %{limit}")
            self._write(f"br i1 %{body}.go, label %{body}, label %{after}")
            self._start_block(body)
        self._statements(inner, 0 if innermost else nesting)
        nexts = self._next_values(inner, files, list(starts))
        for name, (_, step) in steps.items():
            ir = (
                f"add i32 %{name}, 1"
                if name == counter
                else f"getelementptr i8, ptr %{name}, i32 {step}"
            )
            nexts.append(self._define(inner, "", ir, f"{name} + {step}"))
        if at_top:
            self._write(f"br label %{header}")
        else:
            stepped = nexts[len(files)]
            self._write(f"%{body}.go = icmp {choose(['ne', 'ult'])} i32 %{stepped}, %{limit}")
            leave = f"if {stepped} == {limit}: break"
            self._write(f"br i1 %{body}.go, label %{header}, label %{after}", leave)
        self._write(python=f"[{carried}] = [{', '.join(nexts)}]")
        self.ir[phis:phis] = [
            f"%{name} = phi {types[name]} [%{start}, %{before}], [%{following}, %{self.block}]"
            for (name, start), following in zip(starts.items(), nexts, strict=True)
        ]
        self.depth -= 1
        self._start_block(after)
        for file, name, following in zip(files, starts, nexts, strict=False):
            scope.values[file].append(name if at_top or self.random.random() < 0.2 else following)
        scope.pointers += inner.pointers[
            len(scope.pointers) : len(scope.pointers) + choose([0, 1])
        ][: len(steps) - 1]

    def _add_pointer(self, scope, inner, steps, trips):
        base, low, high = self.random.choice(scope.pointers)
        shift, step = (self.vector * self.random.choice(n) for n in ([0, 1, 45], [1, 1, 2, -1]))
        low, high = low + shift + min(step * trips, 0), high + shift + max(step * trips, 0)
        if low >= 0 and high <= self.size - self.vector:
            start = self._define(
                scope, "", f"getelementptr i8, ptr %{base}, i32 {shift}", f"{base} + {shift}"
            )
            name = self._name()
            steps[name] = start, step
            inner.pointers.append((name, low, high))

    def _next_values(self, scope, files, names):
        """Mostly each carried value is updated from itself; some are shifted along or swapped."""
        updates = {"v": OPERATIONS[:4], "m": [OPERATIONS[10]], "r": OPERATIONS[12:]}
        tidy = self.random.random() < 0.6
        nexts = []
        for file, name in zip(files, names, strict=False):
            if tidy or self.random.random() < 0.6:
                inputs = [name, self._pick(scope, file)]
                nexts.append(self._operation(scope, self.random.choice(updates[file]), inputs))
            else:
                nexts.append(self._pick(scope, file))
        return nexts
