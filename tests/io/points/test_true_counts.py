import pytest
from fixtures.box import write_blank

from mmdgcl.errors import InputError
from mmdgcl.io.points.counts import find_true_counts


@pytest.fixture
def read(tmp_path):
    for name in ("north/1.jpg", "north/2.jpg", "south/1.jpg"):
        write_blank(tmp_path / name, (8, 8))

    def read(text):
        (tmp_path / "counts.csv").write_text(text)
        return find_true_counts(tmp_path)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "image,count\nsouth/1.jpg,0\nnorth/1.jpg,12\n",
        "On Monday\n\nFile name;Number of people\nnorth\\1.JPG;12,0\n;\nsouth/1;0\nTotal;12",
        "camera\timage\tpeople\nnorth\t1.jpg\t12\nsouth\t1.jpg\t0\nnorth\t2.jpg\t\n",
        "path,count,status,True count\n/a/north/1.jpg,9.5,ok,12\n/a/south/1.jpg,1.5,ok,0\n",
    ],
)
def test_tables_as_people_save_them(read, tmp_path, text):
    found = read(text)
    assert list(found.counts.items()) == [
        (tmp_path / "north/1.jpg", 12),
        (tmp_path / "south/1.jpg", 0),
    ]
    assert found.unlabelled == [tmp_path / "north/2.jpg"]


def test_zones_and_cameras(read, tmp_path):
    found = read("image,camera,zone,count\n2.jpg,Gate,,7\n2.jpg,Gate,door,3\n")
    image = tmp_path / "north/2.jpg"
    assert (found.counts, found.zones) == ({image: 7}, {image: {"door": 3}})
    assert found.cameras == {image: "Gate"}


@pytest.mark.parametrize(
    "text", ["image,x,y,count\n2.jpg,1,1,1\n", "path,count,status\nnorth/2.jpg,9,ok\n", "Read me"]
)
def test_points_and_our_own_counts_are_not_true_counts(read, text):
    assert read(text) is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("3.jpg,4", "line 2: there is no image '3.jpg'"),
        ("1.jpg,4", "fits both"),
        ("2.jpg,-1", "line 2: -1 is no number of people"),
        ("2.jpg,about 40", "line 2: 'about 40'"),
        ("2.jpg,1,200", "3 values where 2 belong"),
        ("2.jpg,4\n2.jpg,5", "line 3: '2.jpg' has the counts 4 and 5"),
        ("2.jpg,1.200\nsouth/1.jpg,900", "thousands mark"),
        ("2.jpg,", "no row has a count"),
    ],
)
def test_bad_rows_are_named(read, rows, message):
    with pytest.raises(InputError, match=message):
        read(f"image,count\n{rows}\n")


def test_one_of_two_tables_is_chosen(read, tmp_path):
    (tmp_path / "north/counts.csv").write_text("image,count\n2.jpg,4\n")
    with pytest.raises(InputError, match="--labels"):
        read("image,count\n2.jpg,5\n")
    assert list(find_true_counts(tmp_path, "north/counts.csv").counts.values()) == [4]
