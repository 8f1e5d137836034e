"""The public names: each imports, has a whole docstring, and is in the generated reference."""

import inspect
import pkgutil
import re
import runpy

import pytest
from fixtures.counting import ROOT

from mmdgcl import apis

# What the manual of 0.1.0 named below `mmdgcl`, with the arguments that it listed.
RELEASED = {
    "apis:CountInferencer": "weights precision device size_range zones",
    "apis:CountInferencer.__call__": "self inputs every",
    "apis:CountInferencer.stream": "self inputs every on_error",
    "apis:CountInferencer.watch": "self cameras every duration",
    "apis:DetectInferencer": "weights config classes min_score scale precision device",
    "apis:load_model": "weights",
    "apis:load_config": "config options check",
    "apis:build_runner": "cfg",
    "apis:finetune_counter": "folder out weights holdout size_range classes options",
    "apis:run_continual": "cfg",
    "apis:evaluate_files": "truth detections protocol subsets",
    "apis.evaluate:evaluate_files": "truth detections protocol subsets",
    "apis.runs:train": "cfg amp",
    "apis.runs:test": "cfg checkpoint show_dir",
    "apis.continual_search:search": "cfg method setting values keep_gain",
    "apis.continual_stages:save_snapshot": "cfg checkpoint out",
    "apis.sweep:run_sweep": "sweep work_dir",
    "apis.sweep:Sweep.load": "",
    "apis.export:export": "weights path size_range half",
    "apis.browse:browse": "cfg out_dir split number",
    "continual.snapshot:Snapshot.load": "",
    "engine.hooks.fine_tune:FineTuneHook.old_weights": "self runner",
    "engine.hooks.fine_tune:FineTuneHook.old_model": "self runner",
    "errors:InputError": "",
    "evaluation.metrics:": "",
    "functional.detection_scores:score_detections": "truth detections",
    "io.boxes:Truth": "",
    "io.boxes:Detections": "",
    "models.counting:DensityHead": "in_channels in_stride",
    **{f"registry:{name}": "" for name in ("MODELS", "DATASETS", "TRANSFORMS", "HOOKS", "METRICS")},
}
RELEASED_TYPES = """
    CrowdCounter SelectiveWhiteningCounter CountPreprocessor VGG16BN TimmBackbone IBN
    SwitchableWhitening MPCountDecoder ContextNeck ConvNeck AttentionMemory ContentErrorMask
    DensityHead PatchHead DensityMSELoss BlockPoissonLoss BlockL1Loss BayesianLoss DMCountLoss
    AttentionConsistencyLoss SelectiveWhiteningLoss ShanghaiTechDataset UCFQNRFDataset
    JHUCrowdDataset PointsDataset CityPersonsDataset CrowdHumanDataset CocoPedestrianDataset
    YoloDataset LoadScene DensityTarget PackCountInputs LoadUprightImage FullBatchSampler
    FitShortSide RescaleScene RandomSceneCrop RandomScaledCrop RandomSceneFlip RandomEmptyRegion
    SecondView Greyscale ColourJitter Exposure Blur Sharpen Haze Darken SensorNoise Compress EWCHook
    ReplayHook DistillHook AverageHook PseudoLabelHook FreezeNormHook CountVisualizationHook
    CountMetric PatchMetric MissRateMetric Runner DomainValLoop DomainTestLoop AutocastOptimWrapper
"""


@pytest.fixture(scope="module")
def tool():
    return runpy.run_path(str(ROOT / "tools/api_reference.py"))


@pytest.fixture(scope="module")
def pages(tool):
    return tool["pages"]()


@pytest.fixture(scope="module")
def entries(pages):
    return {e.name: e for page in pages.values() for section in page.values() for e in section}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_name_imports_and_takes_its_arguments(name):
    value, listed = pkgutil.resolve_name(f"mmdgcl.{name}"), RELEASED[name].split()
    if listed:
        parameters = inspect.signature(value).parameters
        assert set(listed) <= parameters.keys()
        positional = [k for k, p in parameters.items() if p.kind == p.POSITIONAL_OR_KEYWORD]
        assert positional[: len(listed)] == [key for key in listed if key in positional]


def test_the_released_types_are_still_registered(entries):
    assert set(RELEASED_TYPES.split()) <= entries.keys()


def test_each_name_in_the_manual_imports(entries):
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("configs/*/*.md")]
    text = "".join(page.read_text() for page in pages)
    names = set(re.findall(r"(?<![\w./-])mmdgcl(?:\.\w+)+", text)) - {"mmdgcl.NAME"}
    for module, imported in re.findall(r"^from (mmdgcl[\w.]*) import (.+)", text, re.M):
        names |= {f"{module}.{name}" for name in imported.split(", ")}
    assert "mmdgcl.apis.CountInferencer" in names
    for name in names:
        if name.removeprefix("mmdgcl.") not in entries:  # Not a registered type in its scope.
            pkgutil.resolve_name(name)


def test_the_reference_has_all_that_apis_exports(entries):
    assert {f"mmdgcl.apis.{name}" for name in apis.__all__} <= entries.keys()


def test_each_public_name_has_a_whole_docstring(entries):
    every = [each for entry in entries.values() for each in (entry, *entry.members)]
    assert not {each.name: gaps for each in every if (gaps := list(each.gaps()))}


def test_the_check_of_docstrings_sees_what_is_missing(tool):
    def halve(number, exact=False) -> int:
        """halves

        Args:
            number: An even one.
        """
        if exact and number % 2:
            raise ValueError(number)
        return number // 2

    gaps = list(tool["Entry"]("halve", halve).gaps())
    assert gaps == ["a first line that is a sentence", "Args: exact", "Returns", "Raises"]


def test_the_reference_is_current(tool, pages):
    for page, sections in pages.items():
        assert page.read_text() == tool["render"](page, sections), "run tools/api_reference.py"
