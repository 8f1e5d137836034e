"""Data sets of pedestrians, in the form that MMDetection's pipelines expect."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmdgcl import compat
from mmdgcl.datasets.holdout import HoldoutDataset
from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.io.boxes import Truth, to_xyxy
from mmdgcl.io.boxes.labels import label_folder, read_truth, with_image_sizes
from mmdgcl.io.class_names import PERSON, find_class, is_ignore_region
from mmdgcl.io.labels.citypersons import in_city_folder
from mmdgcl.registry import DATASETS


@DATASETS.register_module()
class PedestrianDataset(HoldoutDataset):
    """Bounding boxes in any label format. Classes are matched by name to `metainfo["classes"]`.

    Each instance has `bbox` (x1, y1, x2, y2), `bbox_label`, `ignore_flag`, `height` and
    `visibility`. Boxes of other classes are left out. Images without people are kept.

    Args:
        ann_file: A file or folder of labels. By default they lie beside the images, or in a twin
            folder such as `labels` or `Annotations`.
        data_prefix: `dict(img=FOLDER)`, the folder of images below `data_root`.
        labels_are: What the labels mean, where their files do not say, such as `xyxy`.
        class_names: The names of YOLO's class numbers, if no `classes.txt` or `data.yaml` has them.
        unlabelled_is_empty: Take an image without a label file for an empty scene.
        backend_args: Must be None, as in MMDetection's configs: files are read from disk.

    Raises:
        InputError: The labels or images are missing or faulty, or an argument is malformed.
    """

    METAINFO = {"classes": (PERSON,)}
    EXPECTED = "labels as `ann_file`, and their images under data_prefix['img']"

    def __init__(
        self,
        ann_file: str = "",
        *,
        data_prefix: Mapping[str, str] | None = None,
        labels_are: str | Sequence[str] | None = None,
        class_names: Sequence[str] | None = None,
        unlabelled_is_empty: bool = False,
        backend_args: None = None,
        **kwargs: Any,
    ) -> None:
        self.labels_are, self.class_names = labels_are, class_names
        self.unlabelled_is_empty = unlabelled_is_empty
        if backend_args:
            raise InputError(f"{type(self).__name__} reads from disk; set backend_args=None.")
        prefix = dict(data_prefix or {"img": ""})
        if "img" not in prefix:
            raise InputError(f"data_prefix is {prefix}; expected dict(img='FOLDER OF IMAGES').")
        if kwargs.get("pipeline"):
            compat.install()  # mmdet's transforms import MMCV's ops.
        super().__init__(ann_file=ann_file, data_prefix=prefix, **kwargs)

    @property
    def labelled_classes(self) -> tuple[str, ...]:
        """The classes that the file labels at all, spelled as in `metainfo` if they are there."""
        self.full_init()
        return self._labelled_classes

    @property
    def image_folder(self) -> Path:
        """The folder that the images' names start from."""
        return Path(self.data_prefix["img"])

    def read_labels(self) -> Truth:
        """Return the boxes of all the images, with names relative to `image_folder`."""
        images = self.image_folder
        self.ann_file: str = self.ann_file or str(label_folder(self._existing(images)))
        options = self.unlabelled_is_empty, self.labels_are, self.class_names
        return read_truth(self._existing(self.ann_file), images, *options)

    def _existing(self, path: str | Path) -> Path:
        if not path or not Path(path).exists():
            raise MissingDataError(
                f"{Path(path).absolute() if path else 'ann_file'}: not found. "
                f"{type(self).__name__} expects {self.EXPECTED}."
            )
        return Path(path)

    def load_data_list(self) -> list[dict]:
        """Return each image of this part, with its `instances`."""
        truth = self.read_labels()
        paths = [self._existing(self.image_folder / name) for name in truth.names]
        truth = with_image_sizes(truth, self.image_folder)
        infos = [
            {"img_path": str(path), "img_id": id_, "height": h, "width": w, "instances": instances}
            for path, id_, (h, w), instances in zip(
                paths, truth.ids, truth.sizes_hw.tolist(), self._instances(truth), strict=True
            )
        ]
        return self._own_part(infos)

    def _instances(self, truth: Truth) -> list[list[dict]]:
        classes = self._metainfo["classes"]
        found = [(name, find_class(name, classes)) for name in truth.labelled_classes()]
        if all(index is None for _, index in found):
            raise InputError(
                f"{self.ann_file}: labels {truth.labelled_classes()}, and none of {list(classes)}; "
                "name its classes in metainfo=dict(classes=...)."
            )
        spelled = (name if index is None else classes[index] for name, index in found)
        self._labelled_classes = tuple(dict.fromkeys(spelled))

        labels = [find_class(name, classes) for name in truth.classes]
        regions = [is_ignore_region(name) for name in truth.classes]
        region_label = find_class(PERSON, classes) or 0
        instances: list[list[dict]] = [[] for _ in truth.ids]
        columns = truth.image, to_xyxy(truth.xywh), truth.label, truth.ignore, truth.height
        for image, xyxy, kind, ignore, height, visibility in zip(
            *(column.tolist() for column in (*columns, truth.visibility)), strict=True
        ):
            label = labels[kind]
            if label is None and regions[kind]:
                label, ignore = region_label, True
            # A box without area would make the regression targets infinite.
            if label is not None and (self.test_mode or (xyxy[2] > xyxy[0] and xyxy[3] > xyxy[1])):
                instances[image].append(
                    {
                        "bbox": xyxy,
                        "bbox_label": label,
                        "ignore_flag": int(ignore),
                        "height": height,
                        "visibility": visibility,
                    }
                )
        return instances

    def filter_data(self) -> list[dict]:
        """Apply MMDetection's `filter_cfg` (`filter_empty_gt` and `min_size`), off by default."""
        if self.test_mode or not self.filter_cfg:
            return self.data_list
        keep_empty = not self.filter_cfg.get("filter_empty_gt", False)
        return [
            info
            for info in self.data_list
            if min(info["height"], info["width"]) >= self.filter_cfg.get("min_size", 0)
            and (keep_empty or any(not box["ignore_flag"] for box in info["instances"]))
        ]

    def get_cat_ids(self, idx: int) -> list[int]:
        """Return the labels of an image's boxes, for MMDetection's samplers."""
        instances = self.get_data_info(idx)["instances"]
        return [box["bbox_label"] for box in instances if not box["ignore_flag"]]


@DATASETS.register_module()
class CityPersonsDataset(PedestrianDataset):
    """The CityPersons data set. Riders, sitting people and groups are ignore regions."""

    HOLDOUT_BY = "shuffle"
    EXPECTED = (
        "CityPersons' anno_SPLIT.mat, val_gt.json or gtBboxCityPersons/SPLIT as `ann_file`, and "
        "Cityscapes' leftImg8bit/SPLIT, with a folder for each city, as data_prefix['img']"
    )

    def read_labels(self) -> Truth:
        """Return the boxes, with each image in its city's folder."""
        truth = super().read_labels()
        return replace(truth, names=[in_city_folder(name) for name in truth.names])


@DATASETS.register_module()
class CrowdHumanDataset(PedestrianDataset):
    """The CrowdHuman data set, with its full-body boxes."""

    HOLDOUT_BY = "shuffle"
    EXPECTED = (
        "CrowdHuman's annotation_SPLIT.odgt as `ann_file`, and the folder Images from its "
        "archives as data_prefix['img']"
    )


@DATASETS.register_module()
class CocoPedestrianDataset(PedestrianDataset):
    """Pedestrians labelled in COCO JSON.

    `iscrowd` and `ignore` mark ignore regions, and `vis_ratio` is used if present.
    """

    EXPECTED = "COCO JSON as `ann_file`, and each image that it lists under data_prefix['img']"


@DATASETS.register_module()
class YoloDataset(PedestrianDataset):
    """Pedestrians labelled in YOLO text.

    `ann_file` is the folder of labels; by default the images' twin, `labels`.
    """

    EXPECTED = "a folder of images as data_prefix['img'], and one of YOLO text as `ann_file`"
