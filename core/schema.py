"""From plain values to a dataclass of settings, by way of an OmegaConf structured config.

OmegaConf merges, converts types and interpolates. This module adds the ranges, the choices and the messages.
"""

import copy
import dataclasses
import math
from collections.abc import Callable, Mapping
from functools import cache, reduce
from operator import getitem
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin
from urllib.parse import quote, unquote

import omegaconf
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import GrammarParseError, OmegaConfBaseException

from .errors import InputError, first_line, shown, unknown
from .keys import Key, all_keys, allowed_range, allowed_values, is_range, split_key, without_none
from .nested import as_settings, flatten
from .words import Word

T = TypeVar("T")
_BEFORE_2_4 = omegaconf.__version__.startswith("2.3.")


def add_resolver(name: str, function: Callable[..., Any]) -> None:
    """Make `${name:argument}` call the function. OmegaConf 2.4 has renamed the method for that."""
    getattr(OmegaConf, "register_new_resolver" if _BEFORE_2_4 else "register_resolver")(name, function, replace=True)


# Text that OmegaConf would take for an interpolation or a missing value goes through this.
add_resolver("gaitscope.text", lambda text: unquote(text, errors="surrogatepass"))


def build(cls: type[T], values: Any, prefix: str = "", sections: Mapping[str, type] | None = None) -> T:
    """An instance of the dataclass `cls` from values that are not interpolated. What is missing keeps its default."""
    draft = Draft(cls, prefix, sections)
    draft.merge(values, interpolate=False, replace=True)
    return draft.finish()


class Draft(Generic[T]):
    """Settings that are being put together, layer by layer, on top of the defaults of the dataclass `cls`.

    `prefix` stands before each key in a message. `sections` gives some of its sections another class.
    """

    def __init__(self, cls: type[T], prefix: str = "", sections: Mapping[str, type] | None = None) -> None:
        self._defaults, self.keys, schema = _schema(cls, tuple((sections or {}).items()))
        self._prefix, self._config = prefix, copy.deepcopy(schema)
        self._unresolved: dict[str, None] = {}  # the keys that hold interpolations, in order

    def merge(self, values: Any, interpolate: bool = True, replace: bool = False, group: str = "") -> None:
        """Lay nested values, or ones under dotted keys, on top. Mappings are merged by name, unless `replace`."""
        values = values.read_as(Any, group) if isinstance(values, Word) else values
        if not isinstance(values, dict | None):
            name, example = (self._prefix + key for key in (group, next(k for k in self.keys if k.startswith(group))))
            raise InputError(f"'{name[:-1]}' is a group of keys, not a value; set one of them, such as '{example}'.")
        for name, value in (values or {}).items():
            setting, entry = split_key(self.keys, key := f"{group}{name}")
            if setting:
                self._assign(setting, {entry: value} if entry else value, interpolate, replace and not entry)
            elif any(other.startswith(f"{key}.") for other in self.keys):
                self.merge(value, interpolate, replace, f"{key}.")
            else:
                known = [self._prefix + other for other in self.keys]
                elsewhere = [other for other in known if other.endswith(f".{name}")]
                page = "docs/config.md" if "ppo.epochs" in known else ""
                raise unknown("key", next(flatten({self._prefix + key: value}))[0], elsewhere or known, page)

    def get(self, key: str) -> Any:
        """The checked value of one setting, with its interpolations resolved against the layers so far."""
        if key in self._unresolved:
            try:
                value = self._plain(key)
            except (OmegaConfBaseException, RecursionError) as error:
                raise InputError(
                    f"'{self._prefix}{key}' cannot be interpolated ({first_line(error)}); "
                    "correct what stands in ${...}, or write \\${ to keep it as text."
                ) from None
            del self._unresolved[key]
            self._assign(key, value, interpolate=False, replace=True)
        return _checked(self._plain(key), self.keys[key].hint, self.keys[key], self._prefix + key)

    def finish(self) -> T:
        def filled(group: Any, prefix: str) -> Any:
            keys = {field.name: prefix + field.name for field in dataclasses.fields(group)}
            values = {n: self.get(k) if k in self.keys else filled(getattr(group, n), f"{k}.") for n, k in keys.items()}
            return type(group)(**values)

        return filled(self._defaults, "")

    def _plain(self, key: str) -> Any:
        value = reduce(getitem, key.split("."), self._config)
        return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value

    def _assign(self, key: str, value: Any, interpolate: bool, replace: bool) -> None:
        declared, name = self.keys[key], self._prefix + key
        if value is None and get_origin(declared.hint) is dict:  # a heading with nothing under it
            return
        value = _respelt(value, declared.hint, name, interpolate)
        try:
            OmegaConf.update(self._config, key, value, merge=not replace)
            if interpolate and "${" in str(value):
                self._unresolved[key] = None
            elif key not in self._unresolved:
                self.get(key)
        except GrammarParseError:
            raise InputError(
                f"'{name}' has a broken ${{...}}; correct it, or write \\${{ to keep it as text."
            ) from None
        except (OmegaConfBaseException, OverflowError) as error:
            entry = getattr(error, "key", None) if isinstance(value, dict) else None
            if isinstance(value, dict) and entry in value:
                raise _wrong(f"{name}.{entry}", value[entry], get_args(declared.hint)[-1], declared) from None
            raise _wrong(name, value, declared.hint, declared) from None


@cache
def _schema(cls: type, sections: tuple[tuple[str, type], ...]) -> tuple[Any, dict[str, Key], DictConfig]:
    """The defaults, their keys, and the structured config that holds them."""
    defaults = cls(**{name: section() for name, section in sections})
    keys = all_keys(defaults)

    def twin(group: Any, prefix: str) -> type:
        fields = []
        for name in (field.name for field in dataclasses.fields(group)):
            if key := keys.get(prefix + name):
                hint, default = _omegaconf_type(key.hint), lambda value=key.default: as_settings(value)
            else:
                hint = default = twin(getattr(group, name), f"{prefix}{name}.")
            fields.append((name, hint, dataclasses.field(default_factory=default)))
        return dataclasses.make_dataclass(type(group).__name__, fields)

    return defaults, keys, OmegaConf.structured(twin(defaults, ""))


def _omegaconf_type(hint: Any) -> Any:
    """The nearest type that OmegaConf 2.3 knows. It has no choices and no pairs, which `_checked` adds."""
    if (plain := without_none(hint)) is not hint:
        return Any if plain is Any else _omegaconf_type(plain) | None
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal:
        return type(arguments[0])
    if origin in (list, tuple):
        return list[_omegaconf_type(arguments[0])]
    return dict[str, _omegaconf_type(arguments[1])] if origin is dict else hint


def _respelt(value: Any, hint: Any, key: str, interpolate: bool) -> Any:
    """A value as people write it, in the spelling that OmegaConf takes for its type."""
    value, plain = value.read_as(hint, key) if isinstance(value, Word) else as_settings(value), without_none(hint)
    if value is None or (plain not in (hint, str) and value in ("None", "none")):
        if plain is hint and hint is not Any:
            raise InputError(f"'{key}' has no value; give one or leave the key out.")
        return None
    if interpolate and isinstance(value, str) and "${" in value:
        return value
    origin, arguments = get_origin(plain), get_args(plain) or (Any,)
    if origin is list or (isinstance(value, list) and (origin is tuple or plain is Any)):
        items = value if isinstance(value, list) else [value]
        return [_respelt(item, arguments[0], key, interpolate) for item in items]
    if isinstance(value, dict) and (origin is dict or plain is Any):
        return {name: _respelt(item, arguments[-1], f"{key}.{name}", interpolate) for name, item in value.items()}
    if origin in (tuple, dict) or (plain is not Any and isinstance(value, list | dict)):
        raise _wrong(key, value, hint)
    if plain is str and (isinstance(value, bool | float) or "\0" in str(value)):  # 1.10 would become '1.1'
        raise InputError(f"'{key}' must be text, not {shown(value)}; put it in quotes.")
    if isinstance(value, str) and ("${" in value or value.endswith("???")):
        if plain not in (str, Any):
            raise _wrong(key, value, hint)
        if value.lstrip("\\") == "???" and not _BEFORE_2_4:  # where no resolver may give that, and this escapes it
            return f"\\{value}"
        return f"${{gaitscope.text:'{quote(value, errors='surrogatepass')}'}}"
    if plain is float and type(value) is int and value.bit_length() < 1024:  # OmegaConf converts no nested ones
        return float(value)
    return int(value) if plain is int and isinstance(value, float) and value.is_integer() else value


def _checked(value: Any, hint: Any, limits: Key, key: str) -> Any:
    """A value of the right type, once it is known to be in range or among the choices. A pair becomes a tuple."""
    origin, arguments = get_origin(hint := without_none(hint)), get_args(hint)
    if value is None:
        return None
    if origin is dict:
        return {name: _checked(item, arguments[1], limits, f"{key}.{name}") for name, item in value.items()}
    if origin in (list, tuple):
        items = [_checked(item, arguments[0], limits, key) for item in value]
        if origin is tuple and ... not in arguments and len(items) != len(arguments):
            raise _wrong(key, value, hint, limits)
        if is_range(hint) and items[0] > items[1]:
            raise InputError(f"'{key}' is a range, and must list its lower end first, not {shown(value)}.")
        return origin(items)
    if origin is Literal and value not in arguments:
        raise unknown(f"value of '{key}':", value, map(str, arguments))
    if hint is float and not math.isfinite(value):
        raise _wrong(key, value, hint, limits)
    if hint in (int, float) and not limits.low <= value <= limits.high:
        raise InputError(f"'{key}' must be {allowed_range(limits.low, limits.high)}, not {value:.10g}.")
    return str(value) if hint is str else value  # OmegaConf gives escaped text a class of its own


def _wrong(key: str, value: Any, hint: Any, limits: Key | None = None) -> InputError:
    value = value[0] if isinstance(value, list) and len(value) == 1 and "," in str(value[0]) else value
    if isinstance(value, str) and "," in value:
        return InputError(f"'{key}' cannot be {shown(value)}; write decimals with a point, and lists as [1, 2].")
    allowed = allowed_values(hint, limits.low, limits.high) if limits else allowed_values(hint)
    return InputError(f"'{key}' must be {allowed}, not {shown(value)}.")
