"""No job lets a model write a file, copy one into the result or call Python."""

import json

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from graphhalf import InputError, ShrinkOptions, VerifyOptions, inspect, shrink, verify
from graphhalf.runtimes.op_effects import op_reaches_outside
from tests.graphs import build, control_flow_v1, error, load, noise, placeholder, run_tensorflow, v1
from tests.graphs import save as save_graph

X, KERNEL, OTHER = noise(2, 40), noise(40, 48, seed=1), noise(40, 48, seed=2)
CHECKED = ShrinkOptions(verify=True)


@pytest.fixture
def target(tmp_path):
    """A path in a folder that must still be empty when the test ends."""
    (folder := tmp_path / "untouched").mkdir()
    yield str(folder / "file")
    assert not list(folder.iterdir())


def write_file(path, x):
    return tf.io.write_file(path, tf.io.serialize_tensor(x))


def write_summary(path, x):
    writer = tf.raw_ops.SummaryWriter(shared_name="writer")
    opened = tf.raw_ops.CreateSummaryFileWriter(
        writer=writer, logdir=path, max_queue=0, flush_millis=0, filename_suffix=""
    )
    with tf.control_dependencies([opened]):
        return tf.raw_ops.WriteScalarSummary(writer=writer, step=0, tag="x", value=x[0, 0])


def cache_dataset(path, x):
    return tf.data.Dataset.from_tensors(x).cache(path).reduce(0.0, lambda a, b: a + b[0, 0])


def in_a_loop(path, x):
    def step(i):
        with tf.control_dependencies([write_file(path, x)]):
            return [i + 1]

    return tf.while_loop(lambda i: i < 2, step, [0])[0]


WRITERS = {
    "file": write_file,
    "summary": write_summary,
    "cache": cache_dataset,
    "loop": in_a_loop,
    "saver": lambda path, x: tf.raw_ops.SaveV2(
        prefix=path, tensor_names=["x"], shape_and_slices=[""], tensors=[x]
    ),
    "print": lambda path, x: tf.print(x, output_stream=f"file://{path}"),
    "debug": lambda path, x: tf.raw_ops.DebugNanCount(
        input=tf.constant(X), tensor_name="x:0", debug_urls=[f"file://{path}"]
    ),
    "python": lambda path, x: tf.numpy_function(lambda x: np.save(path, x), [x], []),
    "copy": lambda path, x: tf.io.write_file(path, tf.strings.upper(tf.io.read_file(__file__))),
}


def after(effect, x):
    with tf.control_dependencies([effect]):
        return tf.identity(x) @ KERNEL


def export(folder, call, **tracked):
    function = tf.function(
        lambda x: {"y": call(x)}, input_signature=[tf.TensorSpec([2, 40], name="x")]
    )
    tf.saved_model.save(tf.train.Checkpoint(**tracked), folder, function)
    return folder


def export_with_init_op(folder, init_op, asset=None):
    with tf.Graph().as_default(), v1.Session() as session:
        x, kernel = placeholder(2, 40), v1.Variable(KERNEL)
        session.run(kernel.initializer)
        paths = [tf.constant(str(asset))] if asset else []
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": x @ kernel})
        builder = v1.saved_model.Builder(str(folder))
        main_op = tf.group(init_op(kernel, *paths))
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"serving_default": signature}, paths or None, main_op=main_op
        )
        builder.save()
    return folder


def read_kernel(path):
    return tf.ensure_shape(tf.io.parse_tensor(tf.io.read_file(path), tf.float32), KERNEL.shape)


@pytest.fixture
def stored(tmp_path):
    (path := tmp_path / "kernel.bin").write_bytes(tf.io.serialize_tensor(OTHER).numpy())
    return str(path)


def assert_shrinks_to(kernel, model, tmp_path):
    result = shrink(model, tmp_path / "small.pb", CHECKED)
    assert result.verification.runtimes[0].status == "passed"
    assert error(X @ kernel, run_tensorflow(tmp_path / "small.pb", X)) < 1e-3


@pytest.mark.parametrize("writer", WRITERS)
def test_a_frozen_graph_is_checked_without_its_writer_and_keeps_it(tmp_path, target, writer):
    graph_def = build(lambda: after(WRITERS[writer](target, x := placeholder(2, 40)), x))
    options = ShrinkOptions(verify=True, outputs="y", runtimes="tensorflow")
    result = shrink(save_graph(graph_def, tmp_path / "a.pb"), tmp_path / "small.pb", options)
    assert 0 < result.verification.runtimes[0].outputs[0].relative_error < 1e-3
    assert {node.op for node in load(result.output).node} >= {node.op for node in graph_def.node}


@pytest.mark.parametrize(
    ("output", "options"),
    [("small.onnx", {"verify": True}), ("small.pb", {"max_error": 0.02, "samples": noise(32, 40)})],
)
@pytest.mark.parametrize("writer", ["file", "debug"])
def test_converting_and_searching_skip_a_writer(tmp_path, target, writer, output, options):
    graph_def = build(lambda: after(WRITERS[writer](target, x := placeholder(2, 40)), x))
    model = save_graph(graph_def, tmp_path / "a.pb")
    assert shrink(model, tmp_path / output, ShrinkOptions(**options)).verification.passed


@pytest.mark.parametrize("writer", WRITERS)
def test_a_writer_in_a_signature_is_skipped(tmp_path, target, writer):
    model = export(tmp_path / "saved", lambda x: after(WRITERS[writer](target, x), x))
    assert_shrinks_to(KERNEL, model, tmp_path)


@pytest.mark.parametrize("writer", ["file", "saver", "loop"])
def test_an_init_op_still_assigns_after_its_writer_is_skipped(tmp_path, target, writer):
    def init_op(kernel):
        return WRITERS[writer](target, kernel.assign(OTHER))

    assert_shrinks_to(OTHER, export_with_init_op(tmp_path / "saved", init_op), tmp_path)


@pytest.mark.parametrize("writer", ["file", "summary", "saver", "print"])
def test_a_writer_that_nothing_waits_for_is_no_output(tmp_path, target, writer):
    def layers():
        WRITERS[writer](target, x := placeholder(2, 40))
        return x @ KERNEL

    model = save_graph(build(layers), tmp_path / "a.pb")
    (check,) = verify(model, model, VerifyOptions(runtimes="tensorflow")).runtimes
    assert [output.name for output in check.outputs] == ["y"] and check.status == "passed"


def test_a_writer_in_the_restore_op_of_a_checkpoint_is_skipped(tmp_path, target):
    with tf.Graph().as_default(), v1.Session() as session:
        tf.identity(placeholder(2, 40) @ v1.Variable(KERNEL), "y")
        session.run(v1.global_variables_initializer())
        prefix = (saver := v1.train.Saver()).save(session, str(tmp_path / "run" / "model"))
        restore = session.graph.get_operation_by_name(saver.saver_def.restore_op_name)
        saver.saver_def.restore_op_name = tf.group(restore, write_file(target, X)).name
        saver.export_meta_graph(f"{prefix}.meta")
    shrink(prefix, tmp_path / "small.pb", ShrinkOptions(verify=True, outputs="y"))
    assert error(X @ KERNEL, run_tensorflow(tmp_path / "small.pb", X)) < 1e-3


def test_a_skipped_writer_leaves_its_branch_dead(tmp_path, target):
    def branches():
        x = placeholder(2, 40)

        def never():
            with tf.control_dependencies([tf.raw_ops.PrintV2(input=text)]):
                return tf.constant(X)

        text = tf.strings.as_string(x[0, 0])
        return v1.cond(x[0, 0] > 1e9, never, lambda: tf.tanh(tf.tanh(x))) @ KERNEL

    with control_flow_v1():
        model = save_graph(build(branches), tmp_path / "a.pb")
    plain = build(lambda: tf.tanh(tf.tanh(placeholder(2, 40))) @ KERNEL)
    options = VerifyOptions(runtimes="tensorflow", outputs="y")
    assert verify(save_graph(plain, tmp_path / "plain.pb"), model, options).passed


def test_a_debug_copy_passes_its_value_on(tmp_path, target):
    def call(x):
        urls = [f"file://{target}"]
        return tf.raw_ops.DebugIdentity(input=x, tensor_name="x:0", debug_urls=urls) @ KERNEL

    assert_shrinks_to(KERNEL, export(tmp_path / "saved", call), tmp_path)


def test_a_needed_file_is_refused_and_the_remedy_works(cli, tmp_path, stored):
    def layers():
        return tf.identity(read_kernel(stored), "read") @ tf.constant(KERNEL.T)

    model = save_graph(build(layers), tmp_path / "a.pb")
    for words in (["small.pb", "--verify"], ["small.onnx"]):
        words = ["--input", model, "--outputs", "y", "--output", tmp_path / words[0], *words[1:]]
        refused = cli(*words)
        assert refused.code == 2 and "ReadFile" in refused.err and "--inputs" in refused.err
        assert cli(*words, "--inputs", "read", "--input-shape", "40,48").code == 0


def test_the_outputs_of_an_iterator_can_be_fed(tmp_path):
    def layers():
        rows = tf.data.TFRecordDataset(str(tmp_path / "absent")).map(lambda _: (X, 1))
        return v1.data.make_one_shot_iterator(rows).get_next()[0] @ KERNEL

    model = save_graph(build(layers), tmp_path / "a.pb")
    options = VerifyOptions(
        inputs="IteratorGetNext", input_shapes={"IteratorGetNext": (2, 40)}, runtimes="tensorflow"
    )
    assert verify(model, model, options).passed


def test_no_other_file_ends_up_in_a_frozen_model(tmp_path, stored):
    other = tf.train.Checkpoint(w=tf.Variable(OTHER)).write(str(tmp_path / "other"))

    def restore(kernel):
        key = ["w/.ATTRIBUTES/VARIABLE_VALUE"]
        settings = {"tensor_names": key, "shape_and_slices": [""], "dtypes": [tf.float32]}
        return kernel.assign(tf.raw_ops.RestoreV2(prefix=other, **settings)[0])

    for model in (
        export(tmp_path / "a", lambda x: x @ read_kernel(stored)),
        export_with_init_op(tmp_path / "b", lambda kernel: kernel.assign(read_kernel(stored))),
        export_with_init_op(tmp_path / "c", restore),
    ):
        with pytest.raises(InputError, match=r"needs the node \S+ \((ReadFile|RestoreV2)\)"):
            inspect(model)


def test_an_init_op_may_read_the_models_own_asset(tmp_path, stored):
    def init_op(kernel, path):
        return kernel.assign(read_kernel(path))

    model = export_with_init_op(tmp_path / "saved", init_op, stored)
    assert_shrinks_to(OTHER, model, tmp_path)
    file = model / "saved_model.pb"
    file.write_bytes(file.read_bytes().replace(b"kernel.bin", b"../../k.bi"))
    with pytest.raises(InputError, match="outside its folder"):
        inspect(model)


def test_a_resource_of_tensorflow_2_may_read_its_own_asset(tmp_path, stored):
    asset, kernel = tf.saved_model.Asset(stored), tf.Variable(KERNEL)

    class Loader(tf.saved_model.experimental.TrackableResource):
        def _create_resource(self):
            return tf.raw_ops.MutexV2()

        def _initialize(self):
            return kernel.assign(read_kernel(asset.asset_path))

    tracked = {"asset": asset, "kernel": kernel, "loader": Loader()}
    model = export(tmp_path / "saved", lambda x: x @ kernel, **tracked)
    assert_shrinks_to(OTHER, model, tmp_path)


def test_a_table_that_the_outputs_do_not_use_is_not_filled(tmp_path):
    (words := tmp_path / "words.txt").write_text("a\nb\n")
    lines = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
    kernel, table = tf.Variable(KERNEL), tf.lookup.StaticHashTable(lines, -1)
    model = export(tmp_path / "saved", lambda x: x @ kernel, kernel=kernel, table=table)
    assert_shrinks_to(KERNEL, model, tmp_path)


def test_a_keras_model_in_memory_is_checked_without_its_writer(tmp_path, target):
    class Logging(keras.layers.Layer):
        def call(self, x):
            write_file(target, x)
            return x @ KERNEL

        def compute_output_shape(self, shape):
            return (shape[0], 48)

    x = keras.Input((40,), name="x")
    result = shrink(keras.Model(x, Logging(name="y")(x)), tmp_path / "small.pb", CHECKED)
    assert result.verification.passed
    assert error(X @ KERNEL, run_tensorflow(tmp_path / "small.pb", X)) < 1e-3


def test_a_keras_file_that_wraps_a_saved_model_is_refused(tmp_path):
    inner = export(tmp_path / "saved", lambda x: x @ KERNEL)
    layer, x = (
        keras.layers.TFSMLayer(str(inner), "serving_default"),
        keras.Input((40,), batch_size=2),
    )
    keras.Model(x, layer(x)).save(tmp_path / "a.keras")
    with pytest.raises(InputError, match="loads the SavedModel"):
        inspect(tmp_path / "a.keras")


@pytest.fixture
def keras_2_file(tmp_path):
    x = tf_keras.Input((40,), name="x")
    y = tf.concat([tf.math.abs(tf_keras.layers.Dense(48, name="dense")(x))[:, :8] + 1, x], 1)
    tf_keras.Model(x, y).save(path := tmp_path / "a.h5")
    return path


@pytest.mark.parametrize("symbol", ["io.write_file", "raw_ops.SaveV2", "print", "io.gfile.mkdir"])
def test_a_keras_file_may_call_only_functions_that_compute(keras_2_file, symbol):
    assert inspect(keras_2_file).weights
    with h5py.File(keras_2_file, "r+") as file:
        config = file.attrs["model_config"]
        file.attrs["model_config"] = config.replace('"math.abs"', json.dumps(symbol))
    with pytest.raises(InputError, match=f"calls tf.{symbol}"):
        inspect(keras_2_file)


def test_a_keras_file_may_not_take_weights_from_another_file(keras_2_file, stored):
    with h5py.File(keras_2_file, "r+") as file:
        del file[name := "model_weights/dense/dense/bias:0"]
        file.create_dataset(name, (48,), "f4", external=[(stored, 0, 48 * 4)])
    with pytest.raises(InputError, match="from another file"):
        inspect(keras_2_file)


def test_every_op_that_is_named_for_the_outside_is_known_to_reach_it():
    words = ("File", "Save", "Snapshot", "Rpc", "DataService", "Send", "Recv", "Remote", "PyFunc")
    named = {op for op in dir(tf.raw_ops) if any(word in op for word in words)}
    harmless = {op for op in named if not op_reaches_outside(op)}
    assert harmless == {"ShardedFilename", "ShardedFilespec", "Snapshot"}
