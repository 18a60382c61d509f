"""Finding the first layer at which two ways of running a model differ."""

from collections.abc import Callable, Container, Sequence

from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.precision.metrics import relative_error
from graphhalf.runtimes.base import Runtime
from graphhalf.support.files import scratch_folder
from graphhalf.verification.layouts import in_layout_of

_LASTING = 3  # 8-bit scales change a layer's value, and one of the next two puts them back


def first_difference(
    small: ModelFile,
    feeds: Sequence[Feed],
    tolerance: float,
    runtime: Runtime,
    expected: Callable[[ModelFile, Sequence[Feed], Sequence[str]], Run],
    among: Container[str] | None = None,
) -> str | None:
    """Returns the first wrong layer, or None if the inner layers cannot be run or all agree."""
    old_name = small.hints.old_name
    try:
        with scratch_folder() as scratch:
            file, names = small.hints.with_inner_layers(small, scratch)
            names = [name for name in names if among is None or old_name(name) in among]
            got = runtime.run(file._replace(is_inner=True), feeds[:1], names).outputs
            asked = {name: name if among is None else old_name(name) for name in got}
            values = expected(file, feeds[:1], list(asked.values())).outputs
            wanted = {name: values[asked[name]] for name in got}
        errors = [relative_error(wanted[n], in_layout_of(wanted[n], got[n])) for n in got]
    except Exception:  # the name only explains a result, which no fault here may cost
        return None
    # Rounding adds up slowly, so the fault is where a good part of the last error is there.
    limit = max(tolerance, min([1.0, *errors[-1:]]) / 4)
    lasting = 1 if among is None else _LASTING
    wrong = (name for n, name in enumerate(got) if min(errors[n : n + lasting]) > limit)
    return next(map(old_name, wrong), None)
