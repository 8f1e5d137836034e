"""Each method at several strengths and three seeds, to be compared at equal gain."""

ewc = dict(type="mmdgcl.EWCHook")
project = dict(type="mmdgcl.ProjectHook")
merge = dict(type="mmdgcl.MergeHook")
penalties = dict(
    ewc=ewc,
    l2=dict(ewc, from_weights=True, estimator="uniform"),
    kronecker=dict(ewc, kronecker=True),
)

hooks = {
    f"{name}_{strength}": dict(ewc=dict(hook, strength=float(strength)))
    for name, hook in penalties.items()
    for strength in ("1e2", "1e3", "1e4", "1e5")
}
for share in (0.2, 0.4, 0.6):
    hooks[f"average_{share}"] = dict(average=dict(type="mmdgcl.AverageHook", share=share))
for damping in (0.03, 0.3, 3):
    hooks[f"project_{damping}"] = dict(project=dict(project, damping=damping))
for strength in (0.05, 0.2, 1):
    hooks[f"merge_{strength}"] = dict(merge=dict(merge, strength=strength))
    hooks[f"moments_{strength}"] = dict(project=project, merge=dict(merge, strength=strength))

curves = dict(
    methods=dict(plain={}, **{name: dict(default_hooks=each) for name, each in hooks.items()}),
    only=["plain", *sorted(hooks)],
    seeds=[0, 1, 2],
)
del ewc, project, merge, penalties, hooks, share, damping, strength
