"""One image's labels and predictions."""

from mmengine.structures import BaseDataElement


class CountDataSample(BaseDataElement):
    """The ground truth and prediction of one image. Each field is present once it is known.

    gt_points      (heads, 2) x and y in the pipeline's output image
    gt_count       the number of labelled points
    gt_head_sizes  (heads,) their heights in pixels; only to train a `MultiScaleCounter`
    gt_density     (1, height, width) people per pixel; in training only
    pred_count     the predicted number of people
    pred_map       a `CountMap`, which gives the density and the head positions
    pred_patches   (rows, columns) the probability that a patch holds a head; with a patch head
    """
