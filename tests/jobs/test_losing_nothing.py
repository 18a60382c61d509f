"""No job changes a file that it reads, and a failure leaves every earlier output as it was."""

import random
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from graphhalf import GraphhalfError, OutputError, ShrinkOptions, shrink, verify
from tests.conftest import DIGITS
from tests.graphs import build, const, error, noise, placeholder, run_opencv, save, v1

X = noise(4, 40)


def dense(name="w"):
    return placeholder(None, 40) @ const(name, 40, 64) * (const(f"{name}/gain", 64) + 1)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    save(build(dense), folder / "frozen.pb")
    with tf.Graph().as_default(), v1.Session() as session:
        y = tf.identity((x := placeholder(None, 40)) @ v1.Variable(noise(40, 64)), "y")
        session.run(v1.global_variables_initializer())
        v1.train.Saver(save_relative_paths=True).save(session, str(folder / "run" / "model"))
        v1.saved_model.simple_save(session, str(folder / "saved"), {"x": x}, {"y": y})
    (folder / "samples").mkdir()
    np.save(folder / "samples" / "x.npy", X)
    return folder


def test_no_flag_writes_over_what_the_job_reads(inputs, tmp_path):
    rng, refused = random.Random(0), 0
    for attempt in range(60):
        shutil.copytree(inputs, folder := tmp_path / str(attempt))
        source = rng.choice(["frozen.pb", "saved", "saved/saved_model.pb", "run", "run/model.meta"])
        top = folder / source.split("/")[0]
        read = [*(contents(top) or [top]), folder / "samples" / "x.npy"]
        (folder / "linked").symlink_to(folder)

        def a_name(name, victim, folder=folder):
            link = rng.choice([Path.symlink_to, Path.hardlink_to])
            link(folder / f"link to {name}", victim)
            linked = folder / "linked" / victim.relative_to(folder)
            return rng.choice([folder / name] * 6 + [victim, linked, folder / f"link to {name}"])

        output, plan, report = (a_name(n, rng.choice(read)) for n in ("o.pb", "p.json", "r.html"))
        samples = rng.choice([folder / "samples", read[-1]])
        options = ShrinkOptions(
            verify=True,
            runtimes="tensorflow",
            samples=samples,
            outputs="y",
            save_plan=plan,
            report=report,
        )
        before = [path.read_bytes() for path in read]
        try:
            shrink(folder / source, output, options)
        except GraphhalfError as failure:
            refused += "would be lost" in str(failure)
        assert [path.read_bytes() for path in read] == before
    assert 20 < refused < 60


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("standalone", [False, True])
@pytest.mark.parametrize("method", ["open", "replace"])
def test_a_failure_at_any_write_leaves_all_as_it_was(
    tmp_path, monkeypatch, fault, standalone, method
):
    model, small = save(build(dense), tmp_path / "model.pb"), tmp_path / "small.pb"
    texts = {"save_plan": tmp_path / "plan.json", "report": tmp_path / "report.html"}
    shrink(DIGITS, small, ShrinkOptions(**texts))
    before, real, failures = contents(tmp_path), getattr(Path, method), 0

    def failing(path, *arguments, **options):
        is_write = method == "replace" or arguments[:1] == ("wb",)
        if is_write and next(calls, None) == failures:
            raise fault
        return real(path, *arguments, **options)

    while True:
        calls = iter(range(failures + 1))
        with monkeypatch.context() as patch, suppress(OutputError, KeyboardInterrupt):
            patch.setattr(Path, method, failing)
            shrink(model, small, ShrinkOptions(standalone=standalone, **texts))
            break
        assert contents(tmp_path) == before
        failures += 1
    assert failures >= 3 and small.with_suffix(".pbtxt").exists() != standalone


@pytest.mark.parametrize(
    "names", [("net_v1.0", "net_v1.1"), ("net.bin", "net.pb"), ("net.pb", "net")]
)
def test_a_text_graph_belongs_to_one_model(tmp_path, names):
    models = [save(build(lambda n=n: dense(n)), tmp_path / f"{n}_source.pb") for n in "ab"]
    pairs = list(zip(models, names, strict=True))
    results = [shrink(model, tmp_path / name) for model, name in pairs * 2]
    assert [result.text_graph for result in results[:2]] == [r.text_graph for r in results[2:]]
    shrink(
        tmp_path / names[0],
        (tmp_path / names[0]).with_suffix(".f32"),
        ShrinkOptions(dtype="float32"),
    )
    for model, result in zip(models, results, strict=False):
        assert Path(result.text_graph).exists() and verify(model, result.output).passed


def test_runs_at_once_leave_a_pair_that_matches(tmp_path):
    models = [save(build(lambda n=n: dense(n)), tmp_path / f"{n}.pb") for n in "ab"]
    small = tmp_path / "small.pb"
    wanted = [run_opencv(small, X, shrink(model, small).text_graph) for model in models]
    with ThreadPoolExecutor(2) as pool:
        for _ in range(30):
            list(pool.map(lambda model: shrink(model, small), models))
            got = run_opencv(small, X, small.with_suffix(".pbtxt"))
            assert min(error(each, got) for each in wanted) == 0


def command(*words, **options):
    words = [sys.executable, "-m", "graphhalf", *map(str, words)]
    return subprocess.run(words, stderr=subprocess.PIPE, text=True, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/full")
def test_a_full_disk_is_exit_2_wherever_it_is(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2048, 2048))

    words = ["--input", DIGITS, "--dry-run", "--verify", "--runtime", "opencv"]
    with Path("/dev/full").open("w") as full:
        for done in command(*words, preexec_fn=limit), command("inspect", DIGITS, stdout=full):
            assert (
                done.returncode == 2 and "error: " in done.stderr and "Traceback" not in done.stderr
            )


def test_a_hangup_removes_the_drafts(tmp_path):
    script = (
        "import os, pathlib; from graphhalf.cli.main import run;"
        f"pathlib.Path.replace = lambda *_: os.kill(os.getpid(), {signal.SIGHUP.value}); run()"
    )
    words = [sys.executable, "-c", script, "--input", DIGITS, "--output", tmp_path / "small.pb"]
    done = subprocess.run(words, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL))
    assert done.returncode == 130 and not contents(tmp_path)
