"""--labels, as spreadsheets and scripts save them."""

import unicodedata
from pathlib import Path

import cv2
import numpy as np
import pytest

from graphhalf import InputError, UsageError, VerifyOptions, verify
from graphhalf.metrics.classification import accuracy
from graphhalf.verification.labels import labelled
from graphhalf.verification.samples import Sample
from tests.conftest import DIGIT_IMAGES, DIGITS, TESTDATA
from tests.graphs import load, nodes_of, noise, run_tensorflow, save

NAMES = ["photos/a b.jpg", unicodedata.normalize("NFD", "photos/café.jpg"), "photos/in/007.png"]
SAMPLES = [Sample(name, dict, Path(name)) for name in NAMES]
ROWS = [("a b.jpg", 3), ("café.jpg", 0), ("007.png", 12)]


def table(row="{},{}", head="", end="\n"):
    return head + "".join(row.format(*each, n=n) + end for n, each in enumerate(ROWS))


def read(tmp_path, text, encoding="utf-8", samples=SAMPLES):
    (path := tmp_path / "labels.csv").write_bytes(text.encode(encoding))
    found, warnings = labelled(samples, path)
    return [sample.labels for sample in found], " ".join(warnings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        table(),
        table(head="file,label\n", end="\r\n"),
        table("{};{}", head="sep=;\nMy photos;\n;\nDatei;Klasse\n") + ";\n\n",
        table("{};{},0", end="\r"),
        table("{}\t{}.0"),
        table("{},{:.18e}", head=",label\n").replace("a b", "a\N{NO-BREAK SPACE}b"),
        table('"{}" {}'),
        table(" {} | {} "),
        table('"{}","{}",,'),
        table("{1},{0}"),
        table("{n},{},{}", head=",file,label\n"),
        table(head="0,1\n"),
        table("{n},{},{}", head="id,file,label\n"),
        table("{},{n},{},a cat", head="path,fold,Class ID,class\n"),
        table('"{n}1","{}",{}', head='"","file","label"\n'),
        table("{},{},{n}", head="file,label,2024\n,,no.\n"),
        table(head="file,label\n") + "Checked by hand\n",
        table("{},{},a cat"),
        table("C:\\Users\\me\\{},{}"),
        "a b,3\ncafé,0\n./photos/in/007.png,12",
    ],
)
def test_each_way_of_saving_gives_the_same(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == ([(3,), (0,), (12,)], "")


def test_rows_and_files_that_do_not_match_are_named(tmp_path):
    labels, warnings = read(tmp_path, "a b.jpg,3\ngone.jpg,1\n007.png,12\n")
    assert labels == [(3,), (), (12,)]
    assert all(part in warnings for part in ("gone.jpg (row 2)", NAMES[1]))


def test_a_folder_tells_files_of_one_name_apart(tmp_path):
    samples = [Sample(name, dict, Path(name)) for name in ("val/cat/1.jpg", "val/dog/1.jpg")]
    text = "dog/1.jpg,5\ncat/1.jpg,4\nfox/1.jpg,6"
    labels, warnings = read(tmp_path, text, samples=samples)
    assert labels == [(4,), (5,)] and "fox/1.jpg" in warnings
    with pytest.raises(InputError, match=r"row 1: 1\.jpg could be"):
        read(tmp_path, "1.jpg,4", samples=samples)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of labels"),
        ("a b.jpg,cat\n007.png,dog", "no rows of labels"),
        ("x.jpg,1", "names none of the samples"),
        (table() + "007.png,11", "rows 3 and 4"),
        (table("{n},{},{}"), "2 columns of numbers"),
        (table("{0},cat,{n}", head="file,label,fold\n"), "column label holds 'cat'"),
        (table("{0},,{n}", head="file,label,fold\n"), "column label holds ''"),
        (table("{0},cat,{n}", head="file,species,fold\n"), "which of file, species"),
        (table("{},{},{n}", head="file,label,target\n"), "could be in label"),
        (table().replace("12", "1.000"), "row 3: 007.png has no class"),
        (table().replace("12", "-1"), "row 3: 007.png has no class"),
        (table().replace("3", ""), "row 1: a b.jpg has no class"),
        (table().replace("007.png", ""), "row 3: a class has no file name"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.fixture(scope="module")
def rough(tmp_path_factory):
    """With a kernel that is so far off that it changes some classes."""
    tensor = nodes_of(graph_def := load(DIGITS))["hidden/kernel"].attr["value"].tensor
    values = np.frombuffer(tensor.tensor_content, np.float32)
    tensor.tensor_content = (values + 2 * values.std() * noise(values.size)).tobytes()
    return save(graph_def, tmp_path_factory.mktemp("rough") / "small.pb")


def test_top_1_is_that_of_tensorflow_however_the_labels_come(cli, rough, tmp_path):
    pixels = np.rint(np.load(DIGIT_IMAGES)[:120] * 255).astype(np.uint8)
    images, labels = pixels / np.float32(255), np.load(TESTDATA / "digits_labels.npy")[:120]
    picks = [run_tensorflow(m, None, "scores", image=images).argmax(1) for m in (DIGITS, rough)]
    before, after = (np.mean(each == labels) for each in picks)
    assert after < before

    for number, image in enumerate(pixels):
        cv2.imwrite(str(tmp_path / f"{number}.png"), image)
    (csv := tmp_path / "labels.csv").write_text(
        "".join(f"{n}.png;{x}\n" for n, x in enumerate(labels))
    )
    flags = ["--samples", tmp_path, "--scale", "1/255", "--labels", csv, "--tolerance", "9"]
    printed = cli("verify", DIGITS, rough, *flags)
    assert f"{before:.1%} -> {after:.1%}" in printed.out and not printed.err

    for given in labels, np.eye(10)[labels]:
        result = verify(DIGITS, rough, VerifyOptions(samples=images, labels=given, tolerance=9))
        for output in (check.outputs[0] for check in result.runtimes):
            assert (output.accuracy.before, output.accuracy.after) == (before, after)
            assert output.agreement == output.top1_agreement == np.mean(picks[0] == picks[1])
            worst = output.most_changed[0]
            row = int(worst.sample.removesuffix("]").rpartition("[")[2])
            assert (worst.class_before, worst.class_after) == (picks[0][row], picks[1][row])

    failed = cli("verify", DIGITS, rough, *flags, "--min-agreement", "99.9%")
    assert failed.code == 1 and "the agreement is below 99.9%" in failed.out


def test_labels_that_do_not_suit_the_model_are_named(rough):
    images, labels = np.load(DIGIT_IMAGES)[:40], np.load(TESTDATA / "digits_labels.npy")[:40]

    def check(labels, **options):
        options = VerifyOptions(samples=images, labels=labels, runtimes="tensorflow", **options)
        return verify(DIGITS, DIGITS, options)

    assert "right on only" in check((labels + 1) % 10).warnings[0]
    for wrong, message in (labels + 1, "class 10"), (labels[1:], "39 labels"), (-labels, "from 0"):
        with pytest.raises(InputError, match=message):
            check(wrong)
    with pytest.raises(UsageError, match="--labels needs class scores"):
        check(labels, outputs="Relu")


def test_the_margin_covers_the_true_change():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        fate = rng.choice(3, 100, p=[0.9, 0.07, 0.03])  # unchanged, lost, gained
        top = accuracy([1] * 100, (fate != 2).astype(int), (fate != 1).astype(int))
        covered += abs(top.after - top.before + 0.04) <= top.margin
    assert 930 < covered < 985


def test_a_first_row_that_looks_like_a_header_of_numbers_is_kept(tmp_path):
    samples = [Sample(name, dict, Path(name)) for name in ("0.png", "1.png")]
    assert read(tmp_path, "0,1\n1,7", samples=samples) == ([(1,), (7,)], "")


def test_a_row_for_another_folder_labels_nothing(tmp_path):
    samples = [Sample(name, dict, Path(name)) for name in ("dogs/1.png", "dogs/2.png")]
    labels, warnings = read(tmp_path, "cats/1.png,0\ndogs/2.png,1", samples=samples)
    assert labels == [(), (1,)] and "cats/1.png" in warnings and "no row for dogs/1" in warnings


@pytest.mark.parametrize(
    ("text", "expected"),
    [("7,0\n7,1\n4,2", [7, 7, 4]), ("Label,id\n1,0\n2,1\n0,2", [1, 2, 0])],
)
def test_the_class_may_come_before_a_name_that_is_a_number(tmp_path, text, expected):
    samples = [Sample(f"{n}.png", dict, Path(f"{n}.png")) for n in range(3)]
    assert read(tmp_path, text, samples=samples) == ([(label,) for label in expected], "")


def test_names_that_are_numbers_are_told_from_row_numbers_and_folds(tmp_path):
    samples = [Sample(f"{n}.png", dict, Path(f"{n}.png")) for n in range(3)]
    for head in ",id,fold,label", "row,image,fold,label":
        text = f"{head}\n0,2,0,7\n1,0,1,8\n2,1,0,9"
        assert read(tmp_path, text, samples=samples) == ([(8,), (9,), (7,)], "")


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman"])
def test_another_encoding_is_refused(tmp_path, encoding):
    with pytest.raises(InputError, match="not in the encoding UTF-8 or UTF-16"):
        read(tmp_path, table(), encoding)


@pytest.mark.parametrize("names", ["1 10 2", "a1/x a10/x a2/x", "b9 b9_10 b9_2"])
def test_an_array_is_refused_where_text_order_is_not_numeric_order(names):
    files = [Sample(name, dict, Path(f"{name}.png")) for name in names.split()]
    rows_of_batches = [Sample(f"{name}.npy[0]", dict) for name in names.split()]
    for samples in files, rows_of_batches:
        with pytest.raises(InputError, match=r"ambiguous.* a table"):
            labelled(samples, np.arange(3))


@pytest.mark.parametrize("names", ["01 02 10", "1 2 10"])
def test_an_array_labels_files_that_are_in_numeric_order(names):
    samples = [Sample(name, dict, Path(f"{name}.png")) for name in names.split()]
    assert [x.labels for x in labelled(samples, np.arange(3)).samples] == [(0,), (1,), (2,)]
