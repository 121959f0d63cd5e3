"""The pool against mujoco.batch, mujoco.rollout and a Python loop.

MENAGERIE_ROOT=... python benchmarks/pool.py [step control latency threads variants sparse memory overhead]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import pool_common as common
from mujoco.batch import Batch
from mujoco.rollout import Rollout
from pool_common import FEET, Timer, interleave, report, timed

from gaitscope.sim import BatchEnvPool, available_cores, speed_up

ENVS, SUBSTEPS, CALLS = 256, 4, 3  # a round is CALLS calls, from the same state for everyone
KP, KD, LIMIT = 30.0, 0.7, 23.7
JOINTS = list(range(1, 13))


def stepper(sim: Any, model: mujoco.MjModel, envs: int = ENVS, nstep: int = SUBSTEPS) -> Timer:
    """Plain steps of a pool or a Batch, which take the same calls. Both return their sensors."""
    qpos = common.start_poses(model, envs)
    sim.bind("sensordata")
    sim.bind("qpos")[:] = qpos
    sim.bind("ctrl")[:] = model.key_ctrl[0] if model.nkey else 0
    state = {name: sim.bind(name).copy() for name in ("qpos", "qvel", "qacc_warmstart")}

    def rewind() -> None:
        for name, values in state.items():
            sim.bind(name)[:] = values

    return timed(lambda: [sim.step(nstep=nstep) for _ in range(CALLS)], rewind)


def outside_steppers(model: mujoco.MjModel, rollout: Rollout, threads: int) -> dict[str, Timer]:
    qpos, ctrl = common.start_poses(model, ENVS), model.key_ctrl[0] if model.nkey else np.zeros(model.nu)
    datas = [mujoco.MjData(model) for _ in range(threads)]
    state = np.zeros((ENVS, mujoco.mj_stateSize(model, mujoco.mjtState.mjSTATE_FULLPHYSICS)))
    state[:, 1 : 1 + model.nq] = qpos
    control = np.tile(ctrl, (ENVS, CALLS * SUBSTEPS, 1))

    def loop() -> None:
        for row in qpos:
            datas[0].qpos, datas[0].qvel, datas[0].ctrl, datas[0].qacc_warmstart = row, 0, ctrl, 0
            mujoco.mj_step(model, datas[0], CALLS * SUBSTEPS)

    return {"mujoco.rollout": timed(lambda: rollout.rollout(model, datas, state, control)), "Python loop": timed(loop)}


def quick(spec: mujoco.MjSpec) -> mujoco.MjModel:
    """Go1 as one would train it. Nothing is left that the pool skips and a peer does not, but the sensors."""
    spec.visual.global_.bvactive = 0
    for joint in spec.joints:
        joint.frictionloss = 0
    options = {"max_condim": 3, "solver": "pgs", "iterations": 10, "cone": "pyramidal"}
    return speed_up(spec, keep_collisions=FEET, self_collisions=False, **options)[0]


def step(threads: int, rounds: int) -> None:
    models = {name: common.scene(name).compile() for name in common.SCENES} | {"quick Go1": quick(common.scene("Go1"))}
    for name, model in models.items():
        with Rollout(nthread=threads) as rollout:
            timers = {
                "pool": stepper(BatchEnvPool(model, ENVS, threads), model),
                "mujoco.batch": stepper(Batch(model, ENVS, threads), model),
            }
            seconds = interleave(timers | outside_steppers(model, rollout, threads), rounds)
        for peer in list(seconds)[1:]:
            report(f"step, {name}: {peer}", seconds["pool"], seconds[peer])


def control_model(fast: bool, servos: bool) -> Any:
    """Go1 with a sensor of each foot's force, and with position servos of our gains or no actuators."""
    spec = common.scene("Go1")
    for foot in FEET:
        net_force = [1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3, 1]
        geom = {"objtype": mujoco.mjtObj.mjOBJ_GEOM, "objname": foot}
        spec.add_sensor(type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=net_force, **geom)
    for actuator in spec.actuators:
        actuator.gainprm[0], actuator.biasprm[1:3], actuator.forcerange = KP, [-KP, -KD], [-LIMIT, LIMIT]
    if not servos:
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
    return quick(spec) if fast else spec.compile()


def controller(model: mujoco.MjModel, threads: int, envs: int = ENVS, nstep: int = SUBSTEPS, delay: int = 0) -> Timer:
    pool, qpos = BatchEnvPool(model, envs, threads), common.start_poses(model, envs)
    feet = [[foot] for foot in FEET]
    pool.configure_control(JOINTS, kp=KP, kd=KD, torque_limit=LIMIT, contacts=feet, max_delay=delay).delay[:] = delay
    targets = qpos[:, 7:].astype(np.float32)

    def rewind() -> None:
        pool.reset(qpos=qpos)
        pool.control_step(targets, nstep)

    return timed(lambda: [pool.control_step(targets, nstep) for _ in range(CALLS)], rewind)


def batch_controller(
    model: mujoco.MjModel, threads: int, servos: bool, persistent: bool, envs: int = ENVS, nstep: int = SUBSTEPS
) -> Timer:
    batch, start = Batch(model, envs, threads, persistent=persistent), common.start_poses(model, envs)
    qpos, qvel, ctrl, force, sensors = map(batch.bind, ("qpos", "qvel", "ctrl", "qfrc_applied", "sensordata"))
    targets, stage = start[:, 7:].astype(np.float32), mujoco.mjtStage

    def control_step() -> list[np.ndarray]:
        if servos:
            ctrl[:] = targets
            batch.step(nstep=nstep, stage=stage.mjSTAGE_ACC)
        else:
            for k in range(nstep):
                force[:, 6:] = np.clip(KP * (targets - qpos[:, 7:]) - KD * qvel[:, 6:], -LIMIT, LIMIT)
                batch.step(stage=stage.mjSTAGE_ACC if k == nstep - 1 else stage.mjSTAGE_NONE)
        return [array.astype(np.float32) for array in (qpos, qvel, sensors)]

    def rewind() -> None:
        batch.reset()
        qpos[:] = start
        control_step()

    return timed(lambda: [control_step() for _ in range(CALLS)], rewind)


def control(threads: int, rounds: int) -> None:
    for name, fast in (("Go1", False), ("quick Go1", True)):
        models = {servos: control_model(fast, servos) for servos in (False, True)}
        timers = {"pool": controller(models[False], threads)}
        for servos in models:
            timers |= {f"{servos} {p}": batch_controller(models[servos], threads, servos, p) for p in (False, True)}
        seconds = interleave(timers, rounds)
        for servos, peer in ((False, "PD in NumPy"), (True, "position actuators")):
            best = min(seconds[f"{servos} False"], seconds[f"{servos} True"], key=np.median)  # persistent or not
            report(f"control, {name}: mujoco.batch, {peer}", seconds["pool"], best)


def latency(threads: int, rounds: int) -> None:
    model = control_model(fast=True, servos=False)
    seconds = interleave({str(delay): controller(model, threads, delay=delay) for delay in (0, 2)}, 3 * rounds)
    report("control, quick Go1: a delay of 2 against none", seconds["2"], seconds["0"])


def scaling(threads: int, rounds: int) -> None:
    for name, fast in (("Go1", False), ("quick Go1", True)):
        model = control_model(fast, servos=False)
        timers = {f"pool {n}": controller(model, n) for n in (1, threads)}
        timers |= {f"mujoco.batch {n}": stepper(Batch(model, ENVS, n), model) for n in (1, threads)}
        seconds = interleave(timers, 2 * rounds)
        for who in ("pool", "mujoco.batch"):  # the peer shows what the machine allows
            report(f"{who}, {name}: {threads} threads against 1", seconds[f"{who} {threads}"], seconds[f"{who} 1"])


def variants(threads: int, rounds: int) -> None:
    spec, models = common.scene("Go1"), []
    for _ in range(16):
        for foot in FEET:
            spec.geom(foot).pos[2] -= 1e-5  # small, so that every variant has the same contacts to solve
        for mesh in spec.meshes if len(models) % 4 == 3 else ():
            mesh.scale = mesh.scale * 1.01
        models.append(spec.compile())
    mixed = [models[env % len(models)] for env in range(ENVS)]
    pools = {"variants": BatchEnvPool(mixed, ENVS, threads), "shared": BatchEnvPool(models[0], ENVS, threads)}
    seconds = interleave({name: stepper(pool, models[0]) for name, pool in pools.items()}, rounds)
    report("step, Go1: 16 variants against one model", seconds["variants"], seconds["shared"])


def sparse(threads: int, rounds: int) -> None:
    model, envs = common.scene("Go1").compile(), 4096
    pool, qpos, patches = (
        BatchEnvPool(model, envs, threads),
        common.start_poses(model, envs),
        common.patches(model, envs),
    )
    ids = np.random.default_rng(0).choice(envs, round(envs / 100), replace=False)
    for label, rows in (("plain", {}), ("patched", patches)):
        few = qpos[ids], None, {name: values[ids] for name, values in rows.items()}
        timers = {
            "all": timed(lambda rows=rows: pool.reset(None, qpos, None, rows)),
            "few": timed(lambda few=few: pool.reset(ids, *few)),
        }
        seconds = interleave(timers, rounds)
        report(f"{label} reset, Go1: {len(ids)} against {envs} environments", seconds["few"], seconds["all"])


def memory(threads: int, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder, "go1.mjb"))  # compiling the meshes takes more memory than the pool does
        mujoco.mj_saveModel(control_model(fast=False, servos=False), file)
        subprocess.run([sys.executable, __file__, "--threads", str(threads), "--memory-of", file], check=True)


def measure_memory(file: str, threads: int) -> None:
    """In a process of its own: the peak of resident memory, before and after the pool."""
    status = Path("/proc/self/status")
    if not status.exists():
        return print("memory: measured on Linux only")

    def peak() -> float:
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    model, envs = mujoco.MjModel.from_binary_path(file), 4096
    before = peak()
    pool = BatchEnvPool(model, envs, threads)
    pool.configure_control(JOINTS, kp=KP, kd=KD, contacts=[[foot] for foot in FEET], max_delay=4).delay[:] = 2
    for _ in range(2):
        pool.reset(qpos=common.start_poses(model, envs), patches=common.patches(model, envs))
        pool.control_step(pool.bind("qpos")[:, 7:], SUBSTEPS)
    print(f"memory, {envs} randomised Go1 with meshes: process peak {peak():.0f} MB, {before:.0f} MB before the pool")


def overhead(threads: int, rounds: int) -> None:
    """The fixed cost of a call, on a model with almost no physics."""
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><worldbody><body><joint/><geom size="1"/></body></worldbody></mujoco>'
    )
    pool, batch = BatchEnvPool(model, threads, threads), Batch(model, threads, threads)
    pool.configure_control([0], kp=1, kd=1)
    targets, force = np.zeros((threads, 1), np.float32), batch.bind("qfrc_applied")

    def batch_step() -> None:
        force[:] = targets
        batch.step(stage=mujoco.mjtStage.mjSTAGE_ACC)

    calls = range(1000)
    timers = {
        "pool": timed(lambda: [pool.control_step(targets) for _ in calls]),
        "batch": timed(lambda: [batch_step() for _ in calls]),
    }
    seconds = interleave(timers, rounds)
    report("1,000 calls, a pendulum per thread: mujoco.batch", seconds["pool"], seconds["batch"])


PARTS = {"step": step, "control": control, "latency": latency, "threads": scaling}
PARTS |= {"variants": variants, "sparse": sparse, "memory": memory, "overhead": overhead}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all by default")
    parser.add_argument("--threads", type=int, default=available_cores())
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--memory-of", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if unknown := set(args.parts) - PARTS.keys():
        parser.error(f"unknown parts {sorted(unknown)}; choose from {', '.join(PARTS)}")
    if args.memory_of:
        measure_memory(args.memory_of, args.threads)
    else:
        for part in args.parts or PARTS:
            PARTS[part](args.threads, args.rounds)
