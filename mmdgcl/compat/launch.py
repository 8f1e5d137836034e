"""The device, the process group and loader workers, where MMEngine's defaults would fail."""

import logging
import multiprocessing
import os
import shutil
import subprocess
from typing import Any

import torch
from mmengine import dist
from mmengine.device import get_device
from mmengine.device import utils as devices
from mmengine.logging import print_log

from mmdgcl import compat
from mmdgcl.compat.patching import overridden
from mmdgcl.errors import InputError

_SET_BY = {
    "pytorch": ("RANK", "tools/dist_train.sh or torchrun"),
    "slurm": ("SLURM_PROCID", "srun"),
    "mpi": ("OMPI_COMM_WORLD_LOCAL_RANK", "Open MPI's mpirun"),
}


def _driver_lists_gpus() -> bool:
    if not (tool := shutil.which("nvidia-smi")):
        return False
    listed = subprocess.run([tool, "-L"], capture_output=True, check=False)
    return listed.returncode == 0 and bool(listed.stdout.strip())


def require_usable_gpus() -> None:
    """Raise `InputError` if this machine has GPUs that torch cannot use, unless they are hidden."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or torch.cuda.is_available():
        return
    if torch.cuda.device_count() or _driver_lists_gpus():
        built = f"for CUDA {torch.version.cuda}" if torch.version.cuda else "without CUDA"
        raise InputError(
            f"This machine has a GPU that torch {torch.__version__}, built {built}, cannot use. "
            "Install the build for the CUDA version that nvidia-smi shows "
            "(https://pytorch.org/get-started), or update the driver. To train on the CPU, set "
            "CUDA_VISIBLE_DEVICES=-1."
        )


def choose_device(allow_mps: bool) -> None:
    """Keep MMEngine from Apple's MPS, which has no float64 and no process group, unless allowed."""
    if get_device() == "mps" and not allow_mps:
        devices.DEVICE = "cpu"
        message = "Using the CPU; env_cfg.mps=True tries Apple's GPU, with one process."
        print_log(message, "current", logging.WARNING)


def _prepare_mpi() -> None:
    env = os.environ
    # MMEngine leaves this unset, and then gives it to DDP as the device.
    env["LOCAL_RANK"] = env["OMPI_COMM_WORLD_LOCAL_RANK"]
    if "OMPI_COMM_WORLD_LOCAL_SIZE" in env:
        env["LOCAL_WORLD_SIZE"] = env["OMPI_COMM_WORLD_LOCAL_SIZE"]
    if env.get("LOCAL_WORLD_SIZE") == env["OMPI_COMM_WORLD_SIZE"]:
        env.setdefault("MASTER_ADDR", "127.0.0.1")
    if "MASTER_ADDR" not in env:
        raise InputError("On several nodes, name the first with `mpirun -x MASTER_ADDR=HOST`.")


def init_process_group(launcher: str, dist_cfg: dict[str, Any] | None = None) -> None:
    """Start the group once: with the config's backend on GPUs, and with gloo without.

    Raises:
        InputError: The launcher did not start this process, or the GPUs are too few or unusable.
    """
    if launcher == "none" or dist.is_distributed():
        return
    variable, starter = _SET_BY.get(launcher, (None, None))
    if variable and variable not in os.environ:
        raise InputError(f"--launcher {launcher} needs {starter} to start it; or leave it out.")
    require_usable_gpus()
    choose_device(allow_mps=False)
    if launcher == "mpi":
        _prepare_mpi()
    if launcher == "slurm" and (job := os.environ.get("SLURM_JOB_ID")):
        # MMEngine gives every job port 29500. These lie below those that Linux hands out itself.
        os.environ.setdefault("MASTER_PORT", str(20000 + int(job) % 9000))
    if get_device() == "cpu":
        with overridden(torch.cuda, "set_device", lambda device: None):
            dist.init_dist(launcher, **{**(dist_cfg or {}), "backend": "gloo"})
        return
    processes, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    if get_device() == "cuda" and processes > gpus:
        raise InputError(
            f"{processes} processes need a GPU each, and this machine shows {gpus}. Start fewer, "
            "or hide the GPUs with CUDA_VISIBLE_DEVICES=-1 to run on the CPU."
        )
    dist.init_dist(launcher, **(dist_cfg or {}))


def close_process_group() -> None:
    """Close the group, after a success only, since that waits for the other processes."""
    if dist.is_distributed():
        torch.distributed.destroy_process_group()


def _new_worker(process: Any) -> Any:
    compat.install()
    return process.__new__(process)


def worker_context(context: Any = None) -> Any:
    """Return a multiprocessing context whose processes can import MMDetection.

    A worker that is spawned, not forked, unpickles its data set before any `worker_init_fn`
    runs. The process object is the only thing that it unpickles earlier.
    """
    context = context or multiprocessing.get_context()
    if context.get_start_method() == "fork":
        return context

    def reduce(self: Any) -> Any:
        return _new_worker, (context.Process,), vars(self)

    patched = type(context)()
    patched.Process = type("Worker", (context.Process,), {"__reduce__": reduce})
    return patched
