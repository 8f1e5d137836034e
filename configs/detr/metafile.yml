Collections:
  - Name: DETR
    README: configs/detr/README.md

Models:
  - Name: detr_r50
    In Collection: DETR
    Config: configs/detr/r50.py
