"""The scripts in tools/, as users run them."""

import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from fixtures.counting import ROOT, tiny_config, write_shanghaitech


def tool(name, *args, check=True, **env):
    command = [sys.executable] * name.endswith(".py") + [ROOT / "tools" / name, *map(str, args)]
    env = os.environ | {"PYTHON": sys.executable, "HF_HUB_OFFLINE": "1"} | env
    env["CUDA_VISIBLE_DEVICES"] = ""  # Two processes would need two GPUs.
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=600)
    assert (done.returncode == 0) == check, done.stdout[-2000:] + done.stderr[-4000:]
    return done


def scores(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A config that has been trained for an epoch on two processes, then resumed for another."""
    root = tmp_path_factory.mktemp("tools")
    write_shanghaitech(root, "train", 5)
    write_shanghaitech(root, "test", 5)
    options = {
        "model.density_head.activation": "softplus",
        "model.patch_head.threshold": 0.01,
        "holdout.fraction": 0.6,
        "train_dataloader.num_workers": 1,
    }
    tiny_config(root, root / "run", options).dump(root / "tiny.py")
    tool("dist_train.sh", root / "tiny.py", 2, "--amp", "--cfg-options", "train_cfg.max_epochs=1")
    tool("dist_train.sh", root / "tiny.py", 2, "--amp", "--resume")
    return root


@pytest.fixture(scope="module")
def alone(root):
    held_out = "test_dataloader.domains.shb"
    tool(
        *("test.py", root / "tiny.py", root / "run/epoch_2.pth", "--work-dir", root / "one"),
        *("--cfg-options", f"{held_out}.part=A", f"{held_out}.split=train"),
        *(f"{held_out}.holdout.part=val",),
    )
    return scores(root / "one")


def test_the_second_run_continued_the_first(root):
    assert torch.load(root / "run/epoch_2.pth", weights_only=True)["meta"]["iter"] == 2
    assert "resumed epoch: 1" in max(root.glob("run/*/*.log")).read_text()


def test_validation_on_two_processes_equals_testing_on_one(root, alone):
    assert scores(root / "run")["sha/mae"] == pytest.approx(alone["shb/mae"], rel=1e-6)


def test_two_processes_score_an_odd_set_as_one_does(root, alone):
    tool("dist_test.sh", root / "tiny.py", root / "run/epoch_2.pth", 2, "--work-dir", root / "two")
    assert scores(root / "two") == pytest.approx({k: v for k, v in alone.items() if "sha" in k})


def test_slurm_with_a_stand_in_for_srun(root, alone, tmp_path):
    (tmp_path / "srun").write_text(
        "#!/bin/bash\nwhile [[ $1 == --* ]]; do shift; done\n"
        "export SLURM_NTASKS=2 SLURM_NODELIST=a\n"
        'SLURM_PROCID=1 SLURM_LOCALID=1 "$@" &\nSLURM_PROCID=0 SLURM_LOCALID=0 "$@" && wait $!\n'
    )
    (tmp_path / "srun").chmod(0o755)
    tool(
        *("slurm_test.sh", "cpu", "job", root / "tiny.py", root / "run/epoch_2.pth"),
        *("--work-dir", tmp_path),
        PATH=f"{tmp_path}:{os.environ['PATH']}",
        MASTER_ADDR="127.0.0.1",
        MASTER_PORT=free_port(),
    )
    assert scores(tmp_path)["sha/rmse"] == pytest.approx(alone["sha/rmse"])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def test_two_nodes_and_a_second_job_at_once(root, alone, tmp_path):
    arguments = ("dist_test.sh", root / "tiny.py", root / "run/epoch_2.pth", 1, "--work-dir")
    nodes = {"NNODES": "2", "MASTER_ADDR": "127.0.0.1", "PORT": free_port()}
    with ThreadPoolExecutor(3) as pool:
        jobs = [
            pool.submit(tool, *arguments, tmp_path / "nodes", NODE_RANK=n, **nodes) for n in "01"
        ]
        jobs.append(pool.submit(tool, *arguments, tmp_path / "other"))
    assert all(job.result() for job in jobs)
    assert "GPU number: 2" in next(tmp_path.glob("nodes/*/*.log")).read_text()
    for name in ("nodes", "other"):
        assert scores(tmp_path / name)["sha/mae"] == pytest.approx(alone["sha/mae"])


def test_when_one_process_dies_the_other_stops_with_an_error(root, tmp_path):
    (tmp_path / "dying.py").write_text(
        "import os\nfrom mmengine.hooks import Hook\nfrom mmengine.registry import HOOKS\n"
        "@HOOKS.register_module()\nclass Dying(Hook):\n"
        "    def before_train_iter(self, runner, **_):\n"
        "        if runner.rank == runner.epoch == 1: os.kill(os.getpid(), 9)\n"
    )
    (tmp_path / "config.py").write_text(
        f"_base_ = {str(root / 'tiny.py')!r}\ncustom_imports = dict(imports=['dying'])\n"
        "custom_hooks = [dict(type='Dying')]\n"
    )
    # Without torchrun, which would end the survivor itself.
    arguments = (
        "train.py",
        tmp_path / "config.py",
        "--launcher",
        "pytorch",
        "--work-dir",
        tmp_path,
    )
    env = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    env["PYTHONPATH"] = f"{ROOT}:{tmp_path}"
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(tool, *arguments, check=False, RANK=n, **env) for n in "01"]
    assert [job.result().returncode for job in jobs] == [1, -9]
    assert [path.name for path in tmp_path.glob("epoch_*")] == ["epoch_1.pth"]


def test_backbone_weights_out_of_reach_are_an_error(root, tmp_path):
    arguments = ("train.py", "mpcount/vgg16_sha", "--work-dir", tmp_path)
    done = tool(*arguments, check=False, MMDGCL_DATA=str(root), HF_HOME=str(tmp_path))
    assert "model.backbone.pretrained=False" in done.stderr
    assert "Traceback" not in done.stderr and not list(tmp_path.glob("*.pth"))
