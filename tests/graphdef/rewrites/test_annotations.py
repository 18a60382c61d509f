import tensorflow as tf

from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow
from graphhalf.graphdef.rewrites.annotations import drop_annotations
from tests.graphs import build, conv, noise, placeholder
from tests.rewriting import rewritten


def test_notes_devices_and_usual_settings_go():
    def model():
        with tf.device("/cpu:0"):
            return conv(placeholder(1, 4, 4, 2), "a", 3)

    nodes = rewritten(model, drop_annotations, noise(1, 4, 4, 2)).main.nodes
    assert not any(node.device for node in nodes.values()) and [*nodes["a/read"].attr] == ["T"]
    assert sorted(nodes["a/conv"].attr) == ["T", "data_format", "padding", "strides"]


def test_a_dilation_stays():
    graph = from_tensorflow("", build(lambda: conv(placeholder(1, 8, 8, 2), "a", 3, dilations=2)))
    drop_annotations(graph)
    assert graph.main.nodes["a/conv"].attr["dilations"].list.i == [1, 2, 2, 1]
