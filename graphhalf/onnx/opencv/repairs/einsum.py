"""OpenCV up to 5.0 fixes every size in an Einsum."""

from collections.abc import Sequence

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import Entry, Size, is_fixed, product
from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    equation = node.attributes["equation"].as_string().replace(" ", "")
    given, arrow, result = equation.partition("->")
    terms, operands = given.split(","), [value for value in node.inputs if value]
    if not arrow or "." in equation or len(terms) != 2:
        return False
    if all(is_fixed(editor.shape(value)) for value in operands):
        return False
    a, b = terms
    summed, stack = [n for n in a if n not in result], [n for n in result if n in a and n in b]
    rows, columns = [n for n in result if n not in b], [n for n in result if n not in a]
    if sorted(a) != sorted(stack + rows + summed) or sorted(b) != sorted(stack + summed + columns):
        return False
    sizes = _sizes_of_letters(editor, terms, operands)

    def arranged(position: int, first: list[str], second: list[str]) -> ir.Value:
        x = _transposed(editor, operands[position], terms[position], stack + first + second)
        merged = [product(sizes[n] for n in letters) for letters in (first, second)]
        return _reshaped(editor, x, [*(sizes[n] for n in stack), *merged])

    x = editor.add.op("MatMul", arranged(0, rows, summed), arranged(1, summed, columns))
    order = stack + rows + columns
    x = _reshaped(editor, x, [sizes[n] for n in order])
    return editor.replace(node, _transposed(editor, x, order, result))


def _sizes_of_letters(
    editor: Editor, terms: list[str], operands: list[ir.Value]
) -> dict[str, Size]:
    sizes: dict[str, Size] = {}
    for term, value in zip(terms, operands, strict=True):
        if len(set(term)) < len(term):
            raise LookupError("it takes a diagonal")
        for letter, size in zip(term, editor.shape(value), strict=True):
            if sizes.setdefault(letter, size) != size:
                raise LookupError("it may broadcast")
    return sizes


def _transposed(editor: Editor, x: ir.Value, old: Sequence[str], new: Sequence[str]) -> ir.Value:
    order = [old.index(letter) for letter in new]
    return x if order == sorted(order) else editor.add.op("Transpose", x, perm=order)


def _reshaped(editor: Editor, x: ir.Value, shape: list[Entry]) -> ir.Value:
    return x if editor.shape(x) == tuple(shape) else editor.add.reshape(x, shape)


REPAIR = Repair(
    "einsum", "written with Transpose and MatMul", for_each_float_node(["Einsum"], _rewrite)
)
