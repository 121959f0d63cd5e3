"""Draw a run for diagnostics.md: four of its curves with its alarms, over the last of its pictures in TensorBoard.

python docs/draw_run.py RUN OUTPUT.png --curves TAG TAG TAG TAG [--pictures footfall eigenvalues]
"""

import argparse
import io
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from gaitscope import Run
from gaitscope.diagnostics.chart import COLORS, chart_style
from gaitscope.trainer.store.events import read_scalars

WIDTH = 1040


@chart_style()
def curves(folder: Path, tags: list[str]) -> Image.Image:
    logged, alarms = read_scalars(folder), Run.open(folder).summary()["alarms"]
    figure = Figure((WIDTH / 100, 2.1), 100, layout="constrained")
    for axes, tag in zip(figure.subplots(1, len(tags), sharex=True), tags, strict=True):
        axes.plot(list(logged[tag]), list(logged[tag].values()), ".-", color=COLORS[0], markersize=4)
        axes.set(title=tag, xlabel="iteration")
        if tag == "train/kl":
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
        else:
            axes.update_datalim([(0, 0), (0, tag.endswith("falls"))])
            axes.autoscale_view()
        for alarm in alarms:
            axes.axvline(alarm["iteration"], color=COLORS[1], linestyle=":")
    figure.savefig(png := io.BytesIO())
    return Image.open(png)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--curves", nargs="+", required=True)
    parser.add_argument("--pictures", nargs="*", default=[])
    args = parser.parse_args()
    top, events = curves(args.run, args.curves), EventAccumulator(str(args.run)).Reload()
    below = [Image.open(io.BytesIO(events.Images(f"pictures/{n}")[-1].encoded_image_string)) for n in args.pictures]
    sheet = Image.new("RGB", (WIDTH, top.height + max((image.height for image in below), default=0)), "white")
    sheet.paste(top)
    for index, image in enumerate(below):
        sheet.paste(image, (index * WIDTH // len(below), top.height))
    sheet.quantize(64).save(args.output, optimize=True)


if __name__ == "__main__":
    main()
