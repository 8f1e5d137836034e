Collections:
  - Name: Continual
    README: configs/continual/README.md

Models:
  - Name: continual_detector
    In Collection: Continual
    Config: configs/continual/detector.py
  - Name: continual_counter
    In Collection: Continual
    Config: configs/continual/counter.py
  - Name: continual_detr
    In Collection: Continual
    Config: configs/continual/detr.py
