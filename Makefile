PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test oldest lint bench fuzz clean

demo: .venv-demo/ready
	@.venv-demo/bin/python examples/demo.py

# OpenCV 4.5 needs NumPy 1, which has no wheel from Python 3.13 on. Its tests are then skipped.
RELEASES := $(shell $(PYTHON) -c "import sys; print('45' * (sys.version_info < (3, 13)))") 410 50 51

test: .venv/ready $(RELEASES:%=.venv-opencv%/ready)
	$(foreach r,$(RELEASES),GRAPHHALF_OPENCV$r_PYTHON=.venv-opencv$r/bin/python) \
	$(BIN)/pytest -n 2 --dist loadfile

# Those releases have wheels for Python 3.10 and 3.11 only.
oldest: .venv-oldest/ready .venv-oldest-extras/ready
	.venv-oldest/bin/pytest --noconftest tests/end_to_end/test_without_extras.py
	.venv-oldest-extras/bin/pytest tests/onnx tests/end_to_end/test_with_extras.py \
		--ignore tests/onnx/test_slimming_for_opencv.py

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/ready
	$(BIN)/python -m compileall -q graphhalf  # as installing it would
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.lean
	$(BIN)/python -m benchmarks.onnx_input
	$(BIN)/python -m benchmarks.onnx_large
	$(BIN)/python -m benchmarks.budget
	$(BIN)/python -m benchmarks.checkpoint

FUZZ_SECONDS ?= 600
fuzz: .venv/ready
	$(BIN)/pip install --quiet atheris
	for reader in graph_reader graph text_graph plan onnx_reader onnx_model labels checkpoint_index; do \
		$(BIN)/python -m fuzz.$$reader -max_total_time=$(FUZZ_SECONDS) || exit 1; \
	done

.venv/ready: PACKAGES = --editable ".[all,dev]"
.venv-demo/ready: PACKAGES = --editable ".[opencv,onnx]"
.venv-oldest/ready: PACKAGES = --editable . pytest numpy==1.23.5 protobuf==4.25.0 rich==13.0.0
.venv-oldest-extras/ready: PACKAGES = --editable ".[all]" pytest "opencv-python-headless==4.10.*" \
	onnx==1.17.0 onnx-ir==1.2.0 onnxruntime==1.19.0 tf2onnx==1.17.0 \
	tensorflow==2.18.1 tf-keras==2.18.0
.venv-opencv45/ready: PACKAGES = "opencv-python-headless==4.5.5.*" "numpy<2"
.venv-opencv410/ready: PACKAGES = "opencv-python-headless==4.10.*"
.venv-opencv50/ready: PACKAGES = "opencv-python-headless==5.0.*"
.venv-opencv51/ready: PACKAGES = "opencv-python-headless==5.1.*"
%/ready: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --disable-pip-version-check $(PACKAGES)
	touch $@

clean:
	rm -rf .venv .venv-* build dist *.egg-info
