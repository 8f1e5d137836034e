import hashlib

from hypothesis import given
from hypothesis import strategies as st

from mmdgcl.functional.splits import split_indices

NAMES = [f"north/{i}.jpg" for i in range(200)]


def held(names, **options):
    return {names[i] for i in split_indices(names, **options)[1]}


@given(st.sets(st.sampled_from(NAMES), max_size=50), st.integers(0, 99))
def test_an_image_keeps_its_side(gone, seed):
    rest = [name for name in reversed(NAMES) if name not in gone]
    assert held(rest, seed=seed) == held(NAMES, seed=seed) - gone


def test_the_split_by_name_is_frozen():
    # Below a quarter: the hash's first hexadecimal digit is 0 to 3.
    low = {n for n in NAMES if hashlib.sha256(f"7/{n[:-4]}".encode()).hexdigest()[0] in "0123"}
    assert held(NAMES, fraction=0.25, seed=7) == low
    renamed = [name.replace("north/", "North\\").replace("jpg", "png") for name in NAMES]
    assert split_indices(renamed) == split_indices(NAMES)


def test_the_shuffle_and_the_last():
    # NumPy's RandomState(0).permutation(10) starts with 2 and 8.
    assert split_indices(NAMES[:10], by="shuffle")[1] == [2, 8]
    assert split_indices(NAMES[:10], 0.3, by="last")[1] == [7, 8, 9]


@given(st.integers(2, 30), st.floats(0.01, 0.99), st.sampled_from(["name", "shuffle", "last"]))
def test_each_image_is_on_one_side_and_no_side_is_empty(n, fraction, by):
    train, val = split_indices(NAMES[:n], fraction, by=by)
    assert train and val and sorted(train + val) == list(range(n))
