"""Start runs from a Hydra application, whose config is hydra_app.yaml. It needs `pip install hydra-core`.

    python examples/hydra_app.py seed=1 +ppo.epochs=3
    python examples/hydra_app.py --multirun policy=mlp,simba seed=0,1,2

Hydra wants a `+` before a key that the YAML does not have.
"""

import hydra
from omegaconf import DictConfig

import gaitscope


@hydra.main(version_base=None, config_path=".", config_name="hydra_app")
def main(config: DictConfig) -> None:
    run = gaitscope.train(config)
    print(run.folder, run.summary()["status"])


if __name__ == "__main__":
    main()
