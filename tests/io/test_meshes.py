import os

import numpy as np
import pytest
import trimesh

from napari_kneeasm.errors import InputError
from napari_kneeasm.geometry.surface import Surface, joined
from napari_kneeasm.io.files import MESH_EXTENSIONS
from napari_kneeasm.io.meshes import read_mesh, write_mesh

SPHERE = trimesh.creation.icosphere(2, 20)
CENTRE = np.array([100, 200, -300])
BALL = Surface(SPHERE.vertices + CENTRE, SPHERE.faces)


def is_outward(surface):
    return (
        ((surface.vertices[surface.faces[:, 0]] - CENTRE) * surface.area_vectors).sum(1) > 0
    ).all()


@pytest.mark.parametrize("kind", MESH_EXTENSIONS)
def test_round_trip_marked_as_lps(tmp_path, kind):
    write_mesh(BALL, path := tmp_path / f"膝 1{kind.upper()}")
    back = read_mesh(path)
    assert b"SPACE=LPS" in path.read_bytes()[:120]
    assert np.allclose(back.vertices[back.faces], BALL.vertices[BALL.faces], atol=1e-4)
    assert len(back.vertices) == len(BALL.vertices)
    if kind != ".stl":
        assert np.array_equal(back.faces, BALL.faces)
    if kind != ".vtk":
        assert trimesh.load_mesh(path).volume == pytest.approx(SPHERE.volume, rel=1e-4)


@pytest.mark.parametrize("kind", MESH_EXTENSIONS)
def test_a_mesh_marked_as_ras_is_converted(tmp_path, kind):
    write_mesh(BALL, path := tmp_path / f"bone{kind}")
    path.write_bytes(path.read_bytes().replace(b"SPACE=LPS", b"SPACE=RAS"))
    assert np.allclose(read_mesh(path).centre, CENTRE * [-1, -1, 1], atol=1e-3)


def test_ply_keeps_values_and_coincident_points_in_correspondence(tmp_path):
    vertices = BALL.vertices.copy()
    vertices[7] = vertices[8]
    values = {"seen": vertices[:, 0] > 100, "thickness": vertices[:, 1] / 100}
    write_mesh(Surface(vertices, BALL.faces, values), path := tmp_path / "bone.ply")
    back = read_mesh(path)
    assert np.array_equal(back.faces, BALL.faces) and back.values["seen"].dtype == bool
    assert all(np.allclose(back.values[name], each) for name, each in values.items())


@pytest.mark.parametrize("inward_share", [0.3, 1])
def test_duplicates_winding_and_fragments_are_repaired_and_an_open_end_stays(
    tmp_path, inward_share
):
    cup = BALL.with_faces(BALL.vertices[BALL.faces][..., 2].max(axis=1) < -292)
    flip = np.random.default_rng(0).random(len(cup.faces)) < inward_share
    faces = np.where(flip[:, None], cup.faces[:, ::-1], cup.faces)
    faces = np.vstack([faces, faces[:3]])
    soup = Surface(cup.vertices[faces].reshape(-1, 3), np.arange(faces.size).reshape(-1, 3))
    crumb = Surface(SPHERE.vertices / 20, SPHERE.faces)
    write_mesh(joined([crumb, soup]), path := tmp_path / "bone.ply")
    back = read_mesh(path)
    assert (len(back.vertices), len(back.faces)) == (len(cup.vertices), len(cup.faces))
    assert is_outward(back)


def test_a_wrong_unit_is_named(tmp_path, caplog):
    path = tmp_path / "bone.ply"
    write_mesh(BALL.with_vertices(BALL.vertices / 1000), path)
    assert read_mesh(path).area == pytest.approx(BALL.area, 1e-4) and "metres" in caplog.text
    write_mesh(BALL.with_vertices(BALL.vertices / 10), path)
    read_mesh(path)
    assert "centimetres" in caplog.text
    femur_in_centimetres = BALL.with_vertices(BALL.vertices * [0.15, 0.15, 1.1])
    write_mesh(femur_in_centimetres, path)
    with pytest.raises(InputError, match="only 44 across: is it in centimetres"):
        read_mesh(path)
    write_mesh(BALL.with_vertices(BALL.vertices * 1000), path)
    with pytest.raises(InputError, match="no bone in millimetres"):
        read_mesh(path)


@pytest.mark.parametrize(
    "cells",
    [
        "POLYGONS 1 5\n4 0 1 2 3\n",
        "TRIANGLE_STRIPS 1 5\n4 0 1 3 2\n",
        "METADATA\nINFORMATION 0\n\nPOLYGONS 3 6\nOFFSETS vtktypeint64\n0 3 6\n"
        "CONNECTIVITY vtktypeint64\n0 1 2 0 2 3\nPOINT_DATA 4\n",
    ],
)
def test_text_vtk_of_each_kind(tmp_path, cells):
    head = "# vtk DataFile Version 5.1\nsquare\nASCII\nDATASET POLYDATA\nPOINTS 4 double\n"
    text = head + "0 0 0 30 0 0\n30 30 0 0 30 0\n" + cells
    (path := tmp_path / "square.vtk").write_text(text, newline="\r\n")
    assert np.allclose(read_mesh(path).area_vectors, [[0, 0, 450]] * 2)


def test_text_files_of_other_programs(tmp_path):
    mesh = trimesh.Trimesh(BALL.vertices, BALL.faces)
    mesh.export(tmp_path / "a.ply", encoding="ascii", vertex_normal=True)
    mesh.export(tmp_path / "b.stl", "stl_ascii")
    mesh.export(tmp_path / "c.obj", include_normals=True)
    for path in tmp_path.iterdir():
        back = read_mesh(path)
        assert len(back.vertices) == len(BALL.vertices) and is_outward(back) and not back.values


def test_an_obj_from_windows_with_two_materials(tmp_path, caplog):
    write_mesh(BALL, path := tmp_path / "bone.obj")
    lines = path.read_bytes().splitlines()[3:]
    lines[162:162], lines[300:300] = [b"usemtl gr\xfcn"], [b"usemtl wei\xdf"]
    path.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join(lines))
    back = read_mesh(path)
    assert back.area == pytest.approx(BALL.area, 1e-4) and len(back.vertices) == 162
    assert not caplog.text


def test_an_obj_cut_at_the_end_of_a_line_is_noticed_where_it_can_be(tmp_path, caplog):
    write_mesh(BALL, path := tmp_path / "bone.obj")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join(lines[:-1]))
    with pytest.raises(InputError, match="cut short"):
        read_mesh(path)
    path.write_bytes(b"".join(lines[3:-40]))  # Without the comments that give its counts.
    read_mesh(path)
    assert "may be cut short" in caplog.text


@pytest.mark.parametrize("kind", MESH_EXTENSIONS)
@pytest.mark.parametrize("share", [0, 0.02, 0.3, 0.9])
def test_a_truncated_mesh_is_one_line(tmp_path, kind, share):
    write_mesh(BALL, path := tmp_path / f"bone{kind}")
    os.truncate(path, int(share * path.stat().st_size))
    with pytest.raises(InputError, match=rf"^[^\n]*bone{kind}: [^\n]*$"):
        read_mesh(path)


def test_impossible_meshes_are_refused(tmp_path):
    write_mesh(Surface(BALL.vertices, BALL.faces + 1), path := tmp_path / "bone.vtk")
    with pytest.raises(InputError, match="vertices that it does not have"):
        read_mesh(path)
    write_mesh(BALL, path := tmp_path / "bone.ply")
    path.write_bytes(path.read_bytes().replace(b"vertex 162", b"vertex 900000000000"))
    with pytest.raises(InputError, match="900,000,000,000 vertices"):
        read_mesh(path)


@pytest.mark.parametrize("name", ["femur.vtk", "femur-in-metres.obj"])
def test_real_femurs_of_other_tools(real_data, name, tmp_path, caplog):
    femur = read_mesh(real_data / "interop" / name)
    assert 400 < np.ptp(femur.vertices, axis=0).max() < 520
    assert trimesh.Trimesh(femur.vertices, femur.faces).volume > 300_000
    assert "cut short" not in caplog.text
    write_mesh(femur.with_vertices(femur.vertices / 10), tmp_path / "femur.ply")
    with pytest.raises(InputError, match="centimetres"):
        read_mesh(tmp_path / "femur.ply")
