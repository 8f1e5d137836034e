Collections:
  - Name: Own data
    README: configs/own_data/README.md

Models:
  - Name: own_data_finetune
    In Collection: Own data
    Config: configs/own_data/finetune.py
  - Name: own_data_site
    In Collection: Own data
    Config: configs/own_data/site.py
  - Name: own_data_site_detector
    In Collection: Own data
    Config: configs/own_data/site_detector.py
  - Name: own_data_example
    In Collection: Own data
    Config: configs/own_data/example.py
