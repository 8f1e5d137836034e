"""Fine-tunes `detr_r50` for people, on a folder with images/, train.json and val.json."""

_base_ = "mmdet::detr/detr_r50_8xb2-150e_coco.py"

# The weights' 80 classes are cut to the data set's one.
load_from = "detr_r50"
model = dict(bbox_head=dict(num_classes=1))

load = dict(type="mmdgcl.LoadUprightImage")
train_pipeline = [
    load,
    dict(type="LoadAnnotations"),
    dict(type="RandomResize", scale=(1333, 800), ratio_range=(0.6, 1.0), keep_ratio=True),
    dict(type="RandomFlip", prob=0.5),
    dict(type="PackDetInputs"),
]
test_pipeline = [
    load,
    dict(type="Resize", scale=(1333, 800), keep_ratio=True, backend="pillow"),
    dict(
        type="PackDetInputs",
        meta_keys=("img_id", "img_path", "ori_shape", "img_shape", "scale_factor", "instances"),
    ),
]
people = dict(
    type="mmdgcl.CocoPedestrianDataset",
    data_root="{{$MMDGCL_PEOPLE:data/people}}",
    data_prefix=dict(img="images"),
)

train_dataloader = dict(
    _delete_=True,
    total_batch_size=4,
    num_workers=2,
    sampler=dict(type="DefaultSampler", shuffle=True),
    dataset=dict(people, ann_file="train.json", pipeline=train_pipeline),
)
val_dataloader = dict(
    _delete_=True,
    batch_size=1,
    sampler=dict(type="DefaultSampler", shuffle=False),
    domains=dict(people=dict(people, ann_file="val.json", pipeline=test_pipeline, test_mode=True)),
)
val_evaluator = dict(_delete_=True, type="mmdgcl.MissRateMetric")
val_cfg = dict(type="mmdgcl.DomainValLoop")
test_dataloader, test_evaluator = val_dataloader, val_evaluator
test_cfg = dict(type="mmdgcl.DomainTestLoop")

# The rate at which DETR's own training ends.
optim_wrapper = dict(optimizer=dict(lr=1e-5))
param_scheduler = [dict(type="LinearLR", start_factor=0.1, by_epoch=False, end=50)]
train_cfg = dict(max_epochs=5)
default_hooks = dict(checkpoint=dict(max_keep_ckpts=2))
randomness = dict(seed=0)
