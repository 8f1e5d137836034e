Import:
  - configs/compact/metafile.yml
  - configs/continual/metafile.yml
  - configs/demo/metafile.yml
  - configs/detr/metafile.yml
  - configs/ewc/metafile.yml
  - configs/mpcount/metafile.yml
  - configs/own_data/metafile.yml
  - configs/pedestrian/metafile.yml
