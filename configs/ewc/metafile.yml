Collections:
  - Name: EWC
    README: configs/ewc/README.md
    Paper:
      Title: Continual Learning for Out-of-Distribution Pedestrian Detection

Models:
  - Name: ewc_cascade_r50
    In Collection: EWC
    Config: configs/ewc/cascade_r50.py
    Metadata: {Status: only runs}
  - Name: ewc_hrnet_w32
    In Collection: EWC
    Config: configs/ewc/hrnet_w32.py
    Metadata: {Status: only runs}
  - Name: ewc_mobilenet_v2
    In Collection: EWC
    Config: configs/ewc/mobilenet_v2.py
    Metadata: {Status: only runs}
  - Name: ewc_r50_c4
    In Collection: EWC
    Config: configs/ewc/r50_c4.py
    Metadata: {Status: only runs}
  - Name: ewc_r50_c4_scratch
    In Collection: EWC
    Config: configs/ewc/r50_c4_scratch.py
    Metadata: {Status: only runs}
  - Name: ewc_r50_citypersons
    In Collection: EWC
    Config: configs/ewc/r50_citypersons.py
    Metadata: {Status: only runs}
  - Name: ewc_r50_citypersons_crowdhuman
    In Collection: EWC
    Config: configs/ewc/r50_citypersons_crowdhuman.py
    Metadata: {Status: only runs}
  - Name: ewc_r50_citypersons_crowdhuman_ewc
    In Collection: EWC
    Config: configs/ewc/r50_citypersons_crowdhuman_ewc.py
    Metadata: {Status: only runs}
  - Name: ewc_r50_citypersons_crowdhuman_plain
    In Collection: EWC
    Config: configs/ewc/r50_citypersons_crowdhuman_plain.py
    Metadata: {Status: only runs}
  - Name: ewc_r50_crowdhuman
    In Collection: EWC
    Config: configs/ewc/r50_crowdhuman.py
    Metadata: {Status: only runs}
  - Name: ewc_r50_crowdhuman_citypersons
    In Collection: EWC
    Config: configs/ewc/r50_crowdhuman_citypersons.py
    Metadata: {Status: only runs}
  - Name: ewc_r50_crowdhuman_citypersons_ewc
    In Collection: EWC
    Config: configs/ewc/r50_crowdhuman_citypersons_ewc.py
    Metadata: {Status: only runs}
  - Name: ewc_r50_crowdhuman_citypersons_plain
    In Collection: EWC
    Config: configs/ewc/r50_crowdhuman_citypersons_plain.py
    Metadata: {Status: only runs}
  - Name: ewc_r50_scratch
    In Collection: EWC
    Config: configs/ewc/r50_scratch.py
    Metadata: {Status: only runs}
  - Name: ewc_small
    In Collection: EWC
    Config: configs/ewc/small.py
    Metadata: {Status: trained, Scores: docs/results.md}
  - Name: ewc_swin_t
    In Collection: EWC
    Config: configs/ewc/swin_t.py
    Metadata: {Status: only runs}
