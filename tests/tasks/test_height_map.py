"""A user's height map: read as it was meant or refused, laid out for training, and kept with a run."""

import mujoco
import numpy as np
import pytest
from PIL import Image

from gaitscope import Run
from gaitscope.cli.main import main
from gaitscope.core.errors import InputError
from gaitscope.tasks.height_map import read_height_map
from gaitscope.tasks.settings import TerrainConfig
from gaitscope.tasks.terrain import HeightField, Terrain

# Seen from above, 4 m by 2 m: it rises to the right, and its top left corner has a block.
GREY = np.tile(np.arange(0, 205, 5, np.uint8), (21, 1))
GREY[:5, :5] = 100


def turned_by_exif(file):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(GREY)).save(file, exif=exif)


SAVERS = {
    "grey.png": lambda file: Image.fromarray(GREY + 20).save(file),
    "deep.png": lambda file: Image.fromarray(GREY.astype(np.uint16) * 300).save(file),
    "opaque.png": lambda file: Image.fromarray(GREY).convert("RGBA").save(file),
    "palette.png": lambda file: Image.fromarray(GREY).convert("RGB").quantize().save(file),
    "turned.png": turned_by_exif,
    "float.tif": lambda file: Image.fromarray(GREY / np.float32(400)).save(file),
    "metres.npy": lambda file: np.save(file, np.asfortranarray(GREY / 400 + 312)[..., None]),
    "counts.npy": lambda file: np.save(file, (GREY.astype(int) * 300 - 30000).astype(">i2")),
}


@pytest.mark.parametrize("name", SAVERS)
def test_every_way_to_save_a_map_gives_the_same_ground(name, tmp_path):
    SAVERS[name](tmp_path / name)
    field = read_height_map(tmp_path / name, 4, None if name in ("float.tif", "metres.npy") else 0.5)
    assert field.half_size == pytest.approx([2, 1])
    assert field.height(np.array([[-2, -1], [2, 0], [1, 0], [-1.9, 0.9]])) == pytest.approx([0, 0.5, 0.375, 0.25])


@pytest.mark.parametrize(
    ("content", "length", "height", "cause"),
    [
        (GREY, 4, None, "whole numbers, not metres"),
        (GREY / 400, None, None, "does not say how long"),
        (GREY / 1.0, 4, None, "200 m high.*other units"),
        (np.where(GREY == 5, np.nan, GREY), 4, 1, "16 samples that are NaN"),
        (np.ones((9, 9)), 4, None, "is level"),
        (np.arange(3000.0).reshape(-1, 3), 4, 1, "no list of points"),
        (np.zeros((2, 5000), np.uint8), 4, 1, "2 to 4096 samples"),
        (np.array([[{}, {}], [{}, {}]]), 4, 1, "no plain array"),
        (Image.fromarray(np.dstack([GREY, GREY, 255 - GREY])), 4, 1, "in colour"),
        (Image.fromarray(np.dstack([GREY, GREY])), 4, 1, "transparent"),
        (b"\x89PNG\r\n\x1a\n", 4, 1, "damaged"),
    ],
)
def test_a_doubtful_map_is_refused_with_the_cause(content, length, height, cause, tmp_path):
    if isinstance(content, np.ndarray):
        np.save(file := tmp_path / "map.npy", content)
    else:
        file = tmp_path / "map.png"
        file.write_bytes(content) if isinstance(content, bytes) else content.save(file)
    with pytest.raises(InputError, match=cause):
        read_height_map(file, length, height)


def test_training_starts_on_level_places_all_over_a_map_that_grows_with_the_level():
    x = np.linspace(-3, 3, 61)
    field = HeightField(np.tile(np.interp(x, [-3, -1.6, 1.6, 3], [0.2, 0.2, 1, 1]), (31, 1)), 0.1)
    terrain = Terrain(TerrainConfig(kinds=["map", "boxes"], levels=3, resolution=0.1), height_map=field)
    world = mujoco.MjSpec()
    terrain.add_to(world)
    data = mujoco.MjData(model := world.compile())
    mujoco.mj_forward(model, data)
    for level, origins in enumerate(terrain.origins):
        tops = [5 - mujoco.mj_ray(model, data, [*(xy + 0.01), 5], [0, 0, -1], None, True, -1, None) for xy in origins]
        assert sorted(tops[::2]) == pytest.approx([0.1 * level, 0.5 * level], abs=1e-4)
        assert tops[1::2] == pytest.approx([0, 0], abs=1e-4)
    with pytest.raises(InputError, match=r"over the limit.*resolution"):
        Terrain(TerrainConfig(kinds=["map"], levels=20, resolution=0.02), height_map=HeightField(np.eye(3), 10))


def test_a_run_keeps_its_map_and_is_known_by_it(train_tiny, tmp_path):
    Image.fromarray(GREY).save(file := tmp_path / "my hill.png")
    sizes = ["task.terrain.map_length=4", "task.terrain.map_height=0.5", "task.terrain.resolution=0.1"]
    words = ["task.terrain.kinds=[map,boxes]", f"task.terrain.height_map={file}", *sizes, "diagnostics.enabled=false"]
    assert train_tiny(tmp_path / "run", *words) == 0
    file.unlink()
    assert main(["train", f"init_from={tmp_path / 'run'}", "--print-config"]) == 0
    run = Run.open(tmp_path / "run")
    assert run.setup().height_map.heights == pytest.approx(GREY[::-1] / 400)
    np.save(tmp_path / "run/terrain/height_map.npy", GREY / 300)
    assert Run.open(tmp_path / "run").edits(run.checkpoint()) == ["terrain"]
