// Projected Gauss-Seidel on the constraints' forces, from those of the solve before.
//
// It keeps the whitened vector of all forces up to date: the base's part in `base`, the joints' in `whitened`.

// Loads memory a few cache lines at a time, amid other work. Between steps, the rest of the program has had the caches.
struct Prefetcher {
  const char* next = nullptr;
  int lines = 0;

  INLINE void Fetch() {
    for (int i = 0; i < lines; ++i) __builtin_prefetch(next + 64 * i, 1, 2);
    next += 64 * lines;
  }
};

template <int N>
struct Depth {
  static constexpr int kValue = N;
};

// Calls `action` with Depth<depth>, or with Depth<0> if that is over kMost.
template <int kMost, class Action>
INLINE void WithDepth(int depth, Action action) {
  if constexpr (kMost == 0) {
    action(Depth<0>{});
  } else {
    depth == kMost ? action(Depth<kMost>{}) : WithDepth<kMost - 1>(depth, action);
  }
}

// The z of equalities.h. Without equalities, the compiler knows that `count` is 0.
struct Slack {
  Lanes* values;
  int count;
};

template <int D>
INLINE Vec<D> Residual(const Vec<D>* rows, const int* path, int depth, const Spatial& base, const Lanes* whitened,
                       Slack slack, const Vec<D>& start) {
  Vec<D> sum = start * 1.0f;
  for (int e = 0; e < slack.count; ++e) Set(sum, sum - rows[6 + depth + e] * slack.values[e]);
  for (int k = 0; k < depth; ++k) Set(sum, sum + rows[6 + k] * whitened[path[k]]);
  // The base comes last and in two sums: it is what the constraint before has just changed.
  return (sum + rows[0] * base[0] + rows[1] * base[1] + rows[2] * base[2]) +
         (rows[3] * base[3] + rows[4] * base[4] + rows[5] * base[5]);
}

template <int D>
INLINE void ApplyForce(const Vec<D>* rows, const int* path, int depth, const Vec<D>& force, Spatial& base,
                       Lanes* whitened, Slack slack) {
  // The normal, d = 0, comes last, as its sum of edges takes longest.
  UNROLL for (int k = 0; k < 6; ++k) { UNROLL for (int d = 1; d <= D; ++d) base[k] += rows[k][d % D] * force[d % D]; }
  for (int k = 0; k < depth; ++k) {
    Lanes sum = whitened[path[k]];
    UNROLL for (int d = 1; d <= D; ++d) sum += rows[6 + k][d % D] * force[d % D];
    whitened[path[k]] = sum;
  }
  for (int e = 0; e < slack.count; ++e) {
    Lanes sum = slack.values[e];
    UNROLL for (int d = 1; d <= D; ++d) sum += rows[6 + depth + e][d % D] * force[d % D];
    slack.values[e] = sum;
  }
}

template <int D>
INLINE void Relax(Cone<D>& cone, const int* path, int depth, Spatial& base, Lanes* whitened, Slack slack) {
  const Vec<D> error = Residual(cone.Rows(), path, depth, base, whitened, slack, cone.bias);
  Vec<Cone<D>::kEdges> change;
  UNROLL for (int e = 0; e < cone.kEdges; ++e) {
    const Lanes force = cone.force[e];
    Lanes move = cone.step[e] * cone.AlongEdge(error, e) + cone.step[e] * cone.softness * force;
    UNROLL for (int f = 0; f < e; ++f) move += cone.coupling[Packed(e - 1, f)] * change[f];
    change[e] = Max(-force, move);
    cone.force[e] = force + change[e];
  }
  ApplyForce(cone.Rows(), path, depth, cone.SumEdges(change), base, whitened, slack);
}

// Joints of one depth are listed together, so the lengths of their paths can be known to the compiler.
template <int kDepth>
INLINE JointRow* RelaxJoints(JointRow* j, const JointRow* end, Spatial& base, Lanes* whitened, Slack slack) {
  const int depth = kDepth ? kDepth : j->depth;
  for (; j < end && j->depth == depth; ++j) {
    const Vec<1>* row = j->row;
    const int* path = j->path;
    const Lanes force = j->force,
                error = Residual<1>(row, path, depth, base, whitened, slack, {j->bias + j->softness * force})[0];
    const Lanes change = Clip(j->step * error, j->low - force, j->high - force);
    j->force = force + change;
    ApplyForce<1>(row, path, depth, {change}, base, whitened, slack);
  }
  return j;
}

// Adds the constraints' forces to `whitened`.
template <bool kEqualities>
NOINLINE void Solve(const Model& m, Constraints& c, Lanes* whitened, Prefetcher& ahead) {
  const Slack slack = {c.closure.slack, kEqualities ? m.equality_rows : 0};
  Spatial base = Load<6>(whitened);
  JointRow *const joints = c.joints, *const joints_end = joints + c.joint_count;
  const Contact *const contacts = c.contacts, *const contacts_end = contacts + c.contact_count;
  for (const JointRow* j = joints; j < joints_end; ++j)
    ApplyForce<1>(j->row, j->path, j->depth, {j->force}, base, whitened, slack);
  for (const Contact* contact = contacts; contact < contacts_end; ++contact) {
    WithCone(*contact, [&](auto& cone) __attribute__((always_inline)) {
      ApplyForce(cone.Rows(), contact->path, contact->depth, cone.SumEdges(cone.force), base, whitened, slack);
    });
  }
  for (int sweeps = m.sweeps; sweeps > 0; --sweeps) {
    ahead.Fetch();
    for (JointRow* j = joints; j < joints_end;) {
      WithDepth<kEqualities ? 0 : 8>(j->depth, [&](auto depth) __attribute__((always_inline)) {
        j = RelaxJoints<depth.kValue>(j, joints_end, base, whitened, slack);
      });
    }
    for (const Contact* contact = contacts; contact < contacts_end; ++contact) {
      WithCone(*contact, [&](auto& cone) __attribute__((always_inline)) {
        if (!kEqualities && contact->depth == 3) return Relax(cone, contact->path, 3, base, whitened, slack);
        Relax(cone, contact->path, contact->depth, base, whitened, slack);
      });
    }
  }
  Set(*(Spatial*)whitened, base);
  if (kEqualities) ApplyClosure(m, c.closure, whitened);
}

// Keeps the forces as the next solve's start.
NOINLINE void SaveWarmStart(const Robots& r, const Constraints& c) {
  const Lanes clock = *r.clock = (Lanes)((Words)*r.clock + 1);
  auto keep = [&](Ints active, Lanes* slot, const Lanes* forces, int count) __attribute__((always_inline)) {
    slot[0] = active ? clock : slot[0];
    UNROLL for (int i = 0; i < count; ++i) slot[1 + i] = active ? forces[i] + 0.0f : slot[1 + i];
  };
  for (const JointRow* j = c.joints; j < c.joints + c.joint_count; ++j) keep(j->active, j->warm, &j->force, 1);
  for (const Contact* contact = c.contacts; contact < c.contacts + c.contact_count; ++contact) {
    WithCone(*contact, [&](auto& cone) { keep(contact->active, contact->warm, cone.force.at, cone.kEdges); });
  }
}

// The net force on each contact group, in the lanes of `mask`.
NOINLINE void SumContacts(const Model& m, const Robots& r, const Constraints& c, Ints mask) {
  Vec3* sums = (Vec3*)r.contact_force;
  for (int group = 0; group < m.groups; ++group) Set(sums[group], Select(mask, Zero<3>(), sums[group]));
  for (const Contact* contact = c.contacts; contact < c.contacts + c.contact_count; ++contact) {
    Vec3 net = Zero<3>();
    WithCone(*contact, [&](auto& cone) {
      const auto force = cone.SumEdges(cone.force);
      UNROLL for (int d = 0; d < cone.kPushes; ++d) Set(net, net + cone.pushes[d] * force[d]);
    });
    for (int group = 0; group < m.groups; ++group) {
      if (m.members[contact->shape * m.groups + group]) Set(sums[group], Select(mask, sums[group] + net, sums[group]));
    }
  }
}
