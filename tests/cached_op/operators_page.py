"""Writes docs/operators.md from the operator table: python tests/cached_op/operators_page.py"""

from pathlib import Path

from tensorbaton._mxnet.attributes import REQUIRED
from tensorbaton._mxnet.operators import TABLE

PAGE = Path(__file__).parents[2] / "docs" / "operators.md"

INTRODUCTION = """\
# Operators

The operators that a [cached op](cached-ops.md) runs, with MXNet 1.9.1's meaning at inference. Any other
operator, attribute or value is refused when the op is built. `python tests/cached_op/operators_page.py`
writes this page from the operator table.

A **bold** attribute is required. The others show their default, if they have a fixed one; an empty
`stride` or `dilate` means 1 along each axis, and an empty `pad` or `adj` 0. Attributes that only steer
training or cuDNN, such as `momentum` and `workspace`, are checked and have no effect. Any node may also
carry `__name__` keys and keys that end in `ctx_group`, `lr_mult`, `wd_mult`, `force_mirroring` or
`mirror_stage`.

| operator | also called | inputs | attributes |
|---|---|---|---|
"""


def attribute_text(key, attribute):
    if attribute.default is REQUIRED:
        text = f"**`{key}`**"
    else:
        text = f"`{key}`" if attribute.default in (None, (), "") else f"`{key}={attribute.default}`"
    return f"{text} ({' / '.join(attribute.choices)})" if attribute.choices else text


def inputs_text(operator):
    if operator.count is None:
        return ", ".join(operator.inputs)
    *always, last = operator.inputs
    return f"{', '.join(always)} [, {last}]" if always else f"{last}, ..."


def page():
    rows = []
    for operator in TABLE:
        name, *aliases = (f"`{name}`" for name in operator.names.split())
        attributes = ", ".join(attribute_text(*item) for item in operator.attributes.items())
        name += "" if operator.on_gpu else " (CPU only)"
        rows.append(f"| {name} | {', '.join(aliases)} | {inputs_text(operator)} | {attributes} |\n")
    return INTRODUCTION + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page())
