from mmdgcl.engine.config import load_config
from mmdgcl.functional.metrics.subsets import resolve_subsets
from mmdgcl.io.boxes.labels import read_truth


def test_the_subsets_of_the_ewc_papers_text_on_the_real_labels(real_data):
    truth = read_truth(real_data / "citypersons/val_gt.json")
    subsets = resolve_subsets(load_config("ewc/r50_citypersons").val_evaluator.subsets)
    people = {
        name: (subset.holds(truth.height, truth.visibility) & ~truth.ignore).sum()
        for name, subset in subsets.items()
    }
    assert (people["bare_text"], people["partial_text"], people["bare"]) == (249, 1330, 769)
    seen = (truth.visibility >= 0.2) & (truth.height >= 50) & ~truth.ignore
    assert people["heavy_text"] + people["reasonable"] == seen.sum()
