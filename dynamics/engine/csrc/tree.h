// The dynamics of the tree without its constraints.
//
// Spatial vectors have the world's axes, and an origin that is at the base and moves with it, so that float32 loses
// nothing to distance or speed. The articulated-body recursion factors the mass matrix as M = L L^T in O(links).
// "Half" vectors are L^-1 force, or equally L^T acceleration: in them a constraint is one short row.

struct LinkState {
  Axes axes;
  Vec3 pos;
  Spatial joint;  // the motion of a unit joint speed
  Spatial velocity, acceleration, force;
  Inertia inertia;
  Spatial gain;  // the share of a joint force that goes on to the parent
  Lanes scale;   // 1 / sqrt(the articulated inertia about the joint)
};

struct Tree {
  LinkState* links;
  Symmetric6* branches;  // the articulated inertia that a link hands to a parent other than the link before it
  Symmetric6 base;       // Cholesky factor of the base's articulated inertia, with the diagonal inverted
};

// Poses, velocities and inertias, and in `force` what gravity and the velocities exert on each link.
NOINLINE void Move(const Model& m, const Robots& r, const Lanes* qpos, const Lanes* qvel, Tree& tree) {
  LinkState& base = tree.links[0];
  base.axes = QuaternionAxes(qpos + 3);
  Set(base.pos, Zero<3>());
  Set(base.velocity, Join(base.axes(qvel + 3), Zero<3>()));
  Set(base.acceleration, Join(Zero<3>(), Splat3(m.gravity)));  // negated, as are those of the other links

  for (int k = 1; k < m.link_count; ++k) {  // apart, as nothing here waits for the parent
    Spatial& spare = tree.links[k].gain;
    SinCos(qpos[6 + k] - m.links[k].reference, spare[0], spare[1]);
  }
  for (int k = 1; k < m.link_count; ++k) {
    const Link& link = m.links[k];
    const LinkState& __restrict parent = tree.links[link.parent];
    LinkState& __restrict s = tree.links[k];
    UNROLL for (int i = 0; i < 3; ++i) {
      const Vec3 row = parent.axes.Row(i);
      const Lanes x = Dot(row, Splat3(link.rot)), y = Dot(row, Splat3(link.rot + 3));
      s.axes.z[i] = Dot(row, Splat3(link.rot + 6));
      s.pos[i] = parent.pos[i] + row[0] * link.pos[0] + row[1] * link.pos[1] + row[2] * link.pos[2];
      s.axes.x[i] = link.slides ? x : x * s.gain[1] + y * s.gain[0];
      s.axes.y[i] = link.slides ? y : y * s.gain[1] - x * s.gain[0];
    }
    if (link.slides) {
      Set(s.pos, s.pos + s.axes.z * (qpos[6 + k] - link.reference));
      Set(s.joint, Join(Zero<3>(), s.axes.z));
    } else {
      Set(s.joint, Join(s.axes.z, Cross(s.pos, s.axes.z)));
    }
    const Spatial own = s.joint * qvel[5 + k];
    const Vec3 w = Angular(parent.velocity), v = Linear(parent.velocity);
    Set(s.velocity, parent.velocity + own);
    Set(s.acceleration, Join(Cross(Angular(own), w, Angular(parent.acceleration)),
                             Cross(Linear(own), w, Cross(Angular(own), v, Linear(parent.acceleration)))));
  }
  for (int k = 0; k < m.link_count; ++k) {
    LinkState& __restrict s = tree.links[k];
    const Lanes* __restrict own = r.link_inertia + 10 * k;  // mass, centre of mass, inertia about it
    const Vec3 centre = s.axes(own + 1, s.pos);
    s.inertia.mass = own[0];
    Set(s.inertia.moment, centre * own[0]);
    Set(s.inertia.rotational, AddPointMass(Rotate(s.axes, Load<6>(own + 4)), s.inertia.moment, centre));
    const Spatial momentum = s.inertia(s.velocity), inertial = s.inertia(s.acceleration);
    const Vec3 w = Angular(s.velocity), v = Linear(s.velocity);
    Set(s.force, Join(Cross(Angular(momentum), w, Cross(Linear(momentum), v, Angular(inertial))),
                      Cross(Linear(momentum), w, Linear(inertial))));
  }
}

// Factors the mass matrix plus a diagonal, which is given for each dof.
NOINLINE void Factor(const Model& m, const Lanes* diagonal, Tree& tree) {
  Symmetric6 a;
  Set(a, Zero<21>());
  for (int k = m.link_count - 1;; --k) {
    const Link& link = m.links[k];
    LinkState& __restrict s = tree.links[k];
    s.inertia.AddTo(a);
    for (int child = link.branch; child; child = m.links[child].sibling) Set(a, a + tree.branches[child]);
    if (k == 0) break;

    Spatial force;
    UNROLL for (int j = 0; j < 6; ++j) force[j] = Dot(EACH(6, a[Packed(j, i)]), s.joint);
    const Lanes inverse = 1 / (Dot(force, s.joint) + diagonal[5 + k]);
    s.scale = Sqrt(inverse);
    UNROLL for (int i = 0; i < 6; ++i) {
      const Lanes gain = s.gain[i] = force[i] * inverse;
      UNROLL for (int j = 0; j <= i; ++j) a[Packed(i, j)] -= gain * force[j];
    }
    if (link.parent != k - 1) {
      Set(tree.branches[k], a);
      Set(a, Zero<21>());
    }
  }

  const Symmetric3 turning = Rotate(tree.links[0].axes, Diagonal(diagonal + 3));
  UNROLL for (int i = 0; i < 6; ++i) a[i] += turning[i];
  UNROLL for (int i = 0; i < 3; ++i) a[Packed(3 + i, 3 + i)] += diagonal[i];
  UNROLL for (int j = 0; j < 6; ++j) {
    const Lanes inverse = 1 / a[Packed(j, j)], scale = tree.base[Packed(j, j)] = Sqrt(inverse);
    UNROLL for (int i = j + 1; i < 6; ++i) {
      tree.base[Packed(i, j)] = a[Packed(i, j)] * scale;
      UNROLL for (int k = j + 1; k <= i; ++k) a[Packed(i, k)] -= a[Packed(i, j)] * a[Packed(k, j)] * inverse;
    }
  }
}

INLINE Spatial HalveAtBase(const Tree& tree, const Spatial& force) {
  Spatial half;
  UNROLL for (int i = 0; i < 6; ++i) {
    Lanes rest = force[i];
    UNROLL for (int j = 0; j < i; ++j) rest -= tree.base[Packed(i, j)] * half[j];
    half[i] = rest * tree.base[Packed(i, i)];
  }
  return half;
}

// The half vector of the dofs' `forces` together with the links' `force`, which it uses up.
NOINLINE void Halve(const Model& m, const Lanes* forces, Tree& tree, Lanes* half) {
  for (int k = m.link_count - 1; k > 0; --k) {
    const LinkState& __restrict s = tree.links[k];
    Spatial& __restrict parent = tree.links[m.links[k].parent].force;
    const Lanes along = forces[5 + k] + Dot(s.joint, s.force);
    Set(parent, parent + s.force - s.gain * along);
    half[5 + k] = along * s.scale;
  }
  const LinkState& base = tree.links[0];
  Set(*(Spatial*)half, HalveAtBase(tree, base.force + Join(base.axes(forces + 3), Load<3>(forces))));
}

// The dofs' accelerations for a half vector.
NOINLINE void Accelerate(const Model& m, const Lanes* half, Tree& tree, Lanes* qacc) {
  Spatial a;
  UNROLL for (int i = 5; i >= 0; --i) {
    Lanes rest = half[i];
    UNROLL for (int j = 5; j > i; --j) rest -= tree.base[Packed(j, i)] * a[j];
    a[i] = rest * tree.base[Packed(i, i)];
  }
  Set(tree.links[0].acceleration, a);
  Set(*(Spatial*)qacc, Join(Linear(a), tree.links[0].axes.Inverse(Angular(a))));
  for (int k = 1; k < m.link_count; ++k) {
    LinkState& __restrict s = tree.links[k];
    const Spatial& __restrict parent = tree.links[m.links[k].parent].acceleration;
    const Lanes own = half[5 + k] * s.scale - Dot(s.gain, parent);
    if (!m.links[k].leaf) Set(s.acceleration, parent + s.joint * own);
    qacc[5 + k] = own;
  }
}

// The half vectors of D spatial `forces` on a link, which it uses up: 6 entries for the base, then the link's path.
template <int D>
INLINE void HalveForces(const Model& m, const Tree& tree, int link, Spatial* forces, Vec<D>* __restrict base,
                        Vec<D>* __restrict path) {
  for (int k = link; k; k = m.links[k].parent, ++path) {
    const LinkState& s = tree.links[k];
    UNROLL for (int d = 0; d < D; ++d) {
      const Lanes along = Dot(s.joint, forces[d]);
      Set(forces[d], forces[d] - s.gain * along);
      (*path)[d] = along * s.scale;
    }
  }
  UNROLL for (int d = 0; d < D; ++d) {
    const Spatial half = HalveAtBase(tree, forces[d]);
    UNROLL for (int i = 0; i < 6; ++i) base[i][d] = half[i];
  }
}

// The same for a unit force in the joint of link k. Returns the joint's acceleration under it.
NOINLINE Lanes HalveJoint(const Model& m, const Tree& tree, int k, Vec<1>* row) {
  Spatial force = tree.links[k].gain * -1.0f;
  row[6][0] = tree.links[k].scale;
  HalveForces<1>(m, tree, m.links[k].parent, &force, row, row + 7);
  Lanes mobility{};
  for (int i = 0; i < 6 + m.links[k].depth; ++i) mobility += row[i][0] * row[i][0];
  return mobility;
}
