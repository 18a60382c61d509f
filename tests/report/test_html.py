import html
import re
import shlex
from html.parser import HTMLParser

import numpy as np

from graphhalf import ShrinkOptions, shrink
from tests.conftest import DIGIT_IMAGES, DIGITS
from tests.graphs import (
    build,
    nodes_of,
    noise,
    placeholder,
    save,
    weight,
)

HOSTILE = "<img src=x onerror=alert(1)>\"'&[bold]\x1b[2J\x07‮\n"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data + "\n"


def test_names_stay_text_in_the_terminal_and_in_the_page(cli, tmp_path):
    graph_def = build(lambda: placeholder(1, 8) @ weight("w", values=noise(8, 64) * 1e6))
    nodes_of(graph_def)["w/read"].input[0] = nodes_of(graph_def)["w"].name = HOSTILE
    model, report = save(graph_def, tmp_path / "model.pb"), tmp_path / "report.html"
    for outcome in (
        cli("--input", model, "--dry-run", "--report", report),
        cli("inspect", model),
        cli("inspect", model, "--tensor", HOSTILE[1:]),
    ):
        assert "[bold]\\x1b[2J\\x07\\u202e\\n" in outcome.out + outcome.err
        assert (outcome.out + outcome.err).replace("\n", "").isprintable()
    page = Page(report)
    assert "<img src=x onerror=alert(1)>\"'&[bold]\\x1b" in page.text
    assert not {"img", "script", "link"} & {*page.tags}
    assert not {"src", "href", "onerror"} & page.attributes


def test_the_report_shows_every_weight_the_check_and_the_budget(tmp_path):
    np.save(tmp_path / "x.npy", np.load(DIGIT_IMAGES)[:16])
    report = tmp_path / "report.html"
    options = ShrinkOptions(max_error=0.01, samples=tmp_path / "x.npy", report=report)
    result = shrink(DIGITS, tmp_path / "small.pb", options)
    page = Page(report)
    assert page.tags.count("svg") == 3 and "Check passed" in page.text
    assert all(f"\n{w.name}\n" in page.text and w.detail in page.text for w in result.weights)
    errors = {w.storage: w.rounding_error for w in result.weights}
    assert errors["float32"] == 0 and 0.001 < errors["uint8"] < 0.05


def test_the_command_on_the_page_of_a_size_budget_gives_the_same_file(cli, tmp_path):
    np.save(samples := tmp_path / "my digits.npy", np.load(DIGIT_IMAGES)[:16])
    options = {"samples": samples, "outputs": "scores", "input_shapes": {"": [1, 8, 8, 1]}}
    options = ShrinkOptions(max_size="20%", zipped=True, report=tmp_path / "page.html", **options)
    shrink(DIGITS, small := tmp_path / "small.pb", options)
    first, page = small.read_bytes(), (tmp_path / "page.html").read_text()
    for part in ("size, against agreement", "Bits for each weight", "my digits.npy["):
        assert part in page
    small.unlink()
    command = html.unescape(re.search("<pre>graphhalf (.*?)</pre>", page)[1])
    assert cli(*shlex.split(command)).code == 0 and small.read_bytes() == first
