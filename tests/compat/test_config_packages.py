import pytest

from mmdgcl.engine.config import load_config
from mmdgcl.errors import InputError


def test_bases_from_both_packages(tmp_path):
    (tmp_path / "ours.py").write_text('_base_ = "mmdgcl::mpcount/vgg16_sha.py"')
    (tmp_path / "theirs.py").write_text('_base_ = "mmdet::_base_/models/retinanet_r50_fpn.py"')
    assert load_config(tmp_path / "ours.py").model.memory.slots == 1024
    assert load_config(tmp_path / "theirs.py").model.type == "RetinaNet"


def test_a_mistyped_name_gets_a_suggestion():
    with pytest.raises(InputError, match=r"Did you mean mpcount/vgg16_sha\?"):
        load_config("mpcount/vgg_sha")
