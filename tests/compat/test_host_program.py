"""What using the package does, and does not do, to the program around it."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import torch
from fixtures.counting import ROOT, tiny_config
from fixtures.detector import tiny_continual
from mmengine.registry import DefaultScope
from mmengine.registry import registry as lookup
from mmengine.runner import CheckpointLoader

from mmdgcl.checkpoint.models import load_model
from mmdgcl.compat.lone_process import as_lone_process
from mmdgcl.compat.patching import overridden
from mmdgcl.engine.runner import build_runner


def test_loading_in_several_threads_leaves_everything_as_it_was():
    def state():
        scope = DefaultScope.get_current_instance()
        allowed = set(torch.serialization.get_safe_globals())
        return lookup.get_object_from_string, scope and scope.scope_name, allowed

    before = state()
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(load_model, [ROOT / "tests/samples/counter_v1.pth"] * 8))
    assert len(models) == 8 and state() == before


def test_an_override_is_for_one_thread_and_one_block():
    original = torch.distributed.is_initialized
    with as_lone_process():
        assert torch.distributed.is_initialized() is False
    assert torch.distributed.is_initialized is original
    with overridden(json, "dumps", lambda value: "ours"), ThreadPoolExecutor(1) as other:
        assert (json.dumps(1), other.submit(json.dumps, 1).result()) == ("ours", "1")
    assert json.dumps(1) == "1"


def test_mmengines_loader_keeps_map_location_after_a_runner(tmp_path):
    build_runner(tiny_config("data", tmp_path, {"log_level": "ERROR"}))
    torch.save({"weight": torch.ones(1)}, tmp_path / "a.pth")
    assert CheckpointLoader.load_checkpoint(str(tmp_path / "a.pth"), "meta")["weight"].is_meta


def test_the_product_imports_no_mock():
    assert not [p for p in (ROOT / "mmdgcl").rglob("*.py") if "unittest" in p.read_text()]


MMDET_API = """
import sys, cv2, numpy as np, mmdgcl
mmdgcl.register_all_modules()
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmdgcl.apis import DetectInferencer

*configs, checkpoint, exported, photo, out = sys.argv[1:]
ours = DetectInferencer(exported, min_score=0, precision="fp32")(photo)[0].xyxy
assert len(ours)
for config, weights in zip(configs, (checkpoint, exported)):
    model = init_detector(config, weights, device="cpu")
    assert model.dataset_meta["classes"] == ("person",)
    for image in (photo, cv2.imread(photo)):
        found = inference_detector(model, image).pred_instances
        np.testing.assert_allclose(found.bboxes, ours, atol=0.05)
for config in (configs[0], None):
    found = DetInferencer(config, checkpoint, device="cpu")(photo, out_dir=out)
    np.testing.assert_allclose(found["predictions"][0]["bboxes"], ours, atol=0.05)
"""


def test_mmdetections_own_api_opens_our_configs_and_weights(tmp_path):
    from mmdgcl.checkpoint.models import save_safetensors

    cfg = tiny_continual(tmp_path, {"train_cfg.max_epochs": 1, "default_hooks.pseudo_labels": None})
    folder, root = cfg.pop("continual").folder, str(tmp_path / "day")
    cfg.test_pipeline = folder.val.pipeline
    cfg.dump(tmp_path / "without_test_loader.py")
    cfg.train_dataloader.dataset = dict(folder.train, data_root=root)
    cfg.val_dataloader.domains = {"day": dict(folder.val, data_root=root)}
    cfg.update(test_dataloader=cfg.val_dataloader, test_evaluator=cfg.val_evaluator)
    cfg.test_cfg = dict(type="mmdgcl.DomainTestLoop")
    cfg.dump(tmp_path / "with_domains.py")
    build_runner(cfg).train()
    save_safetensors(*load_model(tmp_path / "work/epoch_1.pth"), tmp_path / "a.safetensors")
    names = "with_domains.py without_test_loader.py work/epoch_1.pth a.safetensors"
    arguments = [tmp_path / name for name in f"{names} day/images/val0.png out".split()]
    subprocess.run([sys.executable, "-c", MMDET_API, *arguments], check=True)
    assert (tmp_path / "out/vis/val0.png").is_file()
