import json
import subprocess
import sys

import pytest
from fixtures.box import coco_labels, crowd, write_blank, write_json, write_lines

from mmdgcl.cli.main import main

# By the official CityPersons script, for the ACSP detector's results.
OFFICIAL = {
    "reasonable": 9.2669,
    "small": 13.4800,
    "heavy": 36.2612,
    "all": 35.7614,
    "bare": 5.6182,
    "partial": 8.6632,
    "heavy_reploss": 46.3447,
}
BOXES = [[10, 20, 40, 100], [200, 20, 20, 60]]


@pytest.fixture
def evaluate(capsys):
    def run(*args):
        assert main(["evaluate", *map(str, args), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def files(tmp_path):
    """Two people, of whom the taller is found."""
    found = [{"image_id": 1, "category_id": 1, "bbox": BOXES[0], "score": 0.9}]
    truth = write_json(tmp_path / "truth.json", coco_labels({"a.jpg": BOXES, "b.jpg": []}))
    return str(truth), str(write_json(tmp_path / "found.json", found))


@pytest.mark.parametrize("labels", ["val_gt.json", "anno_val.mat"])
def test_the_official_values(evaluate, real_data, labels):
    folder = real_data / "citypersons"
    values = evaluate(folder / labels, folder / "acsp_val_dt.json")
    assert {key: round(value, 4) for key, value in values.items()} == OFFICIAL


def test_an_empty_subset_is_undefined(evaluate, files, capsys):
    values = evaluate(*files)
    assert (values["reasonable"], values["small"], values["heavy"]) == (50, 100, None)
    main(["evaluate", *files])
    rows = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "reasonable MR^-2 >= 50 >= 0.65 2 50.0000" in rows
    assert "heavy MR^-2 >= 50 0.2..0.65 0 undefined" in rows


def test_own_subsets(evaluate, files, capsys):
    options = ["--subset", "near:height=100.., visibility=0.5..1", "--subset", "small"]
    assert evaluate(*files, *options) == {"near": 0, "small": 100}
    assert main(["evaluate", *files, "--subset", "near:100"]) == 1
    assert "write it as" in capsys.readouterr().err


def test_users_names_stay_text_in_table_and_plot(files, tmp_path, capsys):
    name, plot = r"[/b]$\x$", tmp_path / "new/plot.svg"
    options = ["--subset", f"{name}:height=1..", "--subset", "heavy", "--plot", str(plot)]
    assert main(["evaluate", *files, *options]) == 0
    assert name in capsys.readouterr().out
    assert f"50.00%  {name}" in plot.read_text()
    assert "undefined  heavy (height" in plot.read_text()


def test_occlusion_subsets_on_crowdhuman(evaluate, tmp_path):
    boxes = [{"tag": "person", "fbox": b, "vbox": [*b[:3], 50]} for b in BOXES]
    truth = write_lines(tmp_path / "val.odgt", [{"ID": "a", "gtboxes": boxes}])
    found = write_lines(
        tmp_path / "r.json", [{"ID": "a", "dtboxes": [{"box": BOXES[0], "score": 1}]}]
    )
    values = evaluate(truth, found)
    assert (values["heavy"], values["partial"], values["bare"]) == (0, 100, None)


def test_a_partial_file_is_scored_over_all_images(evaluate, tmp_path, caplog):
    labels, results = crowd(6)
    files = write_lines(tmp_path / "val.odgt", labels), tmp_path / "r.json"
    write_lines(files[1], results[:3] + [{**record, "dtboxes": []} for record in results[3:]])
    expected = evaluate(*files, "--protocol", "crowdhuman", "--ji")
    write_lines(files[1], results[2::-1])
    assert evaluate(*files, "--protocol", "crowdhuman")["mr"] == expected["mr"]
    assert "3 of the 6 labelled images have no record" in caplog.text


def test_clipping_asks_for_sizes(evaluate, tmp_path, capsys):
    boxes = [{"tag": "person", "fbox": [0, 100, 40, 300]}]
    truth = write_lines(tmp_path / "val.odgt", [{"ID": "a", "gtboxes": boxes}])
    found = write_json(
        tmp_path / "r.json", [{"image_id": "a", "bbox": [0, 100, 40, 100], "score": 1}]
    )
    args = [str(truth), str(found), "--protocol", "crowdhuman"]
    assert main(["evaluate", *args]) == 1
    assert "--images" in capsys.readouterr().err
    write_blank(tmp_path / "Images/a.jpg", (200, 400))
    assert evaluate(*args, "--images", tmp_path / "Images")["mr"] == 0


def test_it_imports_no_torch(files, tmp_path):
    args = ["evaluate", *files, "--ji", "--coco", "--plot", str(tmp_path / "a.png")]
    script = (
        f"import sys; from mmdgcl.cli.main import main; assert main({args!r}) == 0; "
        "assert not {'torch', 'mmengine'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_two_detectors_are_compared_on_the_same_samples(tmp_path, capsys):
    labels, results = crowd(20)
    truth = write_lines(tmp_path / "val.odgt", labels)
    weaker = [record | {"dtboxes": record["dtboxes"][::3]} for record in results]
    files = [
        str(write_lines(tmp_path / f"{name}.json", records))
        for name, records in dict(a=results, same=results, weaker=weaker).items()
    ]
    args = ["evaluate", str(truth), *files, "--subset", "all"]
    assert main([*args, "--json"]) == 0
    first, same, worse = map(json.loads, capsys.readouterr().out.splitlines())
    assert first["all_low"] < first["all"] < first["all_high"]
    assert (same["all_diff_low"], same["all_diff"], same["all_diff_high"]) == (0, 0, 0)
    assert worse["all_diff"] == worse["all"] - first["all"]
    assert worse["all_diff_low"] < worse["all_diff"] < worse["all_diff_high"]

    assert main([*args[:3], *args[-2:], "--json", "--intervals"]) == 0
    assert json.loads(capsys.readouterr().out) | {"detections": files[0]} == first
    assert main([*args, "--plot", str(tmp_path / "a.svg")]) == 0
    assert "+0.00..+0.00" in capsys.readouterr().out
    assert all(f"%  {name}.json: all" in (tmp_path / "a.svg").read_text() for name in ("a", "same"))


def test_caltechs_groups_and_doubtful_people_are_ignored(evaluate, tmp_path):
    boxes = [{"bbox": [100 * k, 20, 41, 100], "category_id": k} for k in (1, 2, 3)]
    labels = coco_labels({"a.jpg": boxes}, ("person", "people", "person?"))
    found = [{"image_id": 1, **boxes[2], "category_id": 1, "score": 0.9}]
    found += [{"image_id": 1, **boxes[0], "score": 0.5}]
    files = write_json(tmp_path / "a.json", labels), write_json(tmp_path / "b.json", found)
    assert evaluate(*files, "--protocol", "caltech")["reasonable"] == 0
    assert evaluate(*files)["reasonable"] > 90
