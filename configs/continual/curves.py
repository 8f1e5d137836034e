"""Each method at two strengths and three seeds, to be compared at equal gain."""

ewc = dict(type="mmdgcl.EWCHook")
project = dict(type="mmdgcl.ProjectHook")
penalties = dict(
    ewc=(ewc, ("1e4", "1e5")),
    l2=(dict(ewc, from_weights=True, estimator="uniform"), ("3e3", "3e4")),
    kronecker=(dict(ewc, kronecker=True), ("1e4", "1e5")),
)

hooks = {"plain": {}}
for name, (hook, strengths) in penalties.items():
    for strength in strengths:
        hooks[f"{name}_{strength}"] = dict(ewc=dict(hook, strength=float(strength)))
for strength in (0.2, 0.4):
    hooks[f"average_{strength}"] = dict(average=dict(type="mmdgcl.AverageHook", share=strength))
# The projected update, alone and with the merge.
hooks["moments_0"] = dict(project=project)
hooks["moments_0.6"] = dict(project=project, merge=dict(type="mmdgcl.MergeHook", strength=0.6))

curves = dict(
    methods={name: dict(default_hooks=each) for name, each in hooks.items()},
    only=[name for name in hooks if not name.startswith("kronecker")],
    seeds=[0, 1, 2],
)
del ewc, project, penalties, hooks, name, hook, strengths, strength
