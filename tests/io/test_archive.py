import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_kneeasm.errors import InputError
from napari_kneeasm.io import limits
from napari_kneeasm.io.archive import read_archive, write_archive

ARRAYS = {"a.modes": np.arange(600, dtype="f4").reshape(2, 100, 3), "none": np.zeros((0, 3))}


def crafted(path, members, version=1):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("manifest.json", json.dumps({"format_version": version}))
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def npy(array):
    np.save(content := io.BytesIO(), array)
    return content.getvalue()


def test_round_trip_with_the_same_bytes_each_time(tmp_path):
    for name in "ab":
        write_archive(tmp_path / name, {"name": "膝"}, ARRAYS)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    manifest, arrays = read_archive(tmp_path / "a")
    assert manifest == {"name": "膝"}
    np.testing.assert_equal(arrays, ARRAYS)


def test_a_later_version_is_refused_by_name(tmp_path):
    with pytest.raises(InputError, match=r"new\.kneeasm: a model of format 99, from a later"):
        read_archive(crafted(tmp_path / "new.kneeasm", {}, version=99))


def test_pickles_are_never_loaded(tmp_path):
    members = {"a.npy": npy(np.array([{}], object))}
    with pytest.raises(InputError, match="not an array of numbers"):
        read_archive(crafted(tmp_path / "model", members))


def test_member_names_write_nothing(tmp_path):
    (tmp_path / "inner").mkdir()
    read_archive(crafted(tmp_path / "inner" / "model", {"../escaped.npy": npy(np.ones(1))}))
    assert list(tmp_path.iterdir()) == [tmp_path / "inner"]


def test_sizes_are_checked_before_anything_is_allocated(tmp_path, monkeypatch):
    lying = npy(np.ones(1)).replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }")
    with pytest.raises(InputError, match="not the size that it claims"):
        read_archive(crafted(tmp_path / "model", {"a.npy": lying}))
    monkeypatch.setitem(limits.LIMITS, "bytes of model", 10_000)
    with pytest.raises(InputError, match="the limit is 10,000"):
        read_archive(crafted(tmp_path / "model", {"a.npy": npy(np.zeros(10_000))}))


@given(place=st.floats(0, 0.999), truncate=st.booleans())
def test_damage_is_refused_or_harmless(tmp_path_factory, place, truncate):
    write_archive(path := tmp_path_factory.mktemp("damage") / "model.kneeasm", {"a": 1}, ARRAYS)
    content = bytearray(path.read_bytes())
    index = int(place * len(content))
    content[index] ^= 0xFF
    path.write_bytes(content[:index] if truncate else content)
    try:
        read = read_archive(path)
    except InputError as error:
        assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
    else:
        np.testing.assert_equal(read, ({"a": 1}, ARRAYS))
