"""Of the ways to read a file's quaternions and joint columns, the one that its motion bears out."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ..core.errors import InputError
from ..core.rotations import quat_multiply
from ..robots import Robot
from .joints import MISSING, JointOrder, bodies_fit, joint_orders
from .options import ReadOptions
from .plausibility import UPRIGHT, Plausibility, measure_plausibility, shuffled_misfit
from .readers.conventions import orient
from .readers.recording import Recording, hint

_OUTSIDE = 0.3  # share of the frames in which a joint may be far outside its range
_TRAVELS, _SLIDES = 0.3, 0.75  # a root that travels, legs/s; the share of its speed at which a foot does not hold it
_CLEAN_SLIP, _CLEAN_EXCESS = 0.3, 0.02  # legs/s and rad; under both, the order of the joints is not in doubt
_CHANCE = 0.42  # of the misfit of shuffled columns; captures score under 0.3 of it, and 99% of shuffles over this
_BETTER, _MARGIN = 0.6, 0.03  # a reading is clearly better at this share of another's cost, less this


@dataclass(frozen=True, eq=False)
class Reading:
    recording: Recording  # z up, with wxyz quaternions
    robot: Robot
    order: JointOrder | None  # None for a file that is followed by its feet
    quaternion: str
    usual_quaternion: bool
    usual_frame: bool  # of the base, and of the feet
    notes: list[str]
    proven: bool  # by bodies in the world that lie where this reading puts them

    @cached_property
    def evidence(self) -> Plausibility:
        return measure_plausibility(self.recording, self.order and self.order.columns, self.robot)

    @cached_property
    def faults(self) -> dict[str, str]:
        return _faults(self)

    def beats(self, other: "Reading") -> bool:
        return other.evidence.cost > _MARGIN and self.evidence.cost < _BETTER * other.evidence.cost - _MARGIN

    @property
    def departures(self) -> int:
        """The number of the layout's conventions that this reading breaks."""
        return (not self.usual_quaternion) + (not self.usual_frame) + bool(self.order and not self.order.usual)

    @property
    def words(self) -> list[str]:
        return [f"quaternion={self.quaternion}", self.order.name if self.order else ""]


def choose_reading(
    recording: Recording, robot: Robot, options: ReadOptions, notes: list[str]
) -> tuple[Recording, JointOrder | None]:
    """`recording` with z up and wxyz quaternions, and the order of its joints; None if it has foot positions.

    The layout's conventions hold unless the motion belies them or clearly fits others better.
    """
    readings = _readings(recording, robot, options)
    readings = [reading for reading in readings if reading.proven] or readings
    fewest = min(reading.departures for reading in readings)
    usual = min((each for each in readings if each.departures == fewest), key=lambda each: each.evidence.cost)
    # A departure must also keep the feet out of the ground, or a robot that lies would be stood up in it.
    lowest = -0.2 if usual.evidence.resting else -0.5
    readings = [r for r in readings if r.departures == fewest or (r.beats(usual) and r.evidence.height > lowest)]
    # What the user has stated in full is taken as it is, with a note.
    sound = [reading for reading in readings if all(_is_stated(kind, reading, options) for kind in reading.faults)]
    rivals = [reading for reading in sound if not any(other.beats(reading) for other in sound)]
    if not rivals:
        raise _refusal(usual)
    chosen = min(rivals, key=lambda reading: (reading.departures, reading.evidence.cost))
    for other in rivals:
        if other.departures == chosen.departures and other.words != chosen.words:
            choices = {a: f"{a} from {b}" for a, b in zip(chosen.words, other.words, strict=True) if a != b}
            example = next((word for word in choices if " " not in word), "joints=[NAME,...]")
            raise InputError(
                f"{recording.file}: the motion does not tell {', nor '.join(choices.values())}. State the right one, "
                f"such as {hint(example)}; for another robot's clip, source=ROBOT."
            )
    if recording.usual_rate and options.fps is None and not chosen.usual_quaternion:
        raise InputError(
            f"{recording.file} fits quaternion={chosen.quaternion}, so it is not Unitree's CSV and its rate is not "
            f"known; give {hint('fps=RATE')}."
        )
    notes += _reading_notes(chosen, usual, recording, options)
    notes += [f"As the options have it, {fault}." for fault in chosen.faults.values()]
    return chosen.recording, chosen.order


def _readings(recording: Recording, robot: Robot, options: ReadOptions) -> list[Reading]:
    fixed = "wxyz" if recording.quaternion == "converted" else options.quaternion
    usual, readings, errors = fixed or recording.quaternion, [], []
    for quaternion in [fixed] if fixed else sorted(("wxyz", "xyzw"), key=lambda order: order != usual):
        notes: list[str] = []
        oriented = orient(recording, quaternion, options, notes)
        try:
            orders = [None] if oriented.feet is not None else joint_orders(oriented, robot, options)
        except InputError as error:  # bodies in the world fit under one order of the quaternion only
            errors.append(error)
            continue
        for framed, said in _frames(oriented, robot):
            for order in orders:
                columns = None if order is None else order.columns
                in_world = columns is not None and recording.format != "gmr" and not said
                proven = columns is not None and in_world and bodies_fit(framed, columns, robot)
                keeps = usual in (None, quaternion)
                readings.append(Reading(framed, robot, order, quaternion, keeps, not said, notes + said, proven))
    if not readings or (errors and not any(reading.proven for reading in readings)):
        raise errors[0]
    return readings


def _frames(recording: Recording, robot: Robot) -> list[tuple[Recording, list[str]]]:
    """The recording as it is, and then in the other frames that it may be written in, each with a note."""
    if recording.format == "amp_for_hardware" and recording.feet is not None:
        axes = Rotation.from_quat(recording.rotation, scalar_first=True).as_matrix()
        others = {"frame": recording.feet - recording.position[:, None], "axes, from the base": recording.feet}
        return [(recording, [])] + [
            (replace(recording, feet=feet @ axes), [f"The file's feet are in the world's {frame}."])
            for frame, feet in others.items()
        ]
    if recording.feet is not None or np.array_equal(robot.file_frame, np.eye(3)):
        return [(recording, [])]
    turn = Rotation.from_matrix(robot.file_frame.T).as_quat(scalar_first=True)
    turned = replace(recording, rotation=quat_multiply(recording.rotation, turn[None]))
    return [(recording, []), (turned, [f"The base is that of {robot.name}'s file, and is turned to have x forward."])]


def _faults(reading: Reading) -> dict[str, str]:
    """The signs that a reading is wrong, in words, by kind."""
    recording, robot, order, evidence = reading.recording, reading.robot, reading.order, reading.evidence
    faults, length = {}, robot.legs[0].length
    if evidence.upright < UPRIGHT and not evidence.resting:
        faults["tilt"] = "the robot is not upright in most frames, and neither lies on the ground nor leaps from it"
    if reading.proven:
        return faults
    if order:
        # Names leave the columns in no doubt, so there only the legs count: a wrist past its stop spoils no clip.
        legs = [joint for leg in robot.legs for joint in leg.joints]
        joint = max(range(len(robot.pose)) if order.name else legs, key=evidence.outside.__getitem__)
        if (share := evidence.outside[joint]) > _OUTSIDE:
            fault = (
                f"'{robot.joint_names[joint]}' of {robot.name} is far outside its range in {share:.0%} of the frames"
            )
            faults["joints" if order.name else "zeros"] = fault
        if _counts_from_pose(reading, order):
            cause = f"they fit {robot.name} far better with its standing pose added"
            return {"zeros": f"the joint angles look like offsets from a default pose: {cause}"}
    # The feet say nothing in a robot that lies, or in a rigid pose that glides.
    rigid = np.ptp(recording.angles, axis=0).max() < 0.1
    if evidence.upright < UPRIGHT or rigid:
        return faults
    travels = evidence.travel > _TRAVELS * (1 if order else 2)  # a file's own feet leave little to misread
    if travels and evidence.usual_slip > _SLIDES * evidence.travel:
        faults["slip"] = f"the feet slide at {evidence.usual_slip * length:.2g} m/s while they are down"
    on_treadmill = np.ptp(recording.position[:, :2], axis=0).sum() < 0.2 * length
    doubtful = evidence.excess > _CLEAN_EXCESS or (evidence.slip > _CLEAN_SLIP and not on_treadmill)
    if order and order.name and doubtful and not faults:
        chance = shuffled_misfit(recording, order.columns, robot)
        if evidence.slip + evidence.excess > _CHANCE * chance:
            faults["joints"] = "the feet slide or the joints leave their ranges nearly as with shuffled columns"
    return faults


def _counts_from_pose(reading: Reading, order: JointOrder) -> bool:
    """Whether the angles are relative to a default pose, as a policy's observations and actions are."""
    recording, robot, known = reading.recording, reading.robot, order.columns != MISSING
    if not order.same_legs and (not known.all() or len(known) != recording.angles.shape[1]):
        return False  # another robot's angles may fit better with any pose added
    angles = recording.angles.copy()
    angles[:, order.columns[known]] += robot.pose[known]
    shifted = replace(reading, recording=replace(recording, angles=angles))
    return (
        shifted.beats(reading) and shifted.evidence.excess < _CLEAN_EXCESS and shifted.evidence.slip < 2 * _CLEAN_SLIP
    )


def _is_stated(kind: str, reading: Reading, options: ReadOptions) -> bool:
    """Whether options have settled all that could cause a fault of this kind."""
    if kind == "zeros":
        return bool(options.quaternion and (options.legs or options.joint_order or options.joints))
    if kind == "tilt":
        return bool(options.quaternion and options.up)
    joints = bool(options.legs or options.joint_order or not (reading.order and reading.order.name))
    return joints and (kind == "joints" or options.quaternion is not None)


def _refusal(usual: Reading) -> InputError:
    faults, robot = usual.faults, usual.robot
    if "zeros" in faults:
        return InputError(
            f"{usual.recording.file}: {faults['zeros']}. Add any default pose to the angles, or for another robot's "
            f"clip give {hint('source=ROBOT')}. With quaternion= and joints= stated, the clip is taken as it is."
        )
    fixes = [f"the quaternion order, with {hint('quaternion=wxyz')} or xyzw"]
    if faults.keys() - {"joints"}:
        fixes.append("the up axis, with up=y or z")
    if usual.order and usual.order.name and faults.keys() - {"tilt"}:
        legs = "legs=[FR,FL,RR,RL], " * (len(robot.legs) == 4)
        fixes.append(f"the columns, with joint_order=breadth_first or model, {legs}or joints=[NAME,...]")
    return InputError(
        f"{usual.recording.file}: {', and '.join(faults.values())}; no other common reading fits. For another robot's "
        f"clip, give source=ROBOT. Otherwise state {', and '.join(fixes)}; the clip is then taken as it is."
    )


def _reading_notes(chosen: Reading, usual: Reading, recording: Recording, options: ReadOptions) -> list[str]:
    """Notes on how the file was read, and why if not by its layout's conventions."""
    notes = []
    if options.quaternion and recording.quaternion != "converted":
        notes.append(f"Quaternions are {options.quaternion}, by option.")
    elif recording.quaternion is None:
        notes.append(f"Quaternions are {chosen.quaternion}: the motion fits only that order.")
    elif chosen.proven and not chosen.usual_quaternion:
        notes.append(f"The file is read with quaternion={chosen.quaternion}: only then do its bodies fit the robot.")
    if changed := [new for new, old in zip(chosen.words, usual.words, strict=True) if new and new != old]:
        cause = ", and ".join(usual.faults.values()) or "its feet and joints fit far worse"
        notes.append(f"The file is read with {' and '.join(changed)}: by its layout's conventions, {cause}.")
    if chosen.evidence.resting:
        notes.append("The robot is not upright in most frames, but lies on the ground or leaps from it.")
    return [*notes, *chosen.notes, *(chosen.order.notes if chosen.order else ())]
