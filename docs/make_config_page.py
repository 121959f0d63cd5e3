"""Write config.md, beside this file, from the settings of real default runs. `make docs` runs it."""

from operator import attrgetter
from pathlib import Path
from typing import Any

from gaitscope.core import yaml_reader
from gaitscope.core.keys import Key, all_keys, allowed_values
from gaitscope.core.nested import as_settings
from gaitscope.tasks.registry import settings_class
from gaitscope.trainer.preparing import configure

INTRO = """\
# Settings

<!-- Written by `make docs` from the dataclasses in trainer/config.py and under tasks/. Edit those. -->

These are all the keys, with the values that `gaitscope train` uses when you state nothing: the built-in quadruped
under its recipe. Another robot or task gets another [recipe](training.md#recipes), so ask for its values:

```sh
gaitscope train robot=unitree_g1 --print-config
```

[Training](training.md#settings) says how to write and combine settings. Keys marked * may change when a run is resumed.
"""
HEAD = ["", "| key | default | values | meaning |", "|" + " --- |" * 4]


def row(key: str, declared: Key, value: Any) -> str:
    written = yaml_reader.dump_yaml([as_settings(value)]).strip()[1:-1]
    allowed = allowed_values(declared.hint, declared.low, declared.high).replace("finite ", "")
    return f"| `{key}`{' *' if declared.resumable else ''} | `{written}` | {allowed} | {declared.doc} |"


def page() -> str:
    lines, group, config = [INTRO.rstrip()], None, configure({})[0]
    keys = all_keys(config)
    for key in sorted(keys, key=lambda key: key.split(".")[:-1]):
        if group != (group := key.rpartition(".")[0]):
            lines += ["", f"## {group or 'The run'}", *HEAD]
        lines.append(row(key, keys[key], attrgetter(key)(config)))
    for task, note in {"tracking": " It also has `task.read`, with the keys of `amp.read`.", "getup": ""}.items():
        own = {f"task.{key}": declared for key, declared in all_keys(settings_class(task)).items()}
        lines += ["", f"## The {task} task", "", f"These keys exist under `task.name={task}` alone.{note}", *HEAD]
        lines += [row(key, own[key], own[key].default) for key in own if key not in keys and ".read." not in key]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(page(), encoding="utf-8")
