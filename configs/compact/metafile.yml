Collections:
  - Name: Compact counter
    README: configs/compact/README.md

Models:
  - Name: compact_multi_scale
    In Collection: Compact counter
    Config: configs/compact/multi_scale.py
    Metadata: {Status: trained, Scores: docs/results.md}
  - Name: compact_clutter
    In Collection: Compact counter
    Config: configs/compact/clutter.py
    Metadata: {Status: trained, Scores: configs/compact/README.md}
  - Name: compact_sha_shb
    In Collection: Compact counter
    Config: configs/compact/sha_shb.py
    Metadata: {Status: trained, Scores: docs/results.md}
  - Name: compact_sha
    In Collection: Compact counter
    Config: configs/compact/sha.py
    Metadata: {Status: trained, Scores: docs/results.md}
  - Name: compact_sha_rough
    In Collection: Compact counter
    Config: configs/compact/sha_rough.py
    Metadata: {Status: trained, Scores: docs/results.md}
  - Name: compact_shb
    In Collection: Compact counter
    Config: configs/compact/shb.py
    Metadata: {Status: trained, Scores: docs/results.md}
  - Name: compact_ablation
    In Collection: Compact counter
    Config: configs/compact/ablation.py
    Metadata: {Status: trained, Scores: configs/compact/README.md}
  - Name: compact_sha_shifts
    In Collection: Compact counter
    Config: configs/compact/sha_shifts.py
    Metadata: {Status: tests compact_sha, Scores: configs/compact/README.md}
