// The dynamics of the tree without its constraints.
//
// Spatial vectors have the world's axes, and an origin that is at the base and moves with it, so that float32 loses
// nothing to distance or speed. The articulated-body recursion factors the mass matrix as M = L L^T in O(links).
// A whitened vector is L^-1 force, or equally L^T acceleration. In these coordinates the mass matrix is the identity,
// and a constraint is one short row.

struct LinkState {
  Axes axes;
  Vec3 pos;
  Spatial joint;  // the motion of a unit joint speed
  Spatial velocity, acceleration, force;
  Inertia inertia;
  Lanes scale;   // 1 / sqrt(the articulated inertia about the joint)
  Spatial gain;  // the articulated inertia times `joint`, times `scale`
};

struct Tree {
  LinkState* links;
  Symmetric6* chains;  // the articulated inertia of the link that each chain has come to
  Symmetric6 base;     // Cholesky factor of the base's articulated inertia, with the diagonal inverted
};

// Poses, velocities and inertias, and in `force` what gravity and the velocities exert on each link.
NOINLINE void Kinematics(const Model& m, const Robots& r, const Lanes* qpos, const Lanes* qvel, Tree& tree) {
  LinkState& base = tree.links[0];
  base.axes = QuaternionAxes(qpos + 3);
  Set(base.pos, Zero<3>());
  Set(base.velocity, Join(base.axes(qvel + 3), Zero<3>()));
  Set(base.acceleration, Join(Zero<3>(), Splat3(m.gravity)));  // negated, as are those of the other links

  for (int k = 1; k < m.link_count; ++k) {  // apart, as nothing here waits for the parent
    Spatial& spare = tree.links[k].gain;
    SinCos(m.links[k].slides ? Lanes{} : qpos[6 + k] - m.links[k].reference, spare[0], spare[1]);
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
      s.axes.x[i] = x * s.gain[1] + y * s.gain[0];
      s.axes.y[i] = y * s.gain[1] - x * s.gain[0];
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
    const Symmetric3 central = Rotate(s.axes, Load<6>(own + 4));
    const Vec3 w = Angular(s.velocity), alpha = Angular(s.acceleration);
    const Vec3 speed = Cross(w, centre, Linear(s.velocity));
    const Vec3 force = Cross(speed, w, Cross(alpha, centre, Linear(s.acceleration))) * own[0];
    Set(s.force, Join(Cross(centre, force, Cross(Times(central, w), w, Times(central, alpha))), force));
    const Vec3 moment = centre * own[0];
    s.inertia.mass = own[0];
    Set(s.inertia.moment, moment);
    Set(s.inertia.rotational, AddPointMass(central, moment, centre));
  }
}

// Element (i, j) of the inertia that a link's parent feels of it: the link's own, less what the joint gives way to.
INLINE Lanes Transmitted(const Symmetric6& articulated, const Spatial& gain, int i, int j) {
  return articulated[Packed(i, j)] - gain[i] * gain[j];
}

// Adds what link k feels of its children after the first.
INLINE void GatherBranches(const Model& m, const Tree& tree, int k, Symmetric6& __restrict a) {
  for (int child = m.links[k].branch; child; child = m.links[child].sibling) {
    const Symmetric6& branch = tree.chains[m.links[child].chain];
    const Spatial gain = tree.links[child].gain * 1.0f;
    UNROLL for (int i = 0; i < 6; ++i) {
      UNROLL for (int j = 0; j <= i; ++j) a[Packed(i, j)] += Transmitted(branch, gain, i, j);
    }
  }
}

// Moves a chain's articulated inertia from link k + 1 on to link k. Leaves its product with the joint in `gain`.
template <bool kLeaf>
INLINE void Articulate(const Model& m, const Tree& tree, int k, Symmetric6& __restrict a) {
  LinkState& s = tree.links[k];
  if (!kLeaf) GatherBranches(m, tree, k, a);
  const Spatial gain = kLeaf ? Zero<6>() : tree.links[k + 1].gain * 1.0f;
  Spatial force = Zero<6>() * -1.0f;  // -0, as adding it costs nothing
  UNROLL for (int i = 0; i < 6; ++i) {
    UNROLL for (int j = 0; j <= i; ++j) {
      const Lanes sum = a[Packed(i, j)] = s.inertia.AddTo(kLeaf ? -Lanes{} : Transmitted(a, gain, i, j), i, j);
      if (kLeaf && Inertia::IsZero(i, j)) continue;
      force[i] += sum * s.joint[j];
      if (j < i) force[j] += sum * s.joint[i];
    }
  }
  Set(s.gain, force);
}

// Factors the mass matrix plus a diagonal, which is given for each dof.
NOINLINE void Factor(const Model& m, const Lanes* diagonal, Tree& tree) {
  for (const int* next = m.order; *next;) {
    const int *first = next, depth = m.links[*next].depth;
    for (; m.links[*next].depth == depth; ++next) {
      const Link& link = m.links[*next];
      Symmetric6& a = tree.chains[link.chain];
      link.leaf ? Articulate<true>(m, tree, *next, a) : Articulate<false>(m, tree, *next, a);
    }
    for (; first < next; ++first) {  // apart, so that the slow roots of one depth overlap
      LinkState& s = tree.links[*first];
      const Spatial force = s.gain * 1.0f;
      const Lanes scale = s.scale = InverseSqrt(Dot(force, s.joint) + diagonal[5 + *first]);
      Set(s.gain, force * scale);
    }
  }
  const bool lone = m.links[0].leaf;
  if (!lone) GatherBranches(m, tree, 0, tree.chains[0]);
  Symmetric6 a;
  UNROLL for (int i = 0; i < 6; ++i) {
    UNROLL for (int j = 0; j <= i; ++j) {
      const Lanes handed = lone ? Lanes{} : Transmitted(tree.chains[0], tree.links[1].gain, i, j);
      a[Packed(i, j)] = tree.links[0].inertia.AddTo(handed, i, j);
    }
  }
  if (Any(diagonal[3] + diagonal[4] + diagonal[5] != 0)) {
    const Symmetric3 turning = Rotate(tree.links[0].axes, Diagonal(diagonal + 3));
    UNROLL for (int i = 0; i < 6; ++i) a[i] += turning[i];
  }
  UNROLL for (int i = 0; i < 3; ++i) a[Packed(3 + i, 3 + i)] += diagonal[i];
  UNROLL for (int j = 0; j < 6; ++j) {
    const Lanes inverse = 1 / a[Packed(j, j)], scale = tree.base[Packed(j, j)] = Sqrt(inverse);
    UNROLL for (int i = j + 1; i < 6; ++i) {
      tree.base[Packed(i, j)] = a[Packed(i, j)] * scale;
      UNROLL for (int k = j + 1; k <= i; ++k) a[Packed(i, k)] -= a[Packed(i, j)] * a[Packed(k, j)] * inverse;
    }
  }
}

INLINE Spatial WhitenAtBase(const Tree& tree, const Spatial& force) {
  Spatial whitened;
  UNROLL for (int i = 0; i < 6; ++i) {
    Lanes rest = force[i];
    UNROLL for (int j = 0; j < i; ++j) rest -= tree.base[Packed(i, j)] * whitened[j];
    whitened[i] = rest * tree.base[Packed(i, i)];
  }
  return whitened;
}

// The whitened vector of the dofs' `forces` together with the links' `force`, which it uses up.
NOINLINE void Whiten(const Model& m, const Lanes* forces, Tree& tree, Lanes* whitened) {
  for (const int* next = m.order; *next; ++next) {
    const int k = *next;
    const LinkState& __restrict s = tree.links[k];
    Spatial& __restrict parent = tree.links[m.links[k].parent].force;
    const Spatial force = s.force * 1.0f;
    const Lanes along = whitened[5 + k] = (forces[5 + k] + Dot(s.joint, force)) * s.scale;
    Set(parent, parent + force - s.gain * along);
  }
  const LinkState& base = tree.links[0];
  Set(*(Spatial*)whitened, WhitenAtBase(tree, base.force + Join(base.axes(forces + 3), Load<3>(forces))));
}

// The dofs' accelerations for a whitened vector.
NOINLINE void Accelerate(const Model& m, const Lanes* whitened, Tree& tree, Lanes* qacc) {
  Spatial a;
  UNROLL for (int i = 5; i >= 0; --i) {
    Lanes rest = whitened[i];
    UNROLL for (int j = 5; j > i; --j) rest -= tree.base[Packed(j, i)] * a[j];
    a[i] = rest * tree.base[Packed(i, i)];
  }
  Set(tree.links[0].acceleration, a);
  Set(*(Spatial*)qacc, Join(Linear(a), tree.links[0].axes.Inverse(Angular(a))));
  for (int i = m.link_count - 2; i >= 0; --i) {
    const int k = m.order[i];
    LinkState& __restrict s = tree.links[k];
    const Spatial& __restrict parent = tree.links[m.links[k].parent].acceleration;
    const Lanes own = (whitened[5 + k] - Dot(s.gain, parent)) * s.scale;
    if (!m.links[k].leaf) Set(s.acceleration, parent + s.joint * own);
    qacc[5 + k] = own;
  }
}

// The whitened vectors of D spatial `forces` on a link, which it uses up: 6 entries for the base, then the link's path.
template <int D>
INLINE void WhitenForces(const Model& m, const Tree& tree, int link, Spatial* forces, Vec<D>* __restrict base,
                         Vec<D>* __restrict path) {
  for (int k = link; k; k = m.links[k].parent, ++path) {
    const LinkState& s = tree.links[k];
    UNROLL for (int d = 0; d < D; ++d) {
      const Lanes along = Dot(s.joint, forces[d]) * s.scale;
      Set(forces[d], forces[d] - s.gain * along);
      (*path)[d] = along;
    }
  }
  UNROLL for (int d = 0; d < D; ++d) {
    const Spatial whitened = WhitenAtBase(tree, forces[d]);
    UNROLL for (int i = 0; i < 6; ++i) base[i][d] = whitened[i];
  }
}

// The same for a unit force in the joint of link k. Returns the joint's acceleration under it.
NOINLINE Lanes WhitenJoint(const Model& m, const Tree& tree, int k, Vec<1>* row) {
  Spatial force = tree.links[k].gain * -tree.links[k].scale;
  row[6][0] = tree.links[k].scale;
  WhitenForces<1>(m, tree, m.links[k].parent, &force, row, row + 7);
  Lanes mobility{};
  for (int i = 6; i < 6 + m.links[k].depth; ++i) mobility += row[i][0] * row[i][0];
  return mobility + Dot(EACH(6, row[i][0]), EACH(6, row[i][0]));
}
