"""The methods that `mmdgcl continual` compares. Each hook also works under `mmdgcl train`."""

_base_ = ["./moments.py", "./no_old_images.py", "./old_images.py"]

ewc = dict(type="mmdgcl.EWCHook")
l2 = dict(ewc, from_weights=True, estimator="uniform")
replay = dict(type="mmdgcl.ReplayHook", size=16)
average = dict(type="mmdgcl.AverageHook", share=0.3)

methods = dict(
    plain=dict(),
    ewc=dict(default_hooks=dict(ewc=ewc)),
    no_old_images=dict(default_hooks=_base_.no_old_images),
    moments=dict(default_hooks=_base_.moments),
    old_images=dict(default_hooks=_base_.old_images),
    l2=dict(default_hooks=dict(ewc=l2)),
    mas=dict(default_hooks=dict(ewc=dict(ewc, estimator="mas"))),
    kronecker=dict(default_hooks=dict(ewc=dict(ewc, kronecker=True))),
    project=dict(default_hooks=dict(project=dict(type="mmdgcl.ProjectHook"))),
    merge=dict(default_hooks=dict(merge=dict(type="mmdgcl.MergeHook"))),
    distill=dict(default_hooks=dict(distill=dict(type="mmdgcl.DistillHook"))),
    average=dict(default_hooks=dict(average=average)),
    average_by_importance=dict(default_hooks=dict(average=dict(average, snapshot="auto"))),
    replay=dict(default_hooks=dict(replay=replay)),
    replay_ewc=dict(default_hooks=dict(replay=replay, ewc=ewc)),
    # All the old images, one for each new image.
    joint=dict(default_hooks=dict(replay=dict(replay, size=None, ratio=1.0))),
)
del ewc, l2, replay, average
