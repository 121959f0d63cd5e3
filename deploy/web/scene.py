"""The robot and its ground as viser's meshes. The robot stays in the middle, so the camera is the user's alone."""

from collections import defaultdict
from typing import cast

import mujoco
import numpy as np
import trimesh
import viser

from ...tasks.terrain import HeightField
from ..playback import Playback
from ..render import camera_distance

_SHOWN_GROUPS = 3  # MuJoCo's viewers hide the geoms of later groups, which are collision shapes
_MOST_GROUND_POINTS = 500_000  # 20 MB to send; a larger field is thinned out
_NARROW = 0.7  # width over height
_GROUND_COLOR, _CHECKER = np.array([70, 80, 95]), 0.5  # RGB; m


class Scene:
    """The meshes of the page, which `update` moves to the playback's present pose."""

    def __init__(self, server: viser.ViserServer, playback: Playback) -> None:
        self.playback, self.data, scene = playback, mujoco.MjData(playback.model), server.scene
        self.bodies: dict[int, viser.FrameHandle] = {}
        for index, ((body, rgba), parts) in enumerate(_shapes(playback.model).items()):
            if body not in self.bodies:
                self.bodies[body] = scene.add_frame(f"/body{body}", show_axes=False)
            mesh, color = cast(trimesh.Trimesh, trimesh.util.concatenate(parts)), np.array(rgba[:3])
            style = {"color": color, "opacity": rgba[3] if rgba[3] < 1 else None, "flat_shading": True}
            scene.add_mesh_simple(f"/body{body}/shape{index}", mesh.vertices, mesh.faces, **style)
        if field := playback.env.ground:
            self.ground = scene.add_mesh_trimesh("/ground", _relief(field), cast_shadow=False)
        else:
            self.ground = scene.add_grid("/ground", 40, 40, cell_size=0.25, fade_distance=20, shadow_opacity=0.3)
        self.floor = self._floor()
        self.middle = np.array([0, 0, 0.7 * playback.robot.height])
        self.view = camera_distance(playback.robot) * np.array([0.7, -1.1, 0.45])  # from the middle to the camera
        server.initial_camera.look_at, server.initial_camera.fov = self.middle, np.radians(45)
        server.initial_camera.position = self.middle + self.view
        server.on_client_connect(self._watch_camera)
        self.update()

    async def _watch_camera(self, client: viser.ClientHandle) -> None:
        client.camera.on_update(self._fit_narrow_screen)

    def _fit_narrow_screen(self, camera: viser.CameraHandle) -> None:
        """On a phone the panel covers the lower part of the first view, so that steps back and looks lower."""
        if camera.aspect < _NARROW and np.allclose(camera.position, self.middle + self.view, atol=0.01):
            target = self.middle - [0, 0, 0.6 * np.linalg.norm(self.view)]
            camera.position, camera.look_at = target + 2.2 * self.view, target

    def _floor(self) -> float:
        field = self.playback.env.ground
        return float(field.height(self.playback.qpos[:2])) if field else 0.0

    def update(self) -> None:
        data = self.data
        data.qpos[:] = self.playback.qpos
        mujoco.mj_kinematics(self.playback.model, data)
        self.floor += 0.1 * (self._floor() - self.floor)  # or the picture would jump at every stair
        origin = np.r_[data.qpos[:2], self.floor]
        for body, frame in self.bodies.items():
            frame.position, frame.wxyz = data.xpos[body] - origin, data.xquat[body].copy()
        self.ground.position = -origin if self.playback.env.ground else -origin % 1  # the grid repeats every metre


def _shapes(model: mujoco.MjModel) -> dict[tuple[int, tuple[float, ...]], list[trimesh.Trimesh]]:
    """The robot's visible geoms in their bodies' frames, by body and colour."""
    shapes = defaultdict(list)
    for geom in np.flatnonzero((model.geom_bodyid > 0) & (model.geom_group < _SHOWN_GROUPS)).tolist():
        material, pose = model.geom_matid[geom], trimesh.transformations.quaternion_matrix(model.geom_quat[geom])
        rgba, pose[:3, 3] = model.geom_rgba[geom] if material < 0 else model.mat_rgba[material], model.geom_pos[geom]
        if rgba[3] > 0 and (mesh := _mesh(model, geom)) is not None:
            shapes[int(model.geom_bodyid[geom]), tuple(rgba.tolist())].append(mesh.apply_transform(pose))
    return shapes


def _mesh(model: mujoco.MjModel, geom: int) -> trimesh.Trimesh | None:
    """In the geom's own frame; None for a kind that is no part of a robot, such as a plane."""
    kinds, size, make = mujoco.mjtGeom, model.geom_size[geom], trimesh.creation
    match kinds(model.geom_type[geom]):
        case kinds.mjGEOM_SPHERE:
            return make.icosphere(3, size[0])
        case kinds.mjGEOM_ELLIPSOID:
            return make.icosphere(3).apply_scale(size)
        case kinds.mjGEOM_CAPSULE:
            return make.capsule(2 * size[1], size[0], count=[16, 24])
        case kinds.mjGEOM_CYLINDER:
            return make.cylinder(size[0], 2 * size[1])
        case kinds.mjGEOM_BOX:
            return make.box(2 * size)
        case kinds.mjGEOM_MESH:
            mesh = model.geom_dataid[geom]
            vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
            faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
            return trimesh.Trimesh(vertices, faces, process=False)
    return None


def _relief(field: HeightField) -> trimesh.Trimesh:
    """Chequered, and darker where it is steep, since viser's even light hides stairs."""
    stride = int(np.ceil(np.sqrt(field.heights.size / _MOST_GROUND_POINTS)))
    heights = field.heights[::stride, ::stride]
    rows, columns = heights.shape
    xy = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1) * stride * field.resolution
    corners = np.arange(heights.size).reshape(rows, columns)[:-1, :-1].reshape(-1, 1, 1)
    triangles = corners + np.array([[0, 1, columns + 1], [0, columns + 1, columns]])
    steepness = np.linalg.norm(np.gradient(heights, stride * field.resolution), axis=0).clip(max=0.6)
    shade = (1 - steepness) * (1 - 0.2 * ((xy // _CHECKER).sum(axis=-1) % 2))
    colors = (shade.reshape(-1, 1) * _GROUND_COLOR).astype(np.uint8)
    vertices = np.dstack([xy - field.half_size, heights]).reshape(-1, 3)
    return trimesh.Trimesh(vertices, triangles.reshape(-1, 3), vertex_colors=colors, process=False)
