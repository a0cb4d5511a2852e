"""The graphs that scan a large catalogue in int8."""

import numpy as np
import onnx

from goalrec.inference.index import IndexFiles, scan_width
from goalrec.inference.scoring import ItemTables

ITEMS_AT_ONCE = 2**12

# A query gets seven bits, since processors without VNNI add pairs of products in sixteen. Each row has its own unit,
# so that no row depends on another, and the unit divides the bias's weight, so that this is not rounded.
SCAN = """
<ir_version: 9, opset_import: ["" : 18]>
scan (float[rows, width] query) => (int32[rows, items] rough, float[rows, 1] unit)
<int64[1] across = {1}, int64[4] one_column = {0, 0, 0, 1}, float one = {1}, float largest = {63}, uint8 zero = {64}>
{
    full = Pad(query, one_column, one)
    scaled = Mul(full, steps)
    sizes = Abs(scaled)
    widest = ReduceMax(sizes, across)
    finest = Div(widest, largest)
    units_in_bias = Div(bias_step, finest)
    whole_units = Floor(units_in_bias)
    some_units = Max(whole_units, one)
    dividing = Div(bias_step, some_units)
    unit = Max(finest, dividing)
    in_units = Div(scaled, unit)
    rounded = QuantizeLinear(in_units, one, zero)
    rough = MatMulInteger(rounded, table, zero)
}
"""


def index_files(tables: ItemTables[np.ndarray]) -> IndexFiles:
    vectors, prior, traits = tables[:3]
    prior = prior - (prior.min() + prior.max()) / 2  # No softmax notices, and it halves the step.
    return IndexFiles(
        tables._replace(prior=prior), {"logits": scan_graph(vectors, prior), "traits": scan_graph(traits)}
    )


def scan_graph(vectors: np.ndarray, bias: np.ndarray | None = None) -> bytes:
    """The graph in which `unit · rough` is about the product of a query with each item's vector, plus its bias."""
    parts = vectors, (np.zeros(len(vectors), np.float32) if bias is None else bias)[:, None]
    steps = np.concatenate([np.maximum(part.max(0), -part.min(0)) for part in parts]).clip(1e-9) / 127
    table, first = np.zeros((len(steps), scan_width(len(vectors))), np.int8), 0
    for part in parts:
        columns = slice(first, first := first + part.shape[1])
        for start in range(0, len(part), ITEMS_AT_ONCE):
            items = part[start : start + ITEMS_AT_ONCE]
            table[columns, start : start + len(items)] = np.rint(items / steps[columns]).astype(np.int8).T
    model = onnx.parser.parse_model(SCAN)
    constants = {"table": table, "steps": steps, "bias_step": steps[-1:]}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    return model.SerializeToString()
