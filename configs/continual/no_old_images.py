"""The recipe for those who have only weights: no old images, and no snapshot of them.

Add this file to `_base_`, and set `default_hooks = _base_.no_old_images` and `load_from`.
"""

no_old_images = dict(average=dict(type="mmdgcl.AverageHook", share=0.3))
