import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets."""
    if not os.environ.get("MMDGCL_DATA"):
        pytest.skip("needs real data: set MMDGCL_DATA")
    return Path(os.environ["MMDGCL_DATA"]).resolve()
