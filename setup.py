"""Packaging. The metadata is in pyproject.toml; this ships `configs/` inside the package."""

import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py


class BuildWithConfigs(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            target = Path(self.build_lib, "mmdgcl", ".mim", "configs")
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree("configs", target, ignore=shutil.ignore_patterns("__pycache__"))
            for index in Path().glob("model-index.yml"):
                shutil.copy(index, target.parent)


setup(
    packages=find_packages(include=["mmdgcl", "mmdgcl.*"]),
    package_data={"mmdgcl": ["py.typed", "weights/*", "serve/page/*.css"]},
    cmdclass={"build_py": BuildWithConfigs},
)
