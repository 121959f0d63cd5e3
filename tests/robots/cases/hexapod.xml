<!-- Six sprawling legs, straight out at rest: each swings about the vertical, lifts, and bends. -->
<mujoco model="hexapod">
  <compiler angle="radian"/>
  <default>
    <joint axis="0 1 0" range="-1.9 1.9" armature="0.001" actuatorfrcrange="-3 3"/>
    <geom type="capsule" size="0.008" mass="0.05"/>
  </default>
  <worldbody>
    <body name="trunk" pos="0 0 0.2">
      <freejoint/>
      <geom type="box" size="0.13 0.06 0.02" mass="1.2"/>
      <body name="FL_coxa" pos="0.12 0.06 0" euler="0 0 0.8"><joint name="FL_swing" axis="0 0 1" range="-0.9 0.9"/><geom fromto="0 0 0 0.05 0 0"/>
        <body name="FL_femur" pos="0.05 0 0"><joint name="FL_lift"/><geom fromto="0 0 0 0.07 0 0"/>
          <body name="FL_tibia" pos="0.07 0 0"><joint name="FL_bend"/><geom fromto="0 0 0 0.13 0 0"/></body></body></body>
      <body name="FR_coxa" pos="0.12 -0.06 0" euler="0 0 -0.8"><joint name="FR_swing" axis="0 0 1" range="-0.9 0.9"/><geom fromto="0 0 0 0.05 0 0"/>
        <body name="FR_femur" pos="0.05 0 0"><joint name="FR_lift"/><geom fromto="0 0 0 0.07 0 0"/>
          <body name="FR_tibia" pos="0.07 0 0"><joint name="FR_bend"/><geom fromto="0 0 0 0.13 0 0"/></body></body></body>
      <body name="ML_coxa" pos="0 0.09 0" euler="0 0 1.5708"><joint name="ML_swing" axis="0 0 1" range="-0.9 0.9"/><geom fromto="0 0 0 0.05 0 0"/>
        <body name="ML_femur" pos="0.05 0 0"><joint name="ML_lift"/><geom fromto="0 0 0 0.07 0 0"/>
          <body name="ML_tibia" pos="0.07 0 0"><joint name="ML_bend"/><geom fromto="0 0 0 0.13 0 0"/></body></body></body>
      <body name="MR_coxa" pos="0 -0.09 0" euler="0 0 -1.5708"><joint name="MR_swing" axis="0 0 1" range="-0.9 0.9"/><geom fromto="0 0 0 0.05 0 0"/>
        <body name="MR_femur" pos="0.05 0 0"><joint name="MR_lift"/><geom fromto="0 0 0 0.07 0 0"/>
          <body name="MR_tibia" pos="0.07 0 0"><joint name="MR_bend"/><geom fromto="0 0 0 0.13 0 0"/></body></body></body>
      <body name="RL_coxa" pos="-0.12 0.06 0" euler="0 0 2.3416"><joint name="RL_swing" axis="0 0 1" range="-0.9 0.9"/><geom fromto="0 0 0 0.05 0 0"/>
        <body name="RL_femur" pos="0.05 0 0"><joint name="RL_lift"/><geom fromto="0 0 0 0.07 0 0"/>
          <body name="RL_tibia" pos="0.07 0 0"><joint name="RL_bend"/><geom fromto="0 0 0 0.13 0 0"/></body></body></body>
      <body name="RR_coxa" pos="-0.12 -0.06 0" euler="0 0 -2.3416"><joint name="RR_swing" axis="0 0 1" range="-0.9 0.9"/><geom fromto="0 0 0 0.05 0 0"/>
        <body name="RR_femur" pos="0.05 0 0"><joint name="RR_lift"/><geom fromto="0 0 0 0.07 0 0"/>
          <body name="RR_tibia" pos="0.07 0 0"><joint name="RR_bend"/><geom fromto="0 0 0 0.13 0 0"/></body></body></body>
    </body>
  </worldbody>
</mujoco>
