import h5py
import numpy as np
import pytest
import trimesh

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface
from napari_kneeasm.io.statismo import read_statismo, write_statismo

BOX = trimesh.creation.box([10, 20, 30])
MEAN = Surface(BOX.vertices, BOX.faces)
MODES = np.random.default_rng(0).normal(size=(3, 8, 3))


def covariance(modes):
    flat = modes.reshape(len(modes), -1).astype(float)
    return flat.T @ flat


@pytest.fixture
def path(tmp_path):
    write_statismo(MEAN, MODES, tmp_path / "model.h5")
    return tmp_path / "model.h5"


def test_the_file_has_statismos_layout_and_our_covariance(path):
    with h5py.File(path) as file:
        basis, variances = file["model/pcaBasis"][()], file["model/pcaVariance"][()]
        assert np.allclose(basis.T @ basis, np.eye(3), atol=1e-6)
        assert np.allclose(basis * variances @ basis.T, covariance(MODES), atol=1e-4)
        assert file["model/mean"][:3].tolist() == MEAN.vertices[0].tolist()
        assert file["representer/cells"].shape == (3, 12)
        assert file["representer"].attrs["datasetType"] == [b"POLYGON_MESH"]
    mean, modes = read_statismo(path)
    assert np.array_equal(mean.faces, MEAN.faces) and np.allclose(mean.vertices, MEAN.vertices)
    assert np.allclose(covariance(modes), covariance(MODES), atol=1e-4)


def test_the_layout_and_types_are_those_of_a_real_scalismo_file(real_data, path):
    def layout(path):
        with h5py.File(path) as file:
            file.visit((names := []).append)
            arrays = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset)}
            arrays |= {name: file["representer"].attrs[name] for name in ("name", "datasetType")}
            return names, {n: (x.ndim, x.dtype.kind == "S" or x.dtype) for n, x in arrays.items()}

    assert layout(path) == layout(next((real_data / "interop").glob("scalismo-*.h5")))


def test_version_0_8_has_the_deviations_in_its_basis(path):
    with h5py.File(path, "r+") as file:
        file["model/pcaBasis"][...] = MODES.reshape(3, -1).T
        file["version/minorVersion"][...] = 8
    assert np.allclose(covariance(read_statismo(path)[1]), covariance(MODES), atol=1e-4)


@pytest.mark.parametrize("trick", ["link", "external", "huge"])
def test_a_file_cannot_reach_into_others_or_claim_terabytes(path, trick):
    (other := path.with_name("other")).write_bytes(bytes(96))
    with h5py.File(path, "r+") as file:
        del file["model/mean"]
        if trick == "link":
            file["model/mean"] = h5py.ExternalLink(other, "/mean")
        elif trick == "external":
            file.create_dataset("model/mean", (24,), "f4", external=[(other, 0, 96)])
        else:
            file.create_dataset("model/mean", (10**12,), "f4", chunks=(8,))
    with pytest.raises(InputError, match=r"a link|stored in the file|the limit is"):
        read_statismo(path)


def test_the_real_scalismo_model_keeps_its_covariance(real_data):
    path = real_data / "interop" / "scalismo-femur_gp_model_50-components.h5"
    mean, modes = read_statismo(path)
    with h5py.File(path) as file:
        theirs = file["model/pcaBasis"][:90] * np.sqrt(file["model/pcaVariance"][()])
    assert modes.shape == (51, len(mean.vertices), 3)
    assert np.allclose(covariance(modes[:, :30]), theirs @ theirs.T, atol=1e-2)
