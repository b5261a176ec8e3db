"""Reverse-mode differentiation of the `dsp` dialect.

Two attributes of `func.func` say what is wanted, each beside `autodiff.arguments`, a list of
argument numbers:

- `autodiff.gradient_of = "f"` marks a declaration. Calling it gives the results of `@f`, and then
  the gradient of their first, a scalar, at each listed argument.
- `autodiff.rule = "g"` says that `@g` gives this function's gradients at the listed arguments. It
  takes the arguments, and then the gradient at each result. Other arguments are derived.

The pass replaces every call in `@main` by plain ops, and removes the other functions.
"""

from mlir import ir

from rowcast.dialects import build as b
from rowcast.dialects import read
from rowcast.passes.autodiff.functions import check_functions, value_and_gradient, with_rule
from rowcast.passes.autodiff.reverse import inline_call
from rowcast.passes.cleanup import dce
from rowcast.passes.manager import Pass

__all__ = ["DIFFERENTIATE", "differentiate", "value_and_gradient", "with_rule"]


def differentiate(module: ir.Module) -> None:
    functions = {
        read.attribute(op, "sym_name"): op
        for op in read.ops_in(module.body)
        if op.name == "func.func"
    }
    check_functions(functions)
    main = functions.pop("main", None)
    if main is None:
        return
    for call in [op for op in read.walk(main) if op.name == "func.call"]:
        with b.before(call):
            for old, new in zip(call.results, inline_call(call, functions), strict=True):
                old.replace_all_uses_with(b.value_of(new))
        call.erase()
    for function in functions.values():
        function.erase()
    dce(module)


DIFFERENTIATE = Pass(
    "differentiate",
    "Builds the gradients that @main calls for, in reverse mode, and inlines every function.",
    lambda module, _settings: differentiate(module),
)
