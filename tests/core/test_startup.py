SCRIPT = """
import sys
from gaitscope.core.startup import import_quickly
import_quickly("trainer.run")
import gc, torch
assert not {"wandb", "torch._dynamo"} & sys.modules.keys()
assert gc.isenabled() and torch.compiler.allow_in_graph.__module__ == "torch.compiler"
"""


def test_a_command_loads_neither_the_compiler_nor_wandb_and_leaves_both_usable(run_python):
    done = run_python("-c", SCRIPT)
    assert done.returncode == 0, done.stderr
