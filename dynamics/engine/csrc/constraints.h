// MuJoCo's soft constraints as rows on whitened vectors: joint friction, joint limits, and pyramidal contacts.
//
// A constraint is listed if any lane needs it. In the other lanes its force stays exactly 0, so they keep their bits.

// A force in one joint, between `low` and `high`.
struct JointRow {
  const int* path;
  int depth;
  Vec<1>* row;
  Lanes* warm;
  Ints active;
  Lanes bias, softness, step, force, low, high;  // step: -1 / (mobility + softness), or 0 where not active
};

// The D directions of a contact are its normal, then those of friction, each times its coefficient.
// The pyramid's edges are the normal plus and minus each of the others.
template <int D>
struct Cone {
  static constexpr int kEdges = D == 1 ? 1 : 2 * (D - 1), kPushes = D < 3 ? D : 3;

  static INLINE Lanes AlongEdge(const Vec<D>& a, int edge) {
    return D == 1 ? a[0] : edge % 2 ? a[0] - a[1 + edge / 2] : a[0] + a[1 + edge / 2];
  }
  static INLINE Vec<D> SumEdges(const Vec<kEdges>& f) {
    Vec<D> sum;
    sum[0] = D == 1 ? f[0] : f[0] + f[1];
    UNROLL for (int d = 1; d < D; ++d) {
      if (d > 1) sum[0] += f[2 * d - 2] + f[2 * d - 1];
      sum[d] = f[2 * d - 2] - f[2 * d - 1];
    }
    return sum;
  }
  Vec<D>* Rows() { return (Vec<D>*)(this + 1); }  // 6 + the link's depth + the equalities' rows follow it in memory

  Vec3 pushes[kPushes];  // the directions that are forces, not torques
  Vec<D> bias;
  Lanes softness;
  Vec<kEdges> force, step;
  Lanes coupling[kEdges * (kEdges - 1) / 2 + (D == 1)];  // [Packed(e - 1, f)]: edge e's move for a unit move of f < e
};

struct Contact {
  int shape, link, dim, depth;
  const int* path;
  void* cone;
  Lanes* warm;
  Ints active;
};

// Calls `action` with the contact's cone, as the type that its dimension gives.
template <class Action>
INLINE void WithCone(const Contact& contact, Action action) {
  if (contact.dim == 3) return action(*(Cone<3>*)contact.cone);
  if (contact.dim == 6) return action(*(Cone<6>*)contact.cone);
  if (contact.dim == 4) return action(*(Cone<4>*)contact.cone);
  action(*(Cone<1>*)contact.cone);
}

struct Constraints {
  JointRow* joints;
  Contact* contacts;
  Lanes* memory;  // for rows and cones
  int joint_count, contact_count;
  Lanes* unused;
  Closure closure;
};

// A slot of Robots::warm is a stamp, then forces. They count if the stamp is the robot's clock, which every solve
// advances, so nothing need be erased when a constraint lets go.
INLINE Ints Remembered(const Robots& r, const Lanes* slot) { return (Words)slot[0] == (Words)*r.clock; }

NOINLINE void AddJointRows(const Model& m, const Robots& r, const Tree& tree, Constraints& c) {
  for (const int* next = m.order; *next; ++next) {
    const int k = *next;
    const Link& link = m.links[k];
    const Lanes q = r.qpos[6 + k], v = r.qvel[5 + k], loss = r.dof_frictionloss[5 + k];
    const Lanes above = q - link.lower, below = link.upper - q, gap = Min(above, below);
    const Ints rubs = loss > 0, stopped = gap < 0;
    if (!Any(rubs | stopped)) continue;

    Vec<1>* row = (Vec<1>*)c.unused;
    c.unused += 6 + link.depth + m.equality_rows;
    Lanes mobility = WhitenJoint(m, tree, k, row);
    if (m.equality_rows) ExtendRows(m, c.closure, m.paths + link.path, link.depth, row);
    for (const Lanes* extra = c.unused - m.equality_rows; extra < c.unused; ++extra) mobility -= *extra * *extra;
    auto add = [&](Ints active, Lanes* warm, Lanes bias, Lanes impedance, Lanes low, Lanes high) {
      JointRow& j = c.joints[c.joint_count++];
      j.path = m.paths + link.path, j.depth = link.depth, j.active = active, j.row = row, j.warm = warm, j.bias = bias;
      j.low = Where(active, low), j.high = Where(active, high);
      j.softness = (1 - impedance) / impedance * r.joint_weight[k - 1];
      j.step = Where(active, -1 / (mobility + j.softness));
      j.force = Clip(Where(Remembered(r, warm), warm[1]), j.low, j.high);
    };
    Lanes* warm = r.warm + 4 * (k - 1);
    if (Any(rubs)) add(rubs, warm, link.friction.damping * v, Splat(link.friction.low), -loss, loss);
    if (Any(stopped)) {
      const Ints at_lower = above < below;
      const Lanes impedance = Impedance(link.limit, gap), beyond = Where(stopped, at_lower ? gap : -gap);
      const Lanes bias = link.limit.damping * v + link.limit.stiffness * impedance * beyond, free = Splat(1e30f);
      add(stopped, warm + 2, bias, impedance, Where(~at_lower, -free), Where(at_lower, free));
    }
  }
}

template <int D>
NOINLINE void BuildCone(const Model& m, const Robots& r, const Tree& tree, const Closure& closure,
                        const Contact& contact, const Vec3& pos, const Vec3& normal, Lanes violation,
                        Cone<D>& __restrict cone) {
  const Shape& shape = m.shapes[contact.shape];
  const LinkState& link = tree.links[contact.link];
  const int length = 6 + contact.depth;
  const Lanes impedance = Impedance(shape.contact, violation);
  Lanes softness = (1 - impedance) / impedance * r.shape_weight[contact.shape];

  Spatial forces[D];
  Set(cone.pushes[0], normal);
  if constexpr (D > 1) {
    const Lanes *own = r.friction + 3 * contact.shape, *ground = r.friction + 3 * m.shape_count;
    const Vec3 mu = EACH(3, Max(Splat(1e-5f), Max(own[i] * shape.own_friction, ground[i] * shape.ground_friction)));
    softness *= m.pyramid_softness * mu[0] * mu[0] * (1 + mu[0] * mu[0]);

    Vec3 first = Splat3(m.tangent);  // the tangents are MuJoCo's, as a pyramid is not round
    if (shape.aligned || m.terrain.heights) {
      const Ints along_y = Abs(normal[1]) < 0.5f;
      const Vec3 hint =
          shape.aligned ? link.axes(shape.axis) : Vec3{Lanes{}, Where(along_y, Splat(1)), Where(~along_y, Splat(1))};
      Set(first, Unit(hint - normal * Dot(normal, hint), first));
    }
    const Vec3 second = Cross(normal, first);
    Set(cone.pushes[1], first * mu[0]);
    Set(cone.pushes[2], second * mu[0]);
    if constexpr (D > 3) Set(forces[3], Join(normal * mu[1], Zero<3>()));
    if constexpr (D > 4) Set(forces[4], Join(first * mu[2], Zero<3>()));
    if constexpr (D > 4) Set(forces[5], Join(second * mu[2], Zero<3>()));
  }
  UNROLL for (int d = 0; d < cone.kPushes; ++d) Set(forces[d], Join(Cross(pos, cone.pushes[d]), cone.pushes[d]));

  const Spatial velocity = Join(Angular(link.velocity), Linear(link.velocity) + Load<3>(r.qvel));
  UNROLL for (int d = 0; d < D; ++d) cone.bias[d] = shape.contact.damping * Dot(forces[d], velocity);
  cone.bias[0] += shape.contact.stiffness * impedance * violation;
  cone.softness = softness;

  Vec<D>* rows = cone.Rows();
  WhitenForces<D>(m, tree, contact.link, forces, rows, rows + 6);
  auto mobility = Zero<D*(D + 1) / 2>();
  for (int k = 0; k < length; ++k) {
    UNROLL for (int i = 0; i < D; ++i) {
      UNROLL for (int j = 0; j <= i; ++j) mobility[Packed(i, j)] += rows[k][i] * rows[k][j];
    }
  }
  if (m.equality_rows) ExtendRows(m, closure, contact.path, contact.depth, rows);
  for (int k = length; k < length + m.equality_rows; ++k) {
    UNROLL for (int i = 0; i < D; ++i) {
      UNROLL for (int j = 0; j <= i; ++j) mobility[Packed(i, j)] -= rows[k][i] * rows[k][j];
    }
  }
  const Ints warm = contact.active & Remembered(r, contact.warm);
  UNROLL for (int e = 0; e < cone.kEdges; ++e) {
    Vec<D> response;
    UNROLL for (int d = 0; d < D; ++d) response[d] = cone.AlongEdge(EACH(D, mobility[Packed(d, i)]), e);
    const Lanes step = cone.step[e] = Where(contact.active, -1 / (cone.AlongEdge(response, e) + softness));
    UNROLL for (int f = 0; f < e; ++f) cone.coupling[Packed(e - 1, f)] = step * cone.AlongEdge(response, f);
    cone.force[e] = Where(warm, contact.warm[1 + e]);
  }
}

NOINLINE void AddContacts(const Model& m, const Robots& r, const Tree& tree, const Candidate& near, Constraints& c) {
  const Shape& shape = m.shapes[near.shape];
  const Point& point = m.points[near.point];
  const float reach = point.radius + shape.margin;
  Lanes* warm = r.warm + point.warm;
  // Of two contacts the flatter takes the first slot, so each keeps its warm start whichever is deeper.
  const Ints swap = point.slots == 1
                        ? Ints{}
                        : (near.ground.distance[1] < reach) & (near.ground.normal[1][2] > near.ground.normal[0][2]);
  for (int slot = 0; slot < point.slots; ++slot) {
    const int other = point.slots - 1 - slot;
    const Lanes distance = swap ? near.ground.distance[other] : near.ground.distance[slot];
    const Ints active = distance < reach;
    if (!Any(active)) return;
    const Vec3 normal = Select(swap, near.ground.normal[other], near.ground.normal[slot]);
    const Vec3 pos = near.centre - normal * Where(active, (distance + point.radius) * 0.5f);  // midway, as in MuJoCo
    Contact& contact = c.contacts[c.contact_count++];
    contact.shape = near.shape, contact.link = shape.link, contact.dim = shape.dim;
    contact.path = m.paths + m.links[shape.link].path, contact.depth = m.links[shape.link].depth;
    contact.active = active, contact.cone = c.unused, contact.warm = warm;
    WithCone(contact, [&](auto& cone) {
      BuildCone(m, r, tree, c.closure, contact, pos, normal, distance - reach, cone);
      c.unused = (Lanes*)(cone.Rows() + 6 + contact.depth + m.equality_rows);
      warm += 1 + cone.kEdges;
    });
  }
}
