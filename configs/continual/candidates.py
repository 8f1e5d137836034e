"""Beside methods.py, the candidates that `no_old_images` and `old_images` were chosen from."""

ewc = dict(type="mmdgcl.EWCHook")
l2 = dict(ewc, from_weights=True, estimator="uniform")
mas_new = dict(ewc, from_weights=True, estimator="mas", max_images=64)
distill = dict(type="mmdgcl.DistillHook")
replay = dict(type="mmdgcl.ReplayHook", size=16)
average = {n: dict(type="mmdgcl.AverageHook", share=n / 100) for n in (20, 40, 50)}

hooks = dict(
    average_20=dict(average=average[20]),
    average_40=dict(average=average[40]),
    average_50=dict(average=average[50]),
    l2_average_20=dict(ewc=l2, average=average[20]),
    distill_average_20=dict(distill=distill, average=average[20]),
    ewc_average_20=dict(ewc=ewc, average=average[20]),
    replay_average_20=dict(replay=replay, average=average[20]),
    mas_new=dict(ewc=mas_new),
    distill_1=dict(distill=dict(distill, strength=1)),
    ewc_1e3=dict(ewc=dict(ewc, strength=1e3)),
    ewc_1e5=dict(ewc=dict(ewc, strength=1e5)),
    l2_1e3=dict(ewc=dict(l2, strength=1e3)),
    l2_1e5=dict(ewc=dict(l2, strength=1e5)),
)
table = dict(
    methods={name: dict(default_hooks=each) for name, each in hooks.items()},
    only=[
        *("plain", "ewc", "average", "replay", "average_40", "l2", "lower_rate", "joint"),
        *("distill", "mas", "average_20", "average_by_importance", "l2_average_20"),
        *("replay_average_20", "replay_ewc", "ewc_1e5", "l2_1e3", "distill_average_20"),
        *("ewc_average_20", "average_50", "mas_new", "distill_1", "ewc_1e3", "l2_1e5"),
    ],
    seeds=[0, 1, 2],
)
three_seeds = ("plain", "ewc", "replay", "replay_average_20", "average", "average_20", "average_40")
table["first_seed_only"] = sorted(set(table["only"]) - set(three_seeds))
del ewc, l2, mas_new, distill, replay, average, hooks, three_seeds
