"""MMEngine lays a config out with yapf four times a Runner, and again for each checkpoint.

That takes most of the time of a short stage, and gives the same text each time.
"""

import functools
import json
from typing import Any

from mmengine.config import config as config_module
from yapf.yapflib.yapf_api import FormatCode


@functools.lru_cache(maxsize=8)
def _format(text: str, options: str) -> Any:
    return FormatCode(text, **json.loads(options))


def install() -> None:
    """Make MMEngine reuse the text of a config that it has formatted before."""
    config_module.FormatCode = lambda text, **options: _format(text, json.dumps(options))
