"""The manual's Python examples run, and its commands and links exist."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import napari_kneeasm as ka
from napari_kneeasm.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    pattern = re.compile(rf"```{language}\n(.*?)```", re.DOTALL)
    found = [(page, code) for page in PAGES for code in pattern.findall(page.read_text("utf-8"))]
    # The SLURM example needs a cluster, and the manual says that it was not run.
    return [pytest.param(code, id=page.stem) for page, code in found if "SLURM" not in code]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The files that the examples name."""
    folder = tmp_path_factory.mktemp("manual")
    scan, labels = ka.sample_knee(side="left", pixel_size=1.0, slice_thickness=2.0)
    volumes = {
        scan: ["image-001.mhd", "scan.nii.gz", "scans/image-001.mhd"],
        labels: ["labels-001.mhd", "labels-001.nii.gz", "out/labels-001.mhd"],
        labels.with_array(labels.array * 0 + 3): ["roi-001.mhd"],
    }
    for volume, names in volumes.items():
        for name in names:
            ka.write_volume(volume, folder / name)
    shape = ka.load_model().shape.only(["femur"])
    ka.KneeModel(shape).save(folder / "femur.kneeasm")
    ka.write_mesh(shape.surfaces([1])["femur"], folder / "top.stl")
    return folder


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_run(code, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    exec(code, {"ka": ka})


@pytest.mark.parametrize("code", blocks("sh"))
def test_commands_parse(code):
    for line in code.replace("\\\n", " ").splitlines():
        for command in re.findall(r"(?:^|&& )kneeasm (.*)", line):
            words = shlex.split(command, comments=True)
            app.parse_args(words, exit_on_error=False, print_error=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [each for each in targets if not (page.parent / each).exists()] == []
