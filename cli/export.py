"""Write a run's policy as ONNX that describes itself. docs/deploying.md explains the metadata."""

import argparse

from ..core.errors import InputError
from ..core.files import replacing
from . import add_run_arguments, open_run
from .outputs import output_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_arguments(parser)
    parser.add_argument("--output", metavar="FILE", help="the .onnx to write (default: RUN/policy.onnx)")


def run(args: argparse.Namespace) -> None:
    stored, checkpoint = open_run(args)
    file = output_file(args.output or stored.folder / "policy.onnx", "--output", (".onnx",))

    import torch

    from ..deploy.metadata import describe_policy
    from ..policies import ExportError, to_onnx
    from ..tasks.environment import Env

    with Env.for_testing(stored.setup(), 1) as env:
        description, standing = describe_policy(env, checkpoint["learner"]["iteration"]), env.observe()
    noise = torch.randn(16, env.observer.size, generator=torch.Generator().manual_seed(0))
    try:
        content = to_onnx(stored.actor(checkpoint), torch.from_numpy(standing) + 0.2 * noise, description)
    except ExportError as error:
        raise InputError(str(error)) from None
    with replacing(file) as temporary:
        temporary.write_bytes(content)
    print(
        f"Wrote {file}: iteration {description['iteration']}, {env.observer.size} observations to "
        f"{env.actions.size} actions at {description['control_rate']:g} Hz."
    )
    for term in description["observations"]:
        if term["custom"]:
            print(f"The program that runs it must compute your observation '{term['name']}'.")
