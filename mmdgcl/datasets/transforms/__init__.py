"""The transforms of counting pipelines. Each updates a dict with the keys below.

img      (height, width, 3) RGB bytes; never changed in place, since it may be cached
points   (heads, 2) x and y
head_sizes  (heads,) heights in pixels, after LoadHeadSizes
masks    polygons around unlabelled regions, which LoadScene blanks; optional
img2     the second view, after SecondView
density  (height, width), after DensityTarget
"""

from mmdgcl.datasets.transforms import formatting, geometric, negatives, person_crop, photometric

__all__ = ["formatting", "geometric", "negatives", "person_crop", "photometric"]
