"""Write config.md, beside this file, from the config's dataclasses. `make docs` runs it."""

import math
import types
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin

from gaitscope.core import yaml_reader
from gaitscope.core.nested import as_settings, flatten
from gaitscope.core.schema import Key, all_keys
from gaitscope.trainer.config import Config
from gaitscope.trainer.settings import resolve, shipped

INTRO = f"""\
# Settings

<!-- Written by `make docs` from the dataclasses in trainer/config.py and under tasks/. Edit those. -->

```sh
gaitscope train my.yaml seed=1 ppo.epochs=5 'task.commands.forward=[-1,2]'
```

```yaml
policy: simba
ppo:
  learning_rate: 3e-4
task.rewards.foot_slip: -0.1   # dotted keys work in files too
```

Later layers win: the defaults below, [other defaults](#other-defaults), the `policy` preset, the file, the words.
A run's `config.yaml` holds the result.

- Numbers may be written `1e-3` or `4_096`, and truth as `true`, `yes` or `on` in any case. One value stands for a
  list of one. Files may be UTF-8, UTF-16 or Windows-1252, with any line ends.
- A relative path in a file means the one beside that file if that exists, and else counts from the current folder.
  `~` is expanded; `${{...}}` is not.
- Refused with status 2 and a message that names the key: an unknown or repeated key, NaN, a value out of range, and
  a change that would have no effect, such as `amp.batch` with `amp.weight=0`.
- A file that names `modules` needs `--trust`, since they run as Python.
- A YAML file may have {yaml_reader.MAX_BYTES // 2**20} MiB, {yaml_reader.MAX_DEPTH} levels and \
{yaml_reader.MAX_NODES:,} values, with aliases expanded.

Keys marked * may change when a run is [resumed](runs.md#resuming).
"""
HEAD = ["", "| key | default | values | meaning |", "|" + " --- |" * 4]


def allowed(hint: Any, low: float, high: float) -> str:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        return f"{allowed(arguments[0], low, high)}, or null"
    if origin is Literal:
        return ", ".join(f"`{word}`" for word in arguments)
    if origin in (list, tuple, dict):
        kind = {list: "list", tuple: "[low, high]", dict: "by name"}[origin]
        return f"{kind}: {allowed(arguments[-1], low, high)}"
    if hint not in (int, float):
        return {bool: "true, false", str: "text"}.get(hint, "anything")
    if math.isinf(low):
        return "a number"
    return f"{low:,.10g} or more" if math.isinf(high) else f"{low:,.10g} to {high:,.10g}"


def written(value: Any) -> str:
    return f"`{yaml_reader.dump_yaml([value]).strip()[1:-1]}`"


def row(config: Config, key: str, field: Key) -> str:
    value = as_settings(config)
    for name in key.split("."):
        value = value[name]
    mark = " *" if field.metadata["resumable"] else ""
    doc, low, high = (field.metadata[name] for name in ("doc", "low", "high"))
    return f"| `{key}`{mark} | {written(value)} | {allowed(field.hint, low, high)} | {doc} |"


def page() -> str:
    lines, group, default = [INTRO.rstrip()], None, resolve({})
    for key, field in sorted(all_keys(default).items(), key=lambda item: item[0].split(".")[:-1]):
        if group != (group := key.rpartition(".")[0]):
            lines += ["", f"## {group or 'The run'}", *HEAD]
        lines.append(row(default, key, field))

    presets = {"a biped": resolve({}, biped=True), "`amp.warm_start=0`": resolve({"amp": {"warm_start": 0}})}
    for name, words in {"tracking": {"clip": "FILE"}, "getup": {}}.items():
        config = presets[f"`{name}`"] = resolve({"task": {"name": name, **words}})
        lines += ["", f"## task, for [{name}](tasks.md) alone", *HEAD]
        usual = all_keys(default)
        lines += [
            row(config, key, field)
            for key, field in all_keys(config).items()
            if key not in usual and ".read." not in key
        ]

    base = dict(flatten(as_settings(default)))
    presets |= {f"`policy={name}`": resolve({"policy": name}) for name in shipped("policies")}
    lines += ["", "## Other defaults", "", "| for | defaults |", "| --- | --- |"]
    for name, config in presets.items():
        pairs = (pair for pair in flatten(as_settings(config)) if pair[0] != "policy" and base.get(pair[0]) != pair[1])
        if changes := ", ".join(f"`{key}` {written(value)}" for key, value in pairs):
            lines.append(f"| {name} | {changes} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(page(), encoding="utf-8")
