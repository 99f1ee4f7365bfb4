import sys
from itertools import islice

import numpy as np
import pytest

import napari_kneeasm as ka
from napari_kneeasm.appearance.cartilage_network import DEPTHS, CartilageNetwork
from napari_kneeasm.segmentation.joint import atlas_sheet, joint_of
from napari_kneeasm.training.cartilage.augmenting import augmented
from napari_kneeasm.training.cartilage.knees import varied
from napari_kneeasm.training.cartilage.samples import (
    KEPT_DEPTHS,
    Sample,
    read_samples,
    simulated_samples,
    write_samples,
)
from napari_kneeasm.training.simulation.sample import drawn_knee


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    model, rng = ka.load_model(), np.random.default_rng(0)
    knee, path = varied(drawn_knee(model, rng), rng), tmp_path_factory.mktemp("s") / "one.npz"
    write_samples(islice(simulated_samples(knee, [None] * 3, joint_of(model.shape), rng), 1), path)
    return read_samples(path)[0]


@pytest.mark.parametrize("seed", range(5))
def test_moved_and_stretched_lines_still_show_their_cartilage_where_the_answer_says(sample, seed):
    layer = (KEPT_DEPTHS >= 0) & (sample.thickness[:, None] >= KEPT_DEPTHS)
    lines = type(sample.lines)(**vars(sample.lines) | {"intensities": 0.01 + layer})
    sheet = atlas_sheet()
    rng = np.random.default_rng(seed)
    asked = augmented(Sample.of(lines, sample.thickness), sheet, rng, 0.3, real=seed > 1)
    values, ratios = asked.lines.intensities, asked.thickness / (sample.thickness + 1e-6)
    rows = sample.thickness > 1.5
    rows &= ratios < np.percentile(ratios[rows], 10)  # Lesions, if there are any.
    bright = values > values.max(axis=1, keepdims=True) / 2
    first, last = DEPTHS[bright.argmax(axis=1)], DEPTHS[-1 - bright[:, ::-1].argmax(axis=1)]
    assert np.median(abs(first - asked.offsets)[rows]) < 0.25
    assert np.median(abs(last - asked.offsets - asked.thickness)[rows]) < 0.25
    assert not np.allclose(asked.thickness, sample.thickness, atol=0.2)


def test_training_lowers_the_error_and_goes_on_from_its_checkpoint(sample, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)  # Its LLVM crashes beside software OpenGL's.
    pytest.importorskip("torch")
    from napari_kneeasm.training.cartilage.optimising import trained, untrained

    sheet, rng = atlas_sheet(), np.random.default_rng(0)
    question, start, asked = augmented(sample, sheet, rng, 0), untrained(rng), []

    def ask(number):
        asked.append(number)
        return sheet, question

    def error(weights):
        reading = CartilageNetwork(weights)(sheet, question.lines)
        return abs(reading.thickness - question.thickness).mean()

    for steps in 4, 12:
        weights = trained(start, ask, steps, 0.05, tmp_path / "checkpoint.zip")
    assert asked == list(range(24))
    assert error(weights) < 0.7 * error(start)
