"""What the loaders of each kind of TensorFlow model share."""

import re

from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.reference import Unfrozen

Frozen = tuple[Graph, Unfrozen]


def valid_name(key: str) -> str:
    """Turns a signature's key or a Keras name into a valid node name."""
    return re.sub(
        r"^[^A-Za-z0-9.]+|:0$", "", re.sub(r"[^\w./:-]|:(?!0$)", "_", key, flags=re.ASCII)
    )
