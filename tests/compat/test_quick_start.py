import subprocess
import sys

from fixtures.media import save_photo

CODE = """
import sys
from mmdgcl.cli.main import main

assert main(["count", sys.argv[1], "--full-size", "--device", "cpu"]) == 0
loaded = {"torch._dynamo", "torch._dynamo.utils", "mmdet", "matplotlib", "av"} & sys.modules.keys()
assert not loaded, loaded

# What was put off still works.
import torch
from torchvision.ops.roi_align import is_compile_supported

assert is_compile_supported("cpu") == torch._dynamo.utils.is_compile_supported("cpu")
assert torch.compiler.disable.__module__ == "torch.compiler"
"""


def test_counting_a_photo_imports_nothing_heavy_that_it_does_not_need(tmp_path):
    subprocess.run([sys.executable, "-c", CODE, save_photo(tmp_path / "a.jpg")], check=True)
