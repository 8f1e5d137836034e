import pytest

from mmdgcl.compat import config_text


@pytest.fixture(autouse=True, scope="module")
def unformatted_configs():
    """yapf's layout of each stage's config takes longer than the stage."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(config_text, "FormatCode", lambda text, **_: (text, False))
        yield
    config_text._format.cache_clear()
