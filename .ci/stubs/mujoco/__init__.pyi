# MuJoCo's bindings are compiled and ship no stubs, so pyright cannot see their names.
from typing import Any

def __getattr__(name: str) -> Any: ...
