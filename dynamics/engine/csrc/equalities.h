// MuJoCo's soft equalities: gears between joints, and `connect`s that close loops.
//
// A rod is light and stiff, so sweeps would take hundreds of rounds to pass a force through it. But an equality's force
// has no bounds, and can be solved for exactly. With whitened rows E, softness R and bias b, let L L^T = E E^T + R.
// Under the whitened forces w, the equalities add -U^T z, where U = L^-1 E and z = U w + L^-1 b. So any other row c
// feels c.w - (U c).z. It carries U c after its own entries, and the solver keeps z up to date beside w.

struct Closure {
  Lanes* rows;   // U: (equality_rows, dofs)
  Lanes* slack;  // z
};

INLINE Lanes Impedance(const Softness& s, Lanes violation) {
  const Lanes x = Min(Abs(violation) * s.inverse_width, Splat(1));
  const Ints early = x <= s.midpoint;
  const Lanes side = early ? Splat(s.midpoint) : Splat(1 - s.midpoint);
  Lanes y = early ? x * s.early_scale : s.late_scale - x * s.late_scale;
  if (s.power == 2) {
    y *= y;
  } else if (s.power != 1) {
    for (int i = 0; i < kLanes; ++i) y[i] = __builtin_powf(y[i], s.power);
  }
  return s.low + (early ? y * side : 1 - y * side) * (s.high - s.low);
}

INLINE Lanes DotAll(const Lanes* a, const Lanes* b, int count) {
  Lanes sums[4] = {};  // apart, so that they do not wait for each other
  int i = 0;
  for (; i + 4 <= count; i += 4) {
    UNROLL for (int k = 0; k < 4; ++k) sums[k] += a[i + k] * b[i + k];
  }
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// Adds `factor` times D short rows, which follow a link's path, to as many full ones.
template <int D>
INLINE void Spread(const Model& m, int link, const Vec<D>* entries, Lanes factor, Lanes* rows) {
  const int dofs = m.link_count + 5, *path = m.paths + m.links[link].path;
  for (int k = 0; k < 6 + m.links[link].depth; ++k) {
    UNROLL for (int d = 0; d < D; ++d) rows[d * dofs + (k < 6 ? k : path[k - 6])] += factor * entries[k][d];
  }
}

// The next two add an equality's rows of E to `rows`, write its entries of b, and return its impedance.
INLINE Lanes GearRow(const Model& m, const Robots& r, const Tree& tree, const Equality& gear, Lanes* spare, Lanes* row,
                     Lanes* bias) {
  const int follower = gear.links[0], leader = gear.links[1];
  const Lanes turn = leader ? r.qpos[6 + leader] - m.links[leader].reference : Lanes{};
  Lanes wanted{}, ratio{};
  for (int power = 4; power >= 0; --power)
    ratio = ratio * turn + wanted, wanted = wanted * turn + gear.polynomial[power];
  const Lanes error = r.qpos[6 + follower] - m.links[follower].reference - wanted;
  Lanes speed{};
  for (int side = 0; side < (leader ? 2 : 1); ++side) {
    const Lanes factor = side ? -ratio : Splat(1);
    WhitenJoint(m, tree, gear.links[side], (Vec<1>*)spare);
    Spread(m, gear.links[side], (Vec<1>*)spare, factor, row);
    speed += factor * r.qvel[5 + gear.links[side]];
  }
  const Lanes impedance = Impedance(gear.softness, error);
  *bias = gear.softness.damping * speed + gear.softness.stiffness * impedance * error;
  return impedance;
}

INLINE Lanes ConnectRows(const Model& m, const Tree& tree, const Equality& connect, Lanes* spare, Lanes* rows,
                         Lanes* bias) {
  Vec3 gap = Zero<3>(), drift = Zero<3>();
  for (int side = 0; side < 2; ++side) {
    const LinkState& link = tree.links[connect.links[side]];
    const Vec3 anchor = link.axes(connect.anchors + 3 * side, link.pos), spin = Angular(link.velocity);
    const Vec3 speed = Cross(spin, anchor, Linear(link.velocity));
    // Under no forces. The links' accelerations are negated, and gravity cancels between the sides.
    const Vec3 acceleration = Cross(spin, speed) - Cross(Angular(link.acceleration), anchor, Linear(link.acceleration));
    const Lanes sign = Splat(side ? -1 : 1);
    Set(gap, gap + anchor * sign);
    Set(drift, drift + (acceleration + speed * connect.softness.damping) * sign);
    Spatial forces[3];
    for (int axis = 0; axis < 3; ++axis) {
      const Vec3 push = EACH(3, Splat(i == axis));
      Set(forces[axis], Join(Cross(anchor, push), push));
    }
    WhitenForces<3>(m, tree, connect.links[side], forces, (Vec3*)spare, (Vec3*)spare + 6);
    Spread(m, connect.links[side], (Vec3*)spare, sign, rows);
  }
  const Lanes impedance = Impedance(connect.softness, Sqrt(Dot(gap, gap)));
  Set(*(Vec3*)bias, drift + gap * (connect.softness.stiffness * impedance));
  return impedance;
}

// Turns row e of E into that of U, and its entry of b into that of z. `factors` is scratch for the row of L.
INLINE void EliminateRow(int e, int dofs, Lanes softness, const Lanes* whitened, Lanes* factors, const Closure& c) {
  Lanes* row = c.rows + e * dofs;
  Lanes rest = DotAll(row, row, dofs), slack = c.slack[e] + DotAll(row, whitened, dofs);
  for (int f = 0; f < e; ++f) {
    factors[f] = DotAll(row, c.rows + f * dofs, dofs);
    rest -= factors[f] * factors[f], slack -= factors[f] * c.slack[f];
  }
  const Lanes scale = InverseSqrt(Max(rest, Lanes{}) + softness);  // a redundant row may round to under 0
  for (int i = 0; i < dofs; ++i) {
    Lanes entry = row[i];
    for (int f = 0; f < e; ++f) entry -= factors[f] * c.rows[f * dofs + i];
    row[i] = entry * scale;
  }
  c.slack[e] = slack * scale;
}

NOINLINE void CloseLoops(const Model& m, const Robots& r, const Tree& tree, const Lanes* whitened, Lanes* spare,
                         const Closure& c) {
  const int dofs = m.link_count + 5;
  for (int i = 0; i < m.equality_rows * dofs; ++i) c.rows[i] = Lanes{};
  for (int index = 0, e = 0; index < m.equality_count; ++index) {
    const Equality& equality = m.equalities[index];
    Lanes *rows = c.rows + e * dofs, *bias = c.slack + e;
    const Lanes impedance = equality.rows == 1 ? GearRow(m, r, tree, equality, spare, rows, bias)
                                               : ConnectRows(m, tree, equality, spare, rows, bias);
    const Lanes softness = (1 - impedance) / impedance * r.shape_weight[m.shape_count + index];
    for (const int end = e + equality.rows; e < end; ++e) EliminateRow(e, dofs, softness, whitened, spare, c);
  }
}

// Writes U c after the entries of D short rows c.
template <int D>
NOINLINE void ExtendRows(const Model& m, const Closure& c, const int* path, int depth, Vec<D>* rows) {
  for (int e = 0; e < m.equality_rows; ++e) {
    const Lanes* full = c.rows + e * (m.link_count + 5);
    Vec<D> base = rows[0] * full[0], limb = Zero<D>();
    UNROLL for (int k = 1; k < 6; ++k) Set(base, base + rows[k] * full[k]);
    for (int k = 0; k < depth; ++k) Set(limb, limb + rows[6 + k] * full[path[k]]);
    Set(rows[6 + depth + e], base + limb);
  }
}

// Adds the equalities' own forces to `whitened`, once the others are in it.
NOINLINE void ApplyClosure(const Model& m, const Closure& c, Lanes* whitened) {
  const int dofs = m.link_count + 5;
  for (int e = 0; e < m.equality_rows; ++e) {
    const Lanes slack = c.slack[e];
    for (int i = 0; i < dofs; ++i) whitened[i] -= c.rows[e * dofs + i] * slack;
  }
}
