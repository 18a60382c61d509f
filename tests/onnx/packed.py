"""Storing a model's kernels at a chosen width, as an edited plan does."""

import json

from graphhalf import ShrinkOptions, shrink


def shrink_to(bits, model, output, coding="int", **options):
    plan = output.with_suffix(".json")
    shrink(model, None, ShrinkOptions(dry_run=True, no_verify=True, save_plan=plan, **options))
    storage = f"{coding}{bits}"
    plan.write_text(plan.read_text().replace('"storage": "float16"', f'"storage": "{storage}"'))
    assert any(x["storage"] == storage for x in json.loads(plan.read_text())["weights"])
    return shrink(model, output, ShrinkOptions(plan=plan, no_verify=True))
