Collections:
  - Name: MPCount
    README: configs/mpcount/README.md
    Paper:
      Title: Single Domain Generalization for Crowd Counting

Models:
  - Name: mpcount_r50_ibn_sha
    In Collection: MPCount
    Config: configs/mpcount/r50_ibn_sha.py
    Metadata: {Status: only runs}
  - Name: mpcount_r50_isw_sha
    In Collection: MPCount
    Config: configs/mpcount/r50_isw_sha.py
    Metadata: {Status: only runs}
  - Name: mpcount_r50_sw_sha
    In Collection: MPCount
    Config: configs/mpcount/r50_sw_sha.py
    Metadata: {Status: only runs}
  - Name: mpcount_resnet18_sha
    In Collection: MPCount
    Config: configs/mpcount/resnet18_sha.py
    Metadata: {Status: trained, Scores: docs/results.md}
  - Name: mpcount_vgg16_jhu_fog
    In Collection: MPCount
    Config: configs/mpcount/vgg16_jhu_fog.py
    Metadata: {Status: only runs}
  - Name: mpcount_vgg16_jhu_snow
    In Collection: MPCount
    Config: configs/mpcount/vgg16_jhu_snow.py
    Metadata: {Status: only runs}
  - Name: mpcount_vgg16_jhu_stadium
    In Collection: MPCount
    Config: configs/mpcount/vgg16_jhu_stadium.py
    Metadata: {Status: only runs}
  - Name: mpcount_vgg16_jhu_street
    In Collection: MPCount
    Config: configs/mpcount/vgg16_jhu_street.py
    Metadata: {Status: only runs}
  - Name: mpcount_vgg16_qnrf
    In Collection: MPCount
    Config: configs/mpcount/vgg16_qnrf.py
    Metadata: {Status: only runs}
  - Name: mpcount_vgg16_sha
    In Collection: MPCount
    Config: configs/mpcount/vgg16_sha.py
    Metadata: {Status: only runs}
  - Name: mpcount_vgg16_sha_as_stated
    In Collection: MPCount
    Config: configs/mpcount/vgg16_sha_as_stated.py
    Metadata: {Status: only runs}
  - Name: mpcount_vgg16_shb
    In Collection: MPCount
    Config: configs/mpcount/vgg16_shb.py
    Metadata: {Status: only runs}
  - Name: mpcount_vgg19_bayesian_sha
    In Collection: MPCount
    Config: configs/mpcount/vgg19_bayesian_sha.py
    Metadata: {Status: only runs}
  - Name: mpcount_vgg19_dmcount_sha
    In Collection: MPCount
    Config: configs/mpcount/vgg19_dmcount_sha.py
    Metadata: {Status: only runs}
  - Name: mpcount_resnet18_sha_short
    In Collection: MPCount
    Config: configs/mpcount/resnet18_sha_short.py
    Metadata: {Status: trained, Scores: docs/results.md}
  - Name: mpcount_resnet50_sha
    In Collection: MPCount
    Config: configs/mpcount/resnet50_sha.py
    Metadata: {Status: only runs}
  - Name: mpcount_vgg16_ucf_cc_50
    In Collection: MPCount
    Config: configs/mpcount/vgg16_ucf_cc_50.py
    Metadata: {Status: only runs}
  - Name: mpcount_vit_small_sha
    In Collection: MPCount
    Config: configs/mpcount/vit_small_sha.py
    Metadata: {Status: only runs}
