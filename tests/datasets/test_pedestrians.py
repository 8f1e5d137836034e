import pytest
from fixtures.box import coco_labels, write_blank, write_citypersons_mat, write_json, write_lines
from mmengine.registry import DefaultScope

from mmdgcl.errors import InputError, MissingDataError
from mmdgcl.registry import DATASETS

BOX = [10, 20, 40, 100]
TRAIN_PIPELINE = [
    dict(type="mmdgcl.LoadUprightImage"),
    dict(type="mmdet.LoadAnnotations"),
    dict(type="mmdet.PackDetInputs"),
]


def build(root, kind, **options):
    with DefaultScope.overwrite_default_scope("mmdgcl"):
        return DATASETS.build(dict(type=kind, data_root=str(root), **options))


def coco_set(root, images, categories=("person",), **options):
    for name in images:
        write_blank(root / name)
    write_json(root / "a.json", coco_labels(images, categories))
    return build(root, "CocoPedestrianDataset", ann_file="a.json", **options)


def citypersons(root, form):
    names = ["ulm_0_1_leftImg8bit.png", "ulm_0_2_leftImg8bit.png"]
    for name in names:
        write_blank(root / "leftImg8bit/val/ulm" / name, (1024, 2048))
    rows = [[1, *BOX, 0, 10, 20, 40, 50], [2, *BOX, 0, *BOX]]
    write_citypersons_mat(root / "anno_val.mat", dict(zip(names, (rows, []), strict=True)))
    boxes = [{"bbox": BOX, "vis_ratio": 0.5, "height": 100}, {"bbox": BOX, "ignore": 1}]
    labels = coco_labels(dict(zip(names, (boxes, []), strict=True)), ["pedestrian"], (1024, 2048))
    for image in labels["images"]:
        image["im_name"] = image.pop("file_name")
    write_json(root / "val_gt.json", labels)
    kinds = {1: "pedestrian", 2: "rider"}
    objects = [{"label": kinds[row[0]], "bbox": row[1:5], "bboxVis": row[6:]} for row in rows]
    for number, listed in ((1, objects), (2, [])):
        file = root / f"gtBboxCityPersons/val/ulm/ulm_0_{number}_gtBboxCityPersons.json"
        write_json(file, {"imgHeight": 1024, "imgWidth": 2048, "objects": listed})
    return dict(kind="CityPersonsDataset", ann_file=form, data_prefix=dict(img="leftImg8bit/val"))


def crowdhuman(root, form):
    for name in ("1,a", "2,b"):
        write_blank(root / f"Images/{name}.jpg")
    boxes = [{"tag": "person", "fbox": BOX, "vbox": [10, 20, 40, 50]}, {"tag": "mask", "fbox": BOX}]
    write_lines(root / form, [{"ID": "1,a", "gtboxes": boxes}, {"ID": "2,b", "gtboxes": []}])
    return dict(kind="CrowdHumanDataset", ann_file=form, data_prefix=dict(img="Images"))


@pytest.mark.parametrize(
    ("layout", "form"),
    [
        (citypersons, "anno_val.mat"),
        (citypersons, "val_gt.json"),
        (citypersons, "gtBboxCityPersons/val"),
        (crowdhuman, "annotation_val.odgt"),
    ],
)
def test_sets_as_downloaded_feed_mmdet(tmp_path, layout, form):
    dataset = build(tmp_path, pipeline=TRAIN_PIPELINE, **layout(tmp_path, form))
    info = dataset.get_data_info(0)
    assert info["instances"][0] == dict(
        bbox=[10, 20, 50, 120], bbox_label=0, ignore_flag=0, height=100, visibility=0.5
    )
    assert dataset.labelled_classes == ("person",)
    busy, empty = dataset[0], dataset[1]
    assert busy["inputs"].shape == (3, info["height"], info["width"])
    assert busy["inputs"][:, 0, 0].tolist() == pytest.approx([0, 100, 200], abs=2)  # BGR
    for item, boxes in ((busy, 1), (empty, 0)):
        sample = item["data_samples"]
        assert len(sample.gt_instances) == len(sample.ignored_instances) == boxes


def test_classes_match_by_name(tmp_path):
    boxes = [{"bbox": BOX, "category_id": i} for i in (1, 2, 3, 4)] + [[5, 5, 0, 9]]
    names = ["People", "dog", "CAR", "ignore region", "bus"]
    metainfo = dict(classes=("car", "bus", "pedestrian"))
    dataset = coco_set(tmp_path, {"a.jpg": boxes}, names, metainfo=metainfo)
    instances = dataset.get_data_info(0)["instances"]
    assert [(box["bbox_label"], box["ignore_flag"]) for box in instances] == [
        (2, 0),
        (0, 0),
        (2, 1),
    ]
    assert dataset.labelled_classes == ("pedestrian", "dog", "car")
    with pytest.raises(InputError, match=r"labels \['walker'\], and none of \['person'\]"):
        coco_set(tmp_path, {"a.jpg": [BOX]}, ["walker"])


def test_yolo_finds_its_labels(tmp_path):
    write_blank(tmp_path / "train/images/a.jpg")
    (tmp_path / "train/labels").mkdir()
    (tmp_path / "train/labels/a.txt").write_text("1 0.075 0.35 0.1 0.5\n0 0.5 0.5 0.5 0.5\n")
    options = dict(data_prefix=dict(img="train/images"), class_names=["car", "Person"])
    instances = build(tmp_path, "YoloDataset", **options).get_data_info(0)["instances"]
    assert [box["bbox"] for box in instances] == [[10, 20, 50, 120]]


def test_holdout_splits_the_images(tmp_path):
    def ids(**holdout):
        dataset = coco_set(tmp_path, {f"{i}.jpg": [BOX] for i in range(10)}, holdout=holdout)
        return [dataset.get_data_info(i)["img_id"] for i in range(len(dataset))]

    train, val = ids(part="train"), ids(part="val")
    assert len(ids(part="val", by="shuffle")) == 2
    assert sorted(train + val) == list(range(1, 11))
    assert ids(part="val", seed=1) != val
    with pytest.raises(InputError, match="holdout is"):
        ids(part="val", fracton=0.5)


def test_empty_images_go_only_on_request(tmp_path):
    images = {"a.jpg": [BOX], "b.jpg": []}
    assert len(coco_set(tmp_path, images)) == 2
    assert len(coco_set(tmp_path, images, filter_cfg=dict(filter_empty_gt=True))) == 1


def test_missing_data_says_where_and_what(tmp_path):
    with pytest.raises(MissingDataError, match=r"val\.odgt: not found.*Images"):
        build(tmp_path, "CrowdHumanDataset", ann_file="val.odgt")
    options = crowdhuman(tmp_path, "val.odgt")
    (tmp_path / "Images/2,b.jpg").unlink()
    with pytest.raises(MissingDataError, match=r"2,b\.jpg: not found"):
        build(tmp_path, **options)


def test_labels_made_at_another_size_are_refused(tmp_path):
    dataset = coco_set(tmp_path, {"a.jpg": [BOX]}, pipeline=TRAIN_PIPELINE)
    write_blank(tmp_path / "a.jpg", (400, 200))
    with pytest.raises(InputError, match="200x400 when upright, but was labelled at 400x200"):
        dataset[0]
