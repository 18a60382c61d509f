"""Fuzzes the reader of plan files: `python -m fuzz.plan -max_total_time=600`."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from fuzz import engine

with engine.instrumented(__name__):
    from graphhalf.core.model import Model
    from graphhalf.core.preparation import Preparation
    from graphhalf.errors import InputError
    from graphhalf.planning.ladders import ladders_of
    from graphhalf.planning.planfile import parse_plan, render_plan
    from graphhalf.planning.selection import Selection, make_plan
    from graphhalf.precision.codecs import FLOAT16, UINT8
    from graphhalf.sources.inputs import ModelInput

MODEL = Path(__file__).resolve().parent.parent / "testdata" / "assorted.pb"


@cache
def target() -> Model:
    return ModelInput.at(MODEL, "model").open(Preparation()).model


def seeds() -> list[bytes]:
    plans = [make_plan(target().weights, Selection(), codec) for codec in (FLOAT16, UINT8)]
    fitted = tuple(
        replace(c, offsets=np.ones(c.weight.shape, np.int8)) if c.codec is UINT8 else c
        for c in plans[1]
    )
    coarse = tuple(ladder[0] for ladder in ladders_of(target().weights, Selection(), zipped=True))
    return [render_plan(plan, {}).encode() for plan in (*plans, fitted, coarse)]


def read(data: bytes, folder: Path) -> bool:
    """Whether the input was accepted. A plan that is accepted must also be carried out."""
    try:
        plan = parse_plan("plan.json", data).choices_for(target().weights)
    except InputError:
        return False
    built = target().build(plan)
    with (folder / "small.pb").open("wb") as stream:
        built.write(stream, lambda *_: None)
    assert built.size <= MODEL.stat().st_size
    return True


if __name__ == "__main__":
    engine.run(seeds(), read)
