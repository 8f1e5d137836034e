Collections:
  - Name: Pedestrian detector
    README: configs/pedestrian/README.md

Models:
  - Name: pedestrian_gfl_convnext
    In Collection: Pedestrian detector
    Config: configs/pedestrian/gfl_convnext.py
    Metadata: {Status: trained, Scores: docs/results.md}
  - Name: pedestrian_gfl_convnext_first
    In Collection: Pedestrian detector
    Config: configs/pedestrian/gfl_convnext_first.py
    Metadata: {Status: trained, Scores: docs/model-card-detector.md}
