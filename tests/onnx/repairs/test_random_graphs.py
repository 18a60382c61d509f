"""All repairs together, on graphs that nobody designed."""

from tests.onnx.repairing import (
    assert_same_outputs,
    needs_standard_runtime,
    outputs_of,
    with_repairs,
    wrong_releases,
)
from tests.onnx.repairs.random_graphs import RandomGraph


def runnable_models(seeds):
    for seed in seeds:
        model = RandomGraph(seed).model()
        try:
            is_filled = all(each.size for each in outputs_of(model))
        except Exception:  # ONNX Runtime's errors share no narrower class
            continue
        if is_filled:
            yield seed, model


@needs_standard_runtime
def test_onnx_runtime_computes_the_same_and_a_second_run_changes_nothing():
    names = set()
    for _, before in runnable_models(range(200)):
        after, made = with_repairs(before)
        assert_same_outputs(before, after)
        assert after.graph.input == before.graph.input and not with_repairs(after)[1]
        names.update(repair.name for repair in made)
    assert len(names) > 20


def test_no_release_that_ran_a_graph_stops_running_it():
    broken = {
        seed: lost
        for seed, before in runnable_models(range(200, 260))
        if (lost := {*wrong_releases(with_repairs(before)[0])} - {*wrong_releases(before)})
    }
    assert broken == {}
