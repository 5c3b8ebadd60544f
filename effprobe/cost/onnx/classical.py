"""The operators of scikit-learn's models, which keep their weights in attributes."""

from collections.abc import Callable
from math import prod

from effprobe.cost import formulas
from effprobe.cost.formulas import Work
from effprobe.cost.onnx.products import Node

ML = "ai.onnx.ml::"

_WEIGHTS = (
    *("coefficients", "intercepts", "support_vectors", "rho", "scale", "offset"),
    *("nodes_values", "class_weights", "target_weights"),
)


def stored_numbers(op: str, attributes: dict[str, object]) -> int:
    """The parameters in a node's attributes."""
    lists = (attributes.get(name) for name in _WEIGHTS) if op.startswith(ML) else ()
    return sum(len(each) for each in lists if isinstance(each, list))


def _products_with(*names: str) -> Callable[[Node], Work]:
    """Each row meets each number of these attributes once."""

    def work(node: Node) -> Work:
        rows = prod(node.shape(0)[:-1])
        return formulas.matmul((rows,), sum(len(node.attributes.get(x, ())) for x in names))

    return work


FORMULAS = {
    f"{ML}LinearClassifier": _products_with("coefficients"),
    f"{ML}LinearRegressor": _products_with("coefficients"),
    f"{ML}SVMClassifier": _products_with("support_vectors", "coefficients"),
    f"{ML}SVMRegressor": _products_with("support_vectors", "coefficients"),
}
