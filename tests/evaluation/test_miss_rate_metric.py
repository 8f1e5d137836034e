import pytest
import torch
from fixtures.box import coco_labels, crowd, write_blank, write_json, write_lines
from mmengine.evaluator import Evaluator
from mmengine.model import BaseModel
from mmengine.runner import Runner
from mmengine.structures import InstanceData

from mmdgcl import compat
from mmdgcl.apis.evaluate import evaluate_files
from mmdgcl.errors import InputError
from mmdgcl.evaluation.domains import bind_evaluator
from mmdgcl.evaluation.metrics.miss_rate import META_KEYS, MissRateMetric

TALL, SHORT, CAR = [10, 20, 40, 100], [200, 20, 20, 60], [300, 20, 90, 60]


def predictions(boxes, scores, labels=None):
    xyxy = torch.tensor([[x, y, x + w, y + h] for x, y, w, h in boxes]).reshape(-1, 4)
    labels = torch.tensor(labels or [0] * len(boxes))
    return InstanceData(bboxes=xyxy.float(), scores=torch.tensor(scores), labels=labels)


class Replay(BaseModel):
    """Answers with the detections that it is given for each image id."""

    def __init__(self, answers):
        super().__init__()
        self.answers = answers

    def forward(self, inputs, data_samples, mode):
        for sample in data_samples:
            sample.pred_instances = self.answers[sample.img_id]
        return data_samples


def run_test_loop(tmp_path, dataset, answers, meta_keys=META_KEYS, bind=False, **metric):
    pipeline = [
        dict(type="LoadUprightImage"),
        dict(type="mmdet.Resize", scale=(32, 32), keep_ratio=True),
        dict(type="mmdet.PackDetInputs", meta_keys=meta_keys),
    ]
    dataset = dict(dataset, data_root=str(tmp_path), pipeline=pipeline, test_mode=True)
    runner = Runner(
        model=Replay(answers),
        work_dir=str(tmp_path / "run"),
        test_dataloader=dict(
            batch_size=4, dataset=dataset, sampler=dict(type="DefaultSampler", shuffle=True)
        ),
        test_evaluator=dict(type="MissRateMetric", **metric),
        test_cfg={},
        default_scope="mmdgcl",
        experiment_name=tmp_path.name,
    )
    if bind:
        bind_evaluator(runner.test_evaluator, runner.test_dataloader.dataset)
    return runner.test()


@pytest.fixture
def street(tmp_path):
    images = {"a.jpg": [TALL, SHORT, {"bbox": CAR, "category_id": 2}], "empty.jpg": []}
    for name in images:
        write_blank(tmp_path / name)
    write_json(tmp_path / "val.json", coco_labels(images, ["Pedestrian", "car"]))
    classes = dict(classes=("car", "person"))
    return dict(type="CocoPedestrianDataset", ann_file="val.json", metainfo=classes)


def test_only_people_are_scored_and_undefined_keys_are_absent(tmp_path, street, capsys):
    answers = {
        1: predictions([TALL, SHORT, CAR], [0.5, 0.9, 0.9], [1, 0, 0]),
        2: predictions([], []),
    }
    metrics = run_test_loop(tmp_path, street, answers)
    # 51 of COCO's 101 points of recall lie at or below one half.
    coco = dict.fromkeys(["coco_ap", "coco_ap50", "coco_ap75"], 100 * 51 / 101)
    assert metrics == pytest.approx(dict(reasonable=50, small=100, all=50, bare=50, **coco))
    assert "heavy MR^-2 >= 50 0.2..0.65 0 undefined" in " ".join(capsys.readouterr().out.split())


def test_a_pipeline_without_the_truth_is_told_what_to_add(tmp_path, street):
    answers = {1: predictions([], []), 2: predictions([], [])}
    with pytest.raises(InputError, match=r"meta_keys=.*'instances'"):
        run_test_loop(tmp_path, street, answers, meta_keys=("img_id", "ori_shape"))


def test_mmdets_coco_data_set_keeps_ignore_regions_and_visibility(tmp_path):
    compat.install()
    hidden, region = [100, 20, 40, 100], [300, 20, 90, 150]
    boxes = [{"bbox": TALL}, {"bbox": SHORT}, {"bbox": hidden, "vis_ratio": 0.3}]
    boxes = [box | {"area": 1} for box in (*boxes, {"bbox": region, "ignore": 1})]
    labels = write_json(tmp_path / "val.json", coco_labels({"a.jpg": boxes}))
    write_blank(tmp_path / "a.jpg")
    dataset = dict(type="mmdet.CocoDataset", ann_file="val.json", data_prefix=dict(img=""))
    answers = {1: predictions([[310, 30, 40, 100], TALL], [0.9, 0.5])}
    with pytest.raises(InputError, match="`ann_file`"):
        run_test_loop(tmp_path, dataset, answers)
    for options in (dict(bind=True), dict(ann_file=str(labels))):
        scores = run_test_loop(tmp_path, dataset, answers, coco_ap=False, **options)
        assert (scores["reasonable"], scores["heavy"]) == pytest.approx((50, 100))


def test_an_untrained_detector_is_scored(tmp_path, street, capsys):
    answers = {1: predictions([[100, 20, 40, 100]] * 9, [0.5] * 9, [1] * 9), 2: predictions([], [])}
    people = [[10 + k, 20, 40, 100] for k in range(9)]
    write_json(tmp_path / "val.json", coco_labels({"a.jpg": people, "empty.jpg": []}))
    assert run_test_loop(tmp_path, street, answers, coco_ap=False)["reasonable"] == 100
    assert "Unless the detector is still untrained" in capsys.readouterr().out


def test_mistakes_show_before_any_image():
    with pytest.raises(InputError, match="did you mean"):
        MissRateMetric(subsets=["resonable"])
    with pytest.raises(InputError, match="no class 'person'"):
        Evaluator(MissRateMetric()).dataset_meta = dict(classes=["car"])


def test_metric_and_files_agree_with_mmdet_on_crowds(tmp_path):
    compat.install()
    from mmdet.evaluation import CrowdHumanMetric

    labels, results = crowd(30)
    truth = write_lines(tmp_path / "val.odgt", labels)
    oracle = CrowdHumanMetric(str(truth), metric=["AP", "MR", "JI"], num_ji_process=1)
    answers = {}
    for record in results:
        name, boxes = record["ID"], record["dtboxes"]
        write_blank(tmp_path / f"{name}.jpg", (480, 640))
        answers[name] = predictions([b["box"] for b in boxes], [b["score"] for b in boxes])
        sample = dict(img_id=name, ori_shape=(480, 640), pred_instances=answers[name].to_dict())
        oracle.process({}, [sample])
    theirs = oracle.compute_metrics(oracle.results)
    expected = {"mr": 100 * theirs["mMR"], "ap": 100 * theirs["mAP"], "ji": 100 * theirs["JI"]}
    assert all(10 < value < 95 for value in expected.values())

    dataset = dict(type="CrowdHumanDataset", ann_file="val.odgt")
    options = dict(protocol="crowdhuman", jaccard=True)
    from_loop = run_test_loop(tmp_path, dataset, answers, coco_ap=False, **options)
    from_files = evaluate_files(truth, write_lines(tmp_path / "r.json", results), **options).values
    # mmdet rounds to hundredths of a percent.
    assert from_loop == pytest.approx(expected, abs=0.0051)
    assert from_files == pytest.approx(expected, abs=0.0051)
