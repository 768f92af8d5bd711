import csv

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from ventrax import engine, io, models, studies
from ventrax.engine.synthesis import _synthesize
from ventrax.studies._work import Unit

NET = "vgg19@random"


@pytest.fixture
def run(tmp_path, pictures):
    for name, pixels in (("face/01", pictures[0, :30, :48]), ("house/01", pictures[1, :60, :96])):
        (path := tmp_path / "photos" / f"{name}.png").parent.mkdir(parents=True)
        Image.fromarray(pixels).save(path)

    def synthesis(**flags):
        usual = {"images": tmp_path / "photos", "out": tmp_path / "out", "model": NET, "layers": "pool1", "grids": "2"}
        return studies.synthesis(studies.SynthesisConfig(**usual | {"size": 32, "steps": 12} | flags))

    return synthesis


def pngs(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in sorted(folder.rglob("*.png"))}


def test_images_layers_grids_and_samples_are_crossed_and_the_table_is_true_of_the_files(run, tmp_path):
    results, out = run(layers="pool1,relu2_1", grids="1,2", samples=2), tmp_path / "out"
    table = pd.read_csv(out / "synths.csv")
    kinds = [f"{layer}_{n}x{n}_{k}" for layer in ("pool1", "relu2_1") for n in (1, 2) for k in (1, 2)]
    assert list(table.file) == list(pngs(out)) == [f"{c}/01_{kind}.png" for c in ("face", "house") for kind in kinds]
    assert len(set(pngs(out).values())) == 16 and set(table.stop) == {"steps"} and set(table.steps) == {12}
    assert table.error_relu2_1.isna().tolist() == (table.layer == "pool1").tolist()

    row, original = table.iloc[-1], results.arrays[results.tables["images"]["array"][1]]
    saved, (_, net) = io.read_pixels(out / row.file), models.load_texture_model(NET, "relu2_1")
    assert saved.shape == original.shape == (20, 32, 3)
    for layer in ("relu1_1", "pool1", "relu2_1"):
        loss, _ = engine.gram_loss(models.Features((layer,)), net, saved, original, grid=2)
        assert_allclose(row[f"error_{layer}"], np.sqrt(loss), rtol=1e-3)
    report = (out / "report.html").read_text()
    assert report.count("data:image/jpeg") == 16 + 4 and "is untrained" in report


def test_a_synth_does_not_depend_on_the_rest_of_the_batch_or_on_shards(run, tmp_path):
    run()
    assert [run(out=tmp_path / "split", samples=2, shard=f"{at}/3") for at in (1, 2, 3)] == [None] * 3
    units = {path: path.stat().st_mtime_ns for path in (tmp_path / "split" / "work").iterdir()}
    run(out=tmp_path / "split", samples=2)
    assert len(units) == 4 and all(path.stat().st_mtime_ns == time for path, time in units.items())
    assert pngs(tmp_path / "out").items() < pngs(tmp_path / "split").items()


@pytest.mark.parametrize("optimizer", engine.OPTIMIZERS)
def test_a_killed_job_goes_on_from_its_checkpoint_to_the_same_pixels(run, tmp_path, monkeypatch, capsys, optimizer):
    whole = run(out=tmp_path / "whole", optimizer=optimizer)
    save = Unit.save

    def killed(unit, arrays):
        save(unit, arrays)
        if arrays["steps"] > 0:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_synthesize, "WATCH_SECONDS", -1)
        patch.setattr(Unit, "save", killed)
        run(optimizer=optimizer)
    assert not pngs(tmp_path / "out")
    resumed = run(optimizer=optimizer)
    assert "goes on from step 1" in capsys.readouterr().err
    assert pngs(tmp_path / "out") == pngs(tmp_path / "whole")
    assert_array_equal(resumed.arrays["losses"], whole.arrays["losses"])
    assert not list((tmp_path / "out" / "work").glob("checkpoint*"))


def test_overwriting_leaves_no_synth_of_the_earlier_batch_and_keeps_the_users_files(run, tmp_path):
    run()
    run(samples=2)
    (mine := tmp_path / "out" / "face" / "01_pool1_2x2_2.png").write_text("retouched")
    with pytest.raises(io.InputError, match="made with samples=2, not 1; use --overwrite"):
        run()
    assert len(run(overwrite=True).tables["synths"]) == 2
    assert len(pngs(tmp_path / "out")) == 3 and mine.read_text() == "retouched"


def test_a_changed_photograph_is_made_again_and_a_lost_file_is_restored(run, tmp_path, pictures):
    run()
    before = pngs(tmp_path / "out")
    Image.fromarray(pictures[2, :30, :48]).save(tmp_path / "photos" / "face" / "01.png")
    (tmp_path / "out" / "house" / "01_pool1_2x2_1.png").unlink()
    run()
    assert [before[name] == content for name, content in pngs(tmp_path / "out").items()] == [False, True]


def test_names_stay_text_and_files_stay_in_the_output_folder(run, tmp_path):
    names = ["../photos/face/01.png", str(tmp_path / "photos/house/01.png"), "=1+1.png", "<b>x.png"]
    (folder := tmp_path / "lists").mkdir()
    for name in names[2:]:
        (folder / name).write_bytes((folder / names[0]).read_bytes())
    with (folder / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["path"], *([name] for name in names)])
    outside = pngs(tmp_path)
    table = run(images=folder / "list.csv").tables["synths"]
    assert set(pngs(tmp_path)) - set(outside) == {f"out/{file}" for file in table.file} and len(table) == 4
    assert "'=1+1_pool1_2x2_1.png,'=1+1," in (tmp_path / "out" / "synths.csv").read_text()
    assert "<b>x" not in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"layers": "pool1,pool9", "model": "vgg19"}, "unknown layer of vgg19 'pool9'.*'pool1'.*'pool5'"),
        ({"model": "vgg91"}, "did you mean 'vgg19'"),
        ({"grids": "1,x"}, "--grids takes whole numbers"),
        ({"grids": "17"}, "limit of 16"),
        ({"size": 2048}, "--size must be from 16 to 1024"),
        ({"size": 20}, r"01.png: 20 x 12 pixels"),
        ({"optimizer": "Adam"}, "did you mean 'adam'"),
        ({"samples": 10**6}, "limit of 1,000,000"),
    ],
)
def test_a_mistake_stops_the_job_before_anything_is_written(run, tmp_path, flags, message):
    with pytest.raises(io.InputError, match=message):
        run(**flags)
    assert not (tmp_path / "out").exists()


def test_the_output_may_not_join_the_photographs(run, tmp_path):
    with pytest.raises(io.InputError, match="would pass for photographs"):
        run(out=tmp_path / "photos" / "synths")


def test_the_command_names_an_unreadable_image_in_one_line(run, tmp_path, command):
    (broken := tmp_path / "photos" / "house" / "02.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    done = command("run_synthesis", f"--images={tmp_path / 'photos'}", f"--out={tmp_path / 'out'}")
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and str(broken) in done.stderr
    assert not (tmp_path / "out").exists()
