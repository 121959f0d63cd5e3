// What follows from a robot's masses, as mj_setConst derives it.

// Merges the bodies of each link.
static void DeriveInertias(const Model& m, const Robots& r) {
  for (int i = 0; i < 10 * m.link_count; ++i) r.link_inertia[i] = Lanes{};
  for (int b = 1; b < m.body_count; ++b) {
    const Body& body = m.bodies[b];
    if (body.link < 0) continue;
    Lanes* sum = r.link_inertia + 10 * body.link;
    const Vec3 centre = SplatAxes(body.rot)(r.body_ipos + 3 * b, Splat3(body.pos)), moment = centre * r.body_mass[b];
    const Symmetric3 own = Rotate(SplatAxes(body.inertia_rot), Diagonal(r.body_inertia + 3 * b));
    sum[0] += r.body_mass[b];
    Set(*(Vec3*)(sum + 1), Load<3>(sum + 1) + moment);
    Set(*(Symmetric3*)(sum + 4), Load<6>(sum + 4) + AddPointMass(own, moment, centre));
  }
  for (Lanes* sum = r.link_inertia; sum < r.link_inertia + 10 * m.link_count; sum += 10) {
    const Vec3 moment = Load<3>(sum + 1), centre = moment * Where(sum[0] > 0, 1 / sum[0]);
    Set(*(Vec3*)(sum + 1), centre);
    Set(*(Symmetric3*)(sum + 4), AddPointMass(Load<6>(sum + 4), moment * -1.0f, centre));
  }
}

// How easily the centre of mass of body b moves, in the pose that the tree was factored in.
static Lanes BodyWeight(const Model& m, const Robots& r, Workspace& w, int b) {
  const Body& body = m.bodies[b];
  const LinkState& link = w.tree.links[body.link];
  const Vec3 centre = link.axes(SplatAxes(body.rot)(r.body_ipos + 3 * b, Splat3(body.pos)), link.pos);
  Lanes sum{};
  for (int axis = 0; axis < 3; ++axis) {
    const Vec3 push = EACH(3, Splat(i == axis));
    Spatial force = Join(Cross(centre, push), push);
    Vec<1>* row = (Vec<1>*)w.constraints.memory;
    WhitenForces<1>(m, w.tree, body.link, &force, row, row + 6);
    for (int i = 0; i < 6 + m.links[body.link].depth; ++i) sum += row[i][0] * row[i][0];
  }
  return sum / 3;
}

// How easily each joint, each shape's body and the two sides of each equality move at qpos0. It scales their softness.
static void DeriveWeights(const Model& m, const Robots& r, Workspace& w) {
  for (int i = 0; i < m.link_count + 6; ++i) w.spare[i] = Splat(m.qpos0[i]), w.qacc[i] = Lanes{};
  Kinematics(m, r, w.spare, w.qacc, w.tree);
  Factor(m, r.dof_armature, w.tree);
  for (int k = 1; k < m.link_count; ++k)
    r.joint_weight[k - 1] = WhitenJoint(m, w.tree, k, (Vec<1>*)w.constraints.memory);
  for (int index = 0; index < m.shape_count; ++index) r.shape_weight[index] = BodyWeight(m, r, w, m.shapes[index].body);
  for (int index = 0; index < m.equality_count; ++index) {
    const Equality& equality = m.equalities[index];
    Lanes sum{};
    for (int side = 0; side < 2; ++side) {
      if (equality.rows == 3) sum += BodyWeight(m, r, w, equality.bodies[side]);
      if (equality.rows == 1 && equality.links[side]) sum += r.joint_weight[equality.links[side] - 1];
    }
    r.shape_weight[m.shape_count + index] = sum;
  }
}
