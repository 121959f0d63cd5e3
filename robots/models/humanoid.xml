<!-- Primitives with the link lengths, masses, joint ranges and torque limits that Unitree publishes for the G1.
     21 joints: six a leg, the waist's yaw, and four an arm; wrists and hands are part of the forearm. -->
<mujoco model="humanoid">
  <compiler angle="radian"/>
  <option integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" armature="0.01" damping="0.1" actuatorfrcrange="-25 25"/>
    <geom type="capsule" rgba="0.75 0.77 0.8 1"/>
    <default class="motor">
      <geom type="sphere" rgba="0.25 0.27 0.3 1"/>
    </default>
    <default class="sole">
      <geom size="0.01" mass="0.3" rgba="0.1 0.1 0.1 1"/>
    </default>
  </default>
  <worldbody>
    <body name="pelvis" pos="0 0 0.793">
      <freejoint/>
      <geom size="0.06" fromto="0 -0.02 -0.06 0 0.02 -0.06" mass="3.81"/>
      <body name="left_hip" pos="0 0.0645 -0.103">
        <joint name="left_hip_pitch_joint" range="-2.53 2.88" actuatorfrcrange="-88 88"/>
        <geom class="motor" size="0.04" pos="0 0.04 -0.02" mass="1.35"/>
        <body name="left_thigh" pos="0 0.054 -0.03">
          <joint name="left_hip_roll_joint" axis="1 0 0" range="-0.52 2.97" actuatorfrcrange="-139 139"/>
          <joint name="left_hip_yaw_joint" axis="0 0 1" range="-2.76 2.76" actuatorfrcrange="-88 88"/>
          <geom size="0.045" fromto="0 0 -0.06 0 0 -0.27" mass="3.22"/>
          <body name="left_shin" pos="0 0 -0.306">
            <joint name="left_knee_joint" range="-0.087 2.88" actuatorfrcrange="-139 139"/>
            <geom size="0.035" fromto="0 0 0 0 0 -0.25" mass="1.93"/>
            <body name="left_foot" pos="0 0 -0.318">
              <joint name="left_ankle_pitch_joint" range="-0.87 0.52" actuatorfrcrange="-50 50"/>
              <joint name="left_ankle_roll_joint" axis="1 0 0" range="-0.26 0.26" actuatorfrcrange="-50 50"/>
              <geom class="motor" size="0.024" mass="0.08"/>
              <geom class="sole" fromto="-0.05 0.025 -0.025 0.12 0.025 -0.025"/>
              <geom class="sole" fromto="-0.05 -0.025 -0.025 0.12 -0.025 -0.025"/>
            </body>
          </body>
        </body>
      </body>
      <body name="right_hip" pos="0 -0.0645 -0.103">
        <joint name="right_hip_pitch_joint" range="-2.53 2.88" actuatorfrcrange="-88 88"/>
        <geom class="motor" size="0.04" pos="0 -0.04 -0.02" mass="1.35"/>
        <body name="right_thigh" pos="0 -0.054 -0.03">
          <joint name="right_hip_roll_joint" axis="1 0 0" range="-2.97 0.52" actuatorfrcrange="-139 139"/>
          <joint name="right_hip_yaw_joint" axis="0 0 1" range="-2.76 2.76" actuatorfrcrange="-88 88"/>
          <geom size="0.045" fromto="0 0 -0.06 0 0 -0.27" mass="3.22"/>
          <body name="right_shin" pos="0 0 -0.306">
            <joint name="right_knee_joint" range="-0.087 2.88" actuatorfrcrange="-139 139"/>
            <geom size="0.035" fromto="0 0 0 0 0 -0.25" mass="1.93"/>
            <body name="right_foot" pos="0 0 -0.318">
              <joint name="right_ankle_pitch_joint" range="-0.87 0.52" actuatorfrcrange="-50 50"/>
              <joint name="right_ankle_roll_joint" axis="1 0 0" range="-0.26 0.26" actuatorfrcrange="-50 50"/>
              <geom class="motor" size="0.024" mass="0.08"/>
              <geom class="sole" fromto="-0.05 0.025 -0.025 0.12 0.025 -0.025"/>
              <geom class="sole" fromto="-0.05 -0.025 -0.025 0.12 -0.025 -0.025"/>
            </body>
          </body>
        </body>
      </body>
      <body name="torso">
        <joint name="waist_yaw_joint" axis="0 0 1" range="-2.62 2.62" actuatorfrcrange="-88 88"/>
        <geom size="0.085" fromto="0 0 0.1 0 0 0.27" mass="7.12"/>
        <geom name="head" type="sphere" size="0.065" pos="0.01 0 0.43" mass="1" rgba="0.9 0.45 0.1 1"/>
        <body name="left_shoulder" pos="0 0.1 0.292">
          <joint name="left_shoulder_pitch_joint" range="-3.09 2.67"/>
          <geom class="motor" size="0.035" pos="0 0.03 0" mass="0.72"/>
          <body name="left_upper_arm" pos="0 0.045 0">
            <joint name="left_shoulder_roll_joint" axis="1 0 0" range="-1.59 2.25"/>
            <joint name="left_shoulder_yaw_joint" axis="0 0 1" range="-2.62 2.62"/>
            <geom size="0.028" fromto="0 0 -0.06 0 0 -0.17" mass="1.38"/>
            <body name="left_forearm" pos="0 0 -0.19">
              <joint name="left_elbow_joint" range="-1.05 2.09"/>
              <geom size="0.025" fromto="0 0 0 0.24 0 0" mass="1.42"/>
            </body>
          </body>
        </body>
        <body name="right_shoulder" pos="0 -0.1 0.292">
          <joint name="right_shoulder_pitch_joint" range="-3.09 2.67"/>
          <geom class="motor" size="0.035" pos="0 -0.03 0" mass="0.72"/>
          <body name="right_upper_arm" pos="0 -0.045 0">
            <joint name="right_shoulder_roll_joint" axis="1 0 0" range="-2.25 1.59"/>
            <joint name="right_shoulder_yaw_joint" axis="0 0 1" range="-2.62 2.62"/>
            <geom size="0.028" fromto="0 0 -0.06 0 0 -0.17" mass="1.38"/>
            <body name="right_forearm" pos="0 0 -0.19">
              <joint name="right_elbow_joint" range="-1.05 2.09"/>
              <geom size="0.025" fromto="0 0 0 0.24 0 0" mass="1.42"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <keyframe>
    <key name="stand" qpos="0 0 0.765 1 0 0 0  -0.3 0 0 0.6 -0.3 0  -0.3 0 0 0.6 -0.3 0  0  0.2 0.2 0 1  0.2 -0.2 0 1"/>
  </keyframe>
</mujoco>
