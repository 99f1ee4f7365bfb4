"""Meshes, case tables and names, as correspondence and training take them."""

import numpy as np
import pandas as pd
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import napari_kneeasm as ka
from napari_kneeasm.correspondence.shafts import cut
from napari_kneeasm.geometry.remeshing import remesh
from napari_kneeasm.geometry.surface import joined
from napari_kneeasm.geometry.transforms import affine

SPHERE = trimesh.creation.icosphere(2)


def lump(width=12):
    x, y, z = SPHERE.vertices.T
    vertices = np.column_stack([width * x + 4 * z**2, 17 * y + 5 * x * z, 25 * z + 6 * y**2])
    return ka.Surface(vertices, SPHERE.faces)


def table(output):
    return pd.read_csv(output / "correspondence.csv", dtype={"case": str}).set_index("case")


@pytest.fixture
def template(saved):
    return saved(lump(), "template.ply")


def test_meshes_are_repaired_and_a_wrong_unit_is_named(use, saved, template, tmp_path, caplog):
    bone = lump()
    crumb = ka.Surface(SPHERE.vertices + 40, SPHERE.faces)
    meshes = {
        "duplicates.stl": bone,
        "inward.obj": ka.Surface(bone.vertices, bone.faces[:, ::-1]),
        "open.vtk": cut(bone, bone.vertices[:, 2], 20),
        "fragments.PLY": joined([bone, crumb]),
        "metres.ply": bone.with_vertices(bone.vertices / 1000),
        "centimetres.ply": bone.with_vertices(bone.vertices * [0.25, 0.15, 0.9]),
    }
    for name, mesh in meshes.items():
        saved(mesh, f"meshes/{name}")
    output = use.correspond(tmp_path / "meshes", template)
    for name in "duplicates", "inward", "open", "fragments", "metres":
        apart = ka.read_mesh(output / f"{name}.ply").vertices - bone.vertices
        assert np.median(np.linalg.norm(apart, axis=1)) < 0.5
    assert "metres.ply: only 0.05 across, so taken as metres" in caplog.text
    assert "is it in centimetres" in table(output)["notes"]["centimetres"]


def test_a_table_from_a_spreadsheet_keeps_its_ids_and_names_stay_text(
    use, saved, template, tmp_path
):
    saved(lump(), "Knie ä/膝 01.ply")
    lines = ["\ufeffCase ; Mesh;side ;age", " 007 ;Knie ä/膝 01.ply; R;61,5"]
    lines += [f"{case};Knie ä\\膝 01.ply;Right ;58" for case in ("=1+1", "<b>", "膝 01")]
    (path := tmp_path / "my cases.csv").write_text("\r\n".join(lines), "utf-8")
    output = use.correspond(path, template)
    assert set(table(output).index) == {"007", "'=1+1", "<b>", "膝 01"}
    assert {each.stem for each in output.glob("*.ply")} == {"007", "=1+1", "<b>", "膝 01"}

    path.write_text("case,mesh\n1,template.ply\n2,lost.ply")
    with pytest.raises(ka.InputError, match=r"line 3: the mesh file .*lost\.ply is missing"):
        use.correspond(path, template)


def test_equal_names_in_two_folders_give_two_outputs(use, saved, template, tmp_path):
    widths = {"v00": 12, "v12": 14}
    for visit, width in widths.items():
        saved(lump(width), f"study/{visit}/knee.ply")
    output = use.correspond(tmp_path / "study", template)
    for visit, width in widths.items():
        assert ka.read_mesh(output / f"{visit}-knee.ply").area == pytest.approx(
            lump(width).area, rel=0.03
        )


def test_the_order_of_cases_changes_nothing(use, saved, template, tmp_path):
    models, tables = [], []
    for order in (1, 2, 10), (10, 1, 2):
        rows = [f"{case},{saved(lump(11 + case % 7), f'{case}.ply')}" for case in order]
        (path := tmp_path / f"from-{order[0]}.csv").write_text("\n".join(["case,mesh", *rows]))
        models.append(use.train(path, template_edge=5).shape)
        tables.append(table(use.correspond(path, template)))
    assert np.array_equal(models[0].modes, models[1].modes)
    assert tables[0].equals(tables[1]) and list(tables[0].index) == ["1", "2", "10"]


@pytest.mark.parametrize("count", [1, 4])
def test_variances_are_the_covariance_matrixs_and_one_shape_is_refused(use, saved, count, tmp_path):
    for number in range(count):
        cohort = saved(lump(11 + number), f"bones/{number}.ply").parent
    if count == 1:
        with pytest.raises(ka.InputError, match="at least 2"):
            use.train(cohort)
        return
    variances = use.train(cohort, template_edge=5, keep_size=True).shape.variances
    matches = ka.correspond(cohort, template_edge=5).cases.values()
    shapes = [each["bone"].surface.vertices for each in matches]
    shapes = [each - each.mean(axis=0) for each in shapes]
    aligned = [Rotation.align_vectors(shapes[0], each)[0].apply(each).ravel() for each in shapes]
    expected = np.linalg.eigvalsh(np.cov(aligned, rowvar=False))[::-1]
    assert len(variances) <= 3 and variances[0] == pytest.approx(expected[0], rel=0.02)


def test_sides_poses_and_cut_lengths_are_undone_and_restored(use, saved, tmp_path):
    femur = remesh(ka.load_model().shape.bones["femur"], 4)
    heights = femur.vertices[:, 2] - femur.vertices[:, 2].min()
    poses = {"right": [1, 1, 1], "left": [-1, 1, 1], "upside-down": [1, -1, -1]}
    bones = {
        name: cut(femur, heights, length).transformed(affine(np.diag(signs)))
        for (name, signs), length in zip(poses.items(), (100, 80, 60), strict=True)
    }
    for name, bone in bones.items():
        saved(bone, f"bones/{name}.ply")
    output = use.correspond(tmp_path / "bones", saved(bones["right"], "template.ply"))
    assert table(output).query("mirrored").index.tolist() == ["left"]
    for name, signs in poses.items():
        found = ka.read_mesh(output / f"{name}.ply")
        apart = np.linalg.norm(found.vertices - bones["right"].vertices * signs, axis=1)
        assert np.median(apart[found.values["seen"]]) < 1
    # One bone, cut 20 mm apart: no mode moves the shaft's end like that.
    modes = use.train(tmp_path / "bones", template_edge=4).shape.modes
    assert np.linalg.norm(modes, axis=2).max() < 4
