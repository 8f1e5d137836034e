"""Every packaged config takes a training step and predicts, on a real Runner and real files."""

import copy
import gc
import math
import uuid
from pathlib import Path

import pytest
import torch
import yaml
from fixtures.counting import ROOT, write_scene
from fixtures.detector import write_domain
from fixtures.public_set import write_model_labels, write_public_sets
from mmengine.config import Config

from mmdgcl import compat
from mmdgcl.apis.sweep import Sweep
from mmdgcl.checkpoint.description import build_described, describe
from mmdgcl.config_tree import parts
from mmdgcl.engine.config import load_config
from mmdgcl.engine.runner import Runner, build_runner
from mmdgcl.registry import HOOKS
from mmdgcl.tasks import is_counter

FOLDER = ROOT / "configs"
NAMES = [p.relative_to(FOLDER).as_posix()[:-3] for p in sorted(FOLDER.glob("[!_]*/**/*.py"))]
SMALL = {
    **dict.fromkeys(("nms_pre", "max_per_img", "num"), 4),
    **dict.fromkeys(("fc_out_channels", "feat_channels"), 16),
    "size": 64,
    "size_range": (32, 64),
    "pretrained": False,
    "num_workers": 0,
}
BUILT, STEPPED = {}, set()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    root = write_public_sets(tmp_path_factory.mktemp("data"))
    write_domain(root / "boxes", 250, 2)
    for n in range(3):
        points = write_scene(root / f"points/{n}.jpg", n, 5)
        (root / f"points/{n}.csv").write_text("x,y\n" + "".join(f"{x},{y}\n" for x, y in points))
    write_model_labels(root)
    build = Runner.build_model

    def build_once(runner, model):
        # One at a time, since configs that share a model are mostly neighbours.
        if (key := repr(model)) not in BUILT:
            BUILT.clear()
            BUILT[key] = build(runner, model)
            BUILT[key].init_weights()
        return BUILT[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMDGCL_DATA", str(root))
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setattr(Runner, "build_model", build_once)
        patch.setattr(Runner, "_init_model_weights", lambda _: None)
        # Laying out the config and describing the machine take longer than a step.
        patch.setattr(Config, "pretty_text", "")
        patch.setattr(Runner, "_log_env", lambda *_: None)
        # MMEngine collects garbage for each data set; this spares it all that is imported.
        compat.install()
        gc.freeze()
        yield root
    gc.unfreeze()
    BUILT.clear()


def first_stage(cfg):
    """A continual config's source training, with the hooks of its method `ewc`."""
    section = cfg.pop("continual")
    sets = (section.get("domains") or {}).get(section["order"][0]) or section["folder"]
    cfg.train_dataloader.dataset = sets["train"]
    cfg.val_dataloader.domains = dict(old=dict(sets["val"], indices=1))
    if "ewc" in (section.get("methods") or {}):
        cfg.default_hooks.ewc = dict(type="mmdgcl.EWCHook", snapshot="to be taken")


def shrunk(cfg, site, keep_backbone=True):
    cfg = copy.deepcopy(cfg)
    if "continual" in cfg:
        first_stage(cfg)
    if not (cfg.get("test_cfg") or cfg.get("val_cfg")):
        scoring = load_config("own_data/finetune")
        cfg.update({key: scoring[key] for key in ("test_cfg", "test_dataloader", "test_evaluator")})
    if not keep_backbone:
        cfg.model.backbone = dict(
            type="TimmBackbone", name="test_resnet", norms=cfg.model.backbone.get("norms")
        )
        cfg.model.backbone.pretrained = False
        if cfg.model.neck.type == "MPCountDecoder":
            cfg.model.neck.widths = [(8, 8)] * len(cfg.model.neck.widths)
    loaders = [cfg.get(f"{mode}_dataloader") for mode in ("train", "val", "test")]
    for part in list(parts([cfg.model, *loaders])):
        part.update({key: SMALL[key] for key in SMALL if part.get(key)})
        kind = str(part.get("type"))
        if str(part.get("name")).startswith("vgg"):
            part["options"] = dict(mlp_ratio=0.001)  # Of the classifier, which is dropped.
        if kind.endswith("Resize"):
            part["scale"] = (96, 72)
        if (part.get("init_cfg") or {}).get("type") == "Pretrained":
            part["init_cfg"] = None
        if kind.endswith(
            ("PointsDataset", "CocoPedestrianDataset")
        ) and "model_labels" not in part.get("ann_file", ""):
            part["data_root"] = str(site / ("points" if "Points" in kind else "boxes"))
    on_crops = is_counter(cfg.model) or "steps" in (cfg.train_dataloader.get("batch_sampler") or {})
    cfg.train_dataloader.update(batch_size=2 if on_crops else 1)
    scored = cfg.get("test_dataloader") or cfg.val_dataloader
    for dataset in filter(None, scored.domains.values()):
        dataset["indices"] = 1
    cfg.update(
        work_dir=str(site / "work"),
        load_from=None,
        log_level="ERROR",
        train_cfg=dict(cfg.train_cfg, max_epochs=1, val_begin=2, val_interval=2),
    )
    if on_crops:
        cfg.train_dataloader.batch_sampler.steps = 1
    else:
        cfg.train_dataloader.dataset.indices = 1
    cfg.default_hooks.checkpoint = None
    if any(str(hook.get("type")).endswith("AverageHook") for hook in parts(cfg.default_hooks)):
        cfg.load_from = str(site / "first.pth")
    for schedule in cfg.get("param_scheduler") or ():
        if schedule.type == "OneCycleLR":
            schedule.total_steps = 10
    return cfg


def step(cfg, ewc=None):
    cfg = copy.deepcopy(cfg)
    cfg.experiment_name, cfg.default_hooks.ewc = uuid.uuid4().hex, ewc
    runner = build_runner(cfg)
    if cfg.load_from:
        torch.save({"state_dict": runner.model.state_dict()}, cfg.load_from)
    runner.model.train()
    trained = {name: w for name, w in runner.model.named_parameters() if w.requires_grad}
    waiting = set(trained)
    hooks = [
        weight.register_post_accumulate_grad_hook(lambda _, name=name: waiting.discard(name))
        for name, weight in trained.items()
    ]
    runner.train()
    for hook in hooks:
        hook.remove()
    assert runner.iter == 1 and 0 < runner.message_hub.get_scalar("train/loss").current() < math.inf
    # Several processes could not train a model with an unused weight.
    assert not waiting
    return runner


def run(cfg):
    """The names of what training logs and of what testing scores."""
    hook, key = cfg.default_hooks.get("ewc") or {}, repr(cfg.model)
    if hook.get("snapshot") and key not in STEPPED:
        saving = dict(type="mmdgcl.EWCHook", save_to="old.safetensors", max_images=1, rank=0)
        assert "train/loss_ewc" not in step(cfg, saving).message_hub.log_scalars
        snapshot = Path(cfg.work_dir, "old.safetensors")
        runner = step(cfg, dict(hook, snapshot=str(snapshot)))
        assert "train/loss_ewc" in runner.message_hub.log_scalars
        snapshot.unlink()
        STEPPED.add(key)
    else:
        if hook:
            HOOKS.build(hook)
        runner = step(cfg)
    scores = runner.test() if cfg.get("test_cfg") else runner.val()
    assert scores and all(map(math.isfinite, scores.values()))
    return {*scores, *runner.message_hub.log_scalars}


@pytest.mark.parametrize("name", NAMES)
def test_a_config_trains_and_predicts(site, name):
    cfg = load_config(name)
    if "sweep" in cfg:
        sweep = Sweep.load([name])
        for cell in sweep.cells():
            if "continual" in cell.cfg:
                # The detectors of these tables are configs of their own.
                assert cell.cfg.filename.removeprefix(f"{FOLDER}/")[:-3] in NAMES
                assert set(cell.cfg.continual.order) <= set(cell.cfg.continual.domains)
                continue
            found = run(shrunk(cell.cfg, site, keep_backbone=False))
            prefix = f"{cell.across}/" if cell.across else ""
            wanted = {c.removeprefix(prefix) for c in sweep.columns if c.startswith(prefix)}
            assert wanted and wanted <= found
    elif "model" in cfg:
        best = (cfg.default_hooks.get("checkpoint") or {}).get("save_best")
        assert not best or "continual" in cfg or cfg.val_dataloader.domains[best.split("/")[0]]
        run(shrunk(cfg, site))
    else:
        # A recipe of hooks, for other configs to inherit.
        hooks = parts(cfg.get("default_hooks") or cfg.to_dict())
        assert all(HOOKS.get(part["type"]) for part in hooks if "type" in part)


def first_losses(table, site):
    """Each row's model, and its losses on one batch under one seed."""
    views = torch.rand(2, 2, 3, 64, 64, generator=torch.manual_seed(0)) * 255
    views[:, 1] = views[:, 0].lerp(views[:, 1], 0.3)
    target = torch.zeros(2, 1, 64, 64)
    target[..., :20, :20] = 0.01
    rows = {}
    for cell in Sweep.load([f"mpcount/{table}"]).cells():
        torch.manual_seed(0)
        model = build_described(describe(shrunk(cell.cfg, site, False).model), "a test")
        rows[cell.row] = model, {k: v.item() for k, v in model.loss(views, target).items()}
    totals = [sum(v for k, v in losses.items() if "loss" in k) for _, losses in rows.values()]
    assert len(set(totals)) == len(totals)
    return rows


def test_each_component_row_has_the_parts_that_it_names(site):
    rows = first_losses("table3", site)
    assert len(rows) == 9
    for name, (model, losses) in rows.items():
        signs = dict(CEM="masked_share", ACL="loss_consistency", PC="loss_patch")
        found = {part for part, key in signs.items() if key in losses}
        assert found | ({"AMB"} if model.memory else set()) == set(name.split("+")) - {"none"}


def test_a_higher_threshold_masks_less(site):
    shares = [losses["masked_share"] for _, losses in first_losses("table4", site).values()]
    assert shares == sorted(set(shares), reverse=True) and len(shares) == 5


def test_the_memory_has_each_rows_size(site):
    for name, (model, _) in first_losses("table5", site).items():
        assert name == "M={1} C={0}".format(*model.memory.bank.shape)


@pytest.mark.parametrize("folder", ["mpcount", "ewc"])
def test_the_readme_and_the_metafile_name_every_config(folder):
    names = {path.name for path in (FOLDER / folder).glob("*.py")}
    models = yaml.safe_load((FOLDER / folder / "metafile.yml").read_text())["Models"]
    tables = {name for name in names if name.startswith("table")}
    assert {Path(model["Config"]).name for model in models} == names - tables
    assert all(f"({name})" in (FOLDER / folder / "README.md").read_text() for name in names)
