<!-- The built-in quadruped's legs on a trunk that bends and twists in the middle. It has no keyframe and no actuators. -->
<mujoco model="spine_quadruped">
  <compiler angle="radian"/>
  <option integrator="implicitfast"/>
  <default>
    <joint axis="0 1 0" armature="0.01" damping="0.1" actuatorfrcrange="-23.7 23.7"/>
    <geom rgba="0.75 0.77 0.8 1"/>
    <default class="knee">
      <joint range="-2.7227 -0.83776" actuatorfrcrange="-45.43 45.43"/>
    </default>
    <default class="motor">
      <geom type="cylinder" size="0.046 0.02" zaxis="0 1 0" rgba="0.25 0.27 0.3 1"/>
    </default>
    <default class="thigh">
      <geom type="capsule" size="0.017" fromto="0 0 0 0 0 -0.213" mass="0.352"/>
    </default>
    <default class="calf">
      <geom type="capsule" size="0.011" fromto="0 0 0 0 0 -0.185" mass="0.18"/>
    </default>
    <default class="foot">
      <geom size="0.022" pos="0 0 -0.213" mass="0.061" rgba="0.1 0.1 0.1 1"/>
    </default>
  </default>
  <worldbody>
    <body name="chest" pos="0 0 0.45">
      <freejoint/>
      <geom type="box" size="0.08 0.047 0.057" pos="0.11 0 0" mass="3.2"/>
      <geom size="0.05" pos="0.25 0 0" mass="0.5" rgba="0.9 0.45 0.1 1"/>
      <body name="FL_hip" pos="0.1934 0.0465 0">
        <joint name="FL_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>
        <geom class="motor" mass="0.678"/>
        <body name="FL_thigh" pos="0 0.0955 0">
          <joint name="FL_thigh_joint" range="-1.5708 3.4907"/>
          <geom class="motor" pos="0 -0.025 0" mass="0.8"/>
          <geom class="thigh"/>
          <body name="FL_calf" pos="0 0 -0.213">
            <joint name="FL_calf_joint" class="knee"/>
            <geom class="calf"/>
            <geom name="FL_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="FR_hip" pos="0.1934 -0.0465 0">
        <joint name="FR_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>
        <geom class="motor" mass="0.678"/>
        <body name="FR_thigh" pos="0 -0.0955 0">
          <joint name="FR_thigh_joint" range="-1.5708 3.4907"/>
          <geom class="motor" pos="0 0.025 0" mass="0.8"/>
          <geom class="thigh"/>
          <body name="FR_calf" pos="0 0 -0.213">
            <joint name="FR_calf_joint" class="knee"/>
            <geom class="calf"/>
            <geom name="FR_foot" class="foot"/>
          </body>
        </body>
      </body>
      <body name="pelvis">
        <joint name="spine_pitch" range="-0.5 0.5" actuatorfrcrange="-45 45"/>
        <joint name="spine_yaw" axis="0 0 1" range="-0.5 0.5" actuatorfrcrange="-45 45"/>
        <geom class="motor" mass="0.8"/>
        <geom type="box" size="0.08 0.047 0.057" pos="-0.11 0 0" mass="3.2"/>
        <body name="RL_hip" pos="-0.1934 0.0465 0">
          <joint name="RL_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>
          <geom class="motor" mass="0.678"/>
          <body name="RL_thigh" pos="0 0.0955 0">
            <joint name="RL_thigh_joint" range="-0.5236 4.5379"/>
            <geom class="motor" pos="0 -0.025 0" mass="0.8"/>
            <geom class="thigh"/>
            <body name="RL_calf" pos="0 0 -0.213">
              <joint name="RL_calf_joint" class="knee"/>
              <geom class="calf"/>
              <geom name="RL_foot" class="foot"/>
            </body>
          </body>
        </body>
        <body name="RR_hip" pos="-0.1934 -0.0465 0">
          <joint name="RR_hip_joint" axis="1 0 0" range="-1.0472 1.0472"/>
          <geom class="motor" mass="0.678"/>
          <body name="RR_thigh" pos="0 -0.0955 0">
            <joint name="RR_thigh_joint" range="-0.5236 4.5379"/>
            <geom class="motor" pos="0 0.025 0" mass="0.8"/>
            <geom class="thigh"/>
            <body name="RR_calf" pos="0 0 -0.213">
              <joint name="RR_calf_joint" class="knee"/>
              <geom class="calf"/>
              <geom name="RR_foot" class="foot"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
