"""Finding now the mistakes that would otherwise show after hours of the source's training."""

from contextlib import suppress

from mmengine.config import Config
from mmengine.runner import Runner

from mmdgcl.checkpoint.models import build_model
from mmdgcl.compat.patching import in_scope
from mmdgcl.config_tree import parts
from mmdgcl.continual.importance_pass import check_options, take_snapshot
from mmdgcl.continual.snapshot import NO_IMPORTANCE, Snapshot, check_decay, check_same_estimator
from mmdgcl.engine.hooks import AverageHook, DistillHook
from mmdgcl.engine.loaders import build_dataset
from mmdgcl.errors import InputError
from mmdgcl.experiments.continual.plan import AUTO, Plan, build_hook, hook_class, needs_moments
from mmdgcl.experiments.continual.stages import Stages
from mmdgcl.experiments.store import digest, hooks_of


def _check_outputs(cfg: Config) -> None:
    """Try on one image whether the model's outputs can be read, as distillation and MAS do."""
    model = build_model(cfg.model, cfg.get("default_scope"))
    loader = {k: v for k, v in cfg.train_dataloader.items() if k in ("sampler", "collate_fn")}
    dataset = build_dataset(cfg.train_dataloader.dataset, cfg.get("holdout"))
    images = Runner.build_dataloader({**loader, "dataset": dataset})
    try:
        # What is wrong with the values of untrained weights says nothing.
        with suppress(InputError):
            take_snapshot(model, images, "mas", max_images=1, rank=0, progress=False)
    except Exception as error:  # A model of an unknown shape fails in its own way.
        raise InputError(
            f"it needs the outputs of {cfg.model.type}, which cannot be read ({error!r})."
        ) from error


def _check_snapshot(hook: dict, path: str) -> None:
    snapshot, moments_alone = Snapshot.load(path), needs_moments(hook)
    if (moments_alone or hook.get("kronecker")) and not snapshot.inputs:
        raise InputError(f"{path} holds no input moments; take it again with `mmdgcl snapshot`.")
    if not moments_alone and snapshot.estimator == NO_IMPORTANCE:
        raise InputError(f"{path} holds no importances; take it again with an --estimator.")
    check_same_estimator(snapshot.estimator, hook.get("estimator", snapshot.estimator))


def _check_method(plan: Plan, cfg: Config, tried: set[str]) -> None:
    for hook in hooks_of(cfg):
        try:
            build_hook(hook)
        except KeyError as error:
            raise InputError(
                f"There is no hook {hook['type']!r}. If it is your own, name its module in the "
                "config's custom_imports."
            ) from error
        kind, is_auto = hook_class(hook), hook.get("snapshot") == AUTO
        if is_auto and (given := plan.given_snapshot(hook)):
            _check_snapshot(hook, given)
        if issubclass(kind, AverageHook) and any(parts(hooks_of(cfg), "EMAHook")):
            raise InputError(f"{kind.__name__} and EMAHook both replace the saved weights.")
        estimator = hook.get("estimator", plan.snapshot.get("estimator") if is_auto else None)
        if (issubclass(kind, DistillHook) or estimator == "mas") and digest(cfg.model) not in tried:
            tried.add(digest(cfg.model))
            _check_outputs(cfg)


def check_ahead(plan: Plan, stages: Stages) -> None:
    """Read every data set, build every hook, and try what depends on the model.

    Raises:
        InputError: A setting or a data set is wrong, or a method cannot run on this model.
    """
    seed, options = plan.seeds[0], dict(plan.snapshot)
    tried: set[str] = set()
    try:
        check_decay(options.pop("decay", 1.0))
        check_options(**options)
        for stage in range(len(plan.learnt)):
            stages.key_of(plan.source_config(seed, stage))
        for method in plan.methods:
            cfg = plan.method_config(method, seed)
            try:
                with in_scope(cfg.get("default_scope", "mmengine")):
                    _check_method(plan, cfg, tried)
            except InputError as error:
                raise InputError(
                    f"The method {method!r} cannot run: {error} To go on without it, name the "
                    "others in --methods."
                ) from error
    except TypeError as error:
        raise InputError(f"The `continual` section has a wrong setting: {error}.") from error
