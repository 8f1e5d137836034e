"""The recipe for weights that carry input moments, as the bundled models do: no old images.

Add this file to `_base_`, and set `default_hooks = _base_.moments` and `load_from`. For other
weights, give both hooks the `snapshot` that `mmdgcl snapshot` took.
"""

moments = dict(
    project=dict(type="mmdgcl.ProjectHook", damping=0.3),
    merge=dict(type="mmdgcl.MergeHook", strength=0.2),
)
