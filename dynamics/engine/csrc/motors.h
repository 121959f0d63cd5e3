// From joint targets to torques: delay, backlash, PD, limits and lag.

// Robots::history holds the targets of this control step, then those of the steps before it.
static void ReceiveTargets(const Model& m, const Robots& r, const float* targets, int robots) {
  const int joints = m.link_count - 1;
  for (int i = m.history * joints - 1; i >= joints; --i) r.history[i] = r.history[i - joints];
  for (int lane = 0; lane < robots; ++lane) {
    for (int j = 0; j < joints; ++j) r.history[j][lane] = targets[lane * joints + j];
  }
  const Ints first = *r.primed == 0;  // after a reset, the first targets apply at once
  if (!Any(first)) return;
  for (int i = joints; i < m.history * joints; ++i) r.history[i] = first ? r.history[i - joints] : r.history[i];
  *r.primed = Splat(1);
}

// The share of its torque limit that a joint has at angle q. The first knot is (share, 0, 0), and the others are the
// (start, width, slope) of each segment.
INLINE Lanes TorqueShare(const float* knot, int knots, Lanes q) {
  Lanes share = Splat(knot[0]);
  for (int i = 1; i < knots; ++i) share += knot[3 * i + 2] * Clip(q - knot[3 * i], Lanes{}, Splat(knot[3 * i + 1]));
  return share;
}

// The targets that have reached the motors by this substep.
INLINE void DelayTargets(const Model& m, const Robots& r, int substep, Lanes* targets) {
  const int joints = m.link_count - 1;
  const Lanes* newer = r.history;
  for (int age = 0; age < m.history; ++age, newer = targets) {
    const Ints late = *r.delay > float(substep + (age - 1) * m.substeps);
    const Lanes* older = r.history + age * joints;
    for (int j = 0; j < joints; ++j) targets[j] = late ? older[j] : newer[j];
  }
}

// `targets` is scratch for each joint.
NOINLINE void Motors(const Model& m, const Robots& __restrict r, int substep, Lanes* targets) {
  DelayTargets(m, r, substep, targets);
  const int joints = m.link_count - 1, knots = m.knots;
  for (int j = 0; j < joints; ++j) {
    const Lanes q = r.qpos[7 + j], v = r.qvel[6 + j], play = r.backlash[j] * 0.5f, error = targets[j] - q;
    const Lanes wanted = m.links[j + 1].velocity_control ? r.kd[j] * (targets[j] - v)
                                                         : r.kp[j] * (error - Clip(error, -play, play)) - r.kd[j] * v;

    Lanes limit = Min(r.torque_limit[j], Splat(1e30f));  // finite, as a curve may multiply it by 0
    const Lanes stall = r.stall_torque[j] < 0 ? limit : r.stall_torque[j];
    if (knots) limit *= TorqueShare(m.curve + 3 * knots * j, knots, q);
    Lanes low = -limit, high = limit;
    if (const Ints fades = r.velocity_limit[j] < __builtin_inff(); Any(fades)) {
      const Lanes speed = v / r.velocity_limit[j];
      low = fades ? Clip(stall * (-1 - speed), low, Lanes{}) : low;
      high = fades ? Clip(stall * (1 - speed), Lanes{}, high) : high;
    }
    const Lanes torque = Clip(wanted, low, high);
    r.torque[j] = torque + r.lag_decay[j] * (r.torque[j] - torque);
  }
}
