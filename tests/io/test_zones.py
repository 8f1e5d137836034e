import json
from dataclasses import astuple

import numpy as np
import pytest
from fixtures.zone import ZONES, save_labelme, shape
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline

from mmdgcl.errors import InputError
from mmdgcl.functional.polygons import polygon_mask
from mmdgcl.io.media.addresses import find_cameras
from mmdgcl.io.zones import Zones, write_zones
from mmdgcl.structures import ZoneMasks

BOX = [[0, 0], [96, 128]]


@given(st.integers(0, 10**6), st.integers(3, 9))
def test_masks_agree_with_matplotlib(seed, corners):
    xy = np.random.default_rng(seed).uniform(-5, 35, (corners, 2))
    centres = np.stack(np.meshgrid(np.arange(30), np.arange(20)), -1).reshape(-1, 2) + 0.5
    assert (polygon_mask([xy], (20, 30)).ravel() == Outline(xy).contains_points(centres)).all()


@given(st.integers(0, 40), st.integers(0, 40))
def test_neighbours_share_no_pixel(top, bottom):
    edge = [(top / 2, 0), (bottom / 2, 20)]
    left, right = (polygon_mask([np.array([(x, 0), *edge, (x, 20)])], (20, 20)) for x in (0, 20))
    assert (left ^ right).all()


@pytest.mark.parametrize("scale", [0.5, 1, 3])
def test_the_stored_sample_at_any_resolution(scale):
    size_hw = (round(128 * scale), round(192 * scale))
    masks = ZoneMasks(Zones(ZONES).find("NORTH"), size_hw)
    assert masks.excluded.mean() == 1 / 16
    counts = masks.counts(np.full(size_hw, 50 / np.prod(size_hw)))
    assert astuple(counts["bar"])[:2] == pytest.approx((25, 2))
    assert astuple(counts["door"])[:2] == (pytest.approx(25), None)


def test_another_aspect_ratio_is_an_error_but_an_encoders_rounding_is_not():
    view = Zones(ZONES).find("south")
    assert view.scaled((480, 640)).size_hw == (480, 640)  # With no shapes, none can be misplaced.
    view.excluded.append(np.array([[0, 0], [90, 0], [0, 90]]))
    view.scaled((1088, 1920)), view.scaled((480, 854))
    with pytest.raises(InputError, match=r"640x480.*zones_v1\.json.*1280x720"):
        view.scaled((480, 640))


def test_zones_drawn_in_labelme(tmp_path):
    shapes = [
        shape("Bar", [[48, 64], [0, 0]], "rectangle", "12,5 m²"),
        shape("bar ", [[0, 64], [48, 64], [48, 128], [0, 128]], description="by door 2"),
        shape("stage (40 m2)", [[140, 64], [170, 64]], "circle"),
        shape("Exclude", BOX, "rectangle"),
        shape("head", [[5, 5]], "point"),
    ]
    view = Zones(save_labelme(tmp_path / "a.json", shapes)).find("any camera")
    counts = ZoneMasks(view, (128, 192)).counts(np.ones((128, 192)))
    assert list(counts) == ["Bar", "stage"] and len(view.excluded) == 1
    assert astuple(counts["Bar"])[:2] == (48 * 128, 48 * 128 / 12.5)
    assert astuple(counts["stage"])[:2] == pytest.approx((np.pi * 900, np.pi * 900 / 40), rel=0.01)


def test_one_cameras_drawing_is_not_put_on_another(tmp_path):
    path = save_labelme(tmp_path / "zones/north.json", [])
    cameras = find_cameras(["north=webcam:0", "south=webcam:1"])
    for zones, counted in [(path, cameras), (path.parent, cameras[1:]), (path.parent, cameras)]:
        with pytest.raises(InputError, match="no zones for 'south', only for north"):
            Zones(zones).of_cameras(counted)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ([shape("exclude", BOX, "line")], "encloses nothing"),
        ([shape("a", BOX, "line")] * 2, "a name of its own"),
        ([shape("a", [[0, 0], [0.5, 0.9]], "line")], "in pixels"),
        ([shape("a", BOX, "rectangle", "capacity 1,200")], "plain digits"),
        ([shape("a", [[0, 0], [5, 5], [9, 9]])], "encloses nothing"),
        ([shape("a", [[0, 0], [0.5, 0.9]], "rectangle")], "in pixels"),
        ([shape("a", [[0, 0], [1280, 720]], "rectangle")], "does not lie on"),
        ([shape("", BOX, "rectangle")], "no name"),
        ([shape("a", BOX, "rectangle", "5")] * 2, "two areas"),
        ([shape("a", BOX, "rectangle")] * 201, "at most 200"),
        *(([shape("a", BOX, "rectangle", t)], "cannot read") for t in ("1,200", "9 sq ft", "0")),
    ],
)
def test_bad_drawings(tmp_path, shapes, cause):
    with pytest.raises(InputError, match=rf"a\.json: .*{cause}"):
        Zones(save_labelme(tmp_path / "a.json", shapes))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 3', "version 3"),
        ("exclude", "excluded", "unknown field `excluded`"),
        ("12.5", "-1", "area_m2"),
        ("south", "North", "too; keep one"),
        ("[192, 128]", "[128, 192]", "width and height"),
    ],
)
def test_bad_zones_files(tmp_path, old, new, cause):
    (tmp_path / "a.json").write_text(json.dumps(json.loads(ZONES.read_text())).replace(old, new, 1))
    with pytest.raises(InputError, match=rf"a\.json: .*{cause}"):
        Zones(tmp_path / "a.json")


def test_version_2_has_lines_and_capacities_and_is_written_back(tmp_path):
    sample = ZONES.with_name("zones_v2.json")
    view = Zones(sample).find("north").scaled((256, 384))
    assert view.name == "North" and view.lines["door"].tolist() == [[200, 256], [200, 0]]
    assert [(len(z.polygons), z.capacity) for z in view.zones.values()] == [(1, 30), (2, None)]
    write_zones(tmp_path / "a.json", Zones(sample).views.values())
    assert json.loads((tmp_path / "a.json").read_text()) == json.loads(sample.read_text())
    view.lines["dot"] = np.zeros((2, 2))
    with pytest.raises(InputError, match="'dot' does not lie on"):
        write_zones(tmp_path / "a.json", [view])
    assert list(Zones(tmp_path / "a.json").find("north").lines) == ["door"]


def test_lines_capacities_and_masks_drawn_in_labelme(tmp_path):
    shapes = [
        shape("door", [[90, 100], [90, 5]], "line"),
        shape("bar", BOX, "rectangle", "12,5 m2, capacity: 30"),
        shape("stage (capacity 8)", BOX, "rectangle"),
        shape("exclusive lounge", BOX, "rectangle"),
        *(shape(name, BOX, "rectangle") for name in ("exclude mirror", "TV (Ignored)", "exclude2")),
    ]
    view = Zones(save_labelme(tmp_path / "a.json", shapes)).find("a")
    assert view.lines["door"].tolist() == [[90, 100], [90, 5]] and len(view.excluded) == 3
    facts = {name: (zone.area_m2, zone.capacity) for name, zone in view.zones.items()}
    assert facts == {"bar": (12.5, 30), "stage": (None, 8), "exclusive lounge": (None, None)}


def test_a_named_camera_does_not_get_a_file_called_after_another(tmp_path):
    path = save_labelme(tmp_path / "north.json", [])
    assert Zones(path).find("monday").name == "north"
    with pytest.raises(InputError, match=r"no zones for 'south'.*call the file south\.json"):
        Zones(path).find("south", named=True)
    for name in ("south", "zones", "south_gate", "IMG_0412"):
        path = path.rename(path.with_stem(name))
        assert Zones(path).find("south", named=True).name == name
