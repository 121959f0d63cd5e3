// Which points of the robots are near the ground.
//
// Each test is kept in a lane's own mask, so what a lane finds does not depend on the others. The ceilings are read in
// loops of their own, where no branch waits for memory.

struct Candidate {
  int shape, point;
  Ints near;
  Vec3 centre;  // from the base
  Nearest ground;
};

struct ShapeState {
  Ints near;
  Lanes clearance;  // of the base, over the highest ground near the shape
};

INLINE void CullShapes(const Model& m, const Robots& r, const Tree& tree, ShapeState* __restrict states) {
  const Vec3 up = Splat3(m.normal), base = Load<3>(r.qpos);
  const Lanes base_height = Dot(up, base) - m.offset;
  for (int index = 0; index < m.shape_count; ++index) {
    const Shape& shape = m.shapes[index];
    Lanes clearance = base_height;
    Ints near = ~Ints{};
    if (shape.count == 1) {
      if (m.terrain.heights) clearance = Splat(-kFar);  // its one point is tested next
    } else {
      const Vec3 middle = tree.links[shape.link].axes(shape.centre, tree.links[shape.link].pos);
      if (m.terrain.heights) clearance -= Ceiling(m, shape.level, base + middle);
      near = Dot(up, middle) + clearance < shape.radius;
    }
    states[index].near = near, states[index].clearance = clearance;
  }
}

// Lists a point if it reaches under its shape's ceiling in any lane of `near`. Returns the end of the list.
INLINE Candidate* ListPoint(const Model& m, int shape, int point, const Vec3& centre, Lanes clearance, Ints near,
                            Candidate* next) {
  const Vec3 up = Splat3(m.normal);
  const Lanes distance = Dot(up, centre) + clearance;
  near &= distance < m.points[point].radius + m.shapes[shape].margin;
  next->shape = shape, next->point = point, next->near = near;
  next->ground.distance[0] = near ? distance : Splat(kFar);  // on a plane, that is the answer
  Set(next->centre, centre);
  Set(next->ground.normal[0], up);
  return next + Any(near);
}

NOINLINE Candidate* CullHull(const Model& m, const Robots& r, const Tree& tree, int index, const ShapeState& state,
                             Candidate* next) {
  const Shape& shape = m.shapes[index];
  const LinkState& link = tree.links[shape.link];
  const Vec3 up = Splat3(m.normal);
  const Lanes reach = shape.margin - state.clearance - Dot(up, link.pos);
  Footprint print;
  FindFootprint(m, shape, (Ints*)r.warm + shape.memory, state.near, link.axes.Inverse(up), reach, print);
  for (int i = 0; i < kHullPoints; ++i)
    next = ListPoint(m, index, shape.first + i, link.axes(print.points[i], link.pos), state.clearance, print.present[i],
                     next);
  return next;
}

INLINE Candidate* CullPoints(const Model& m, const Tree& tree, int index, const ShapeState& state, Candidate* next) {
  const Shape& shape = m.shapes[index];
  const LinkState& link = tree.links[shape.link];
  const Vec3 up = Splat3(m.normal);
  Vec3 down = Zero<3>(), across = Zero<3>();
  if (shape.rims) {
    const Vec3 axis = link.axes(shape.axis);
    Set(across, Unit(Cross(up, axis), link.axes(shape.across)));
    Set(down, Cross(across, axis));
  }
  for (int p = shape.first, end = p + shape.count; p < end; ++p) {
    const Point& point = m.points[p];
    Vec3 centre = link.axes(point.pos, link.pos);
    if (shape.rims) Set(centre, centre + down * point.rim[0] + across * point.rim[1]);
    next = ListPoint(m, index, p, centre, state.clearance, state.near, next);
  }
  return next;
}

NOINLINE void SearchTerrain(const Model& m, const Robots& r, Candidate* first, Candidate* end) {
  const Vec3 base = Load<3>(r.qpos);
  for (Candidate* c = first; c < end; ++c) {
    const Point& point = m.points[c->point];
    const Vec3 centre = base + c->centre;
    c->near &= centre[2] - Ceiling(m, point.cells > 2, centre) < point.radius + m.shapes[c->shape].margin;
  }
  Searches searches[] = {{m, 2}, {m, 3}, {m, kMostCells}};
  for (Candidate* c = first; c < end; ++c) {
    if (!Any(c->near)) continue;
    c->ground.distance[0] = c->ground.distance[1] = Splat(kFar);
    Set(c->ground.normal[1], Up());
    searches[m.points[c->point].cells - 2].Add(c->near, base + c->centre, &c->ground);
  }
  for (Searches& pending : searches) pending.Flush();
}

// Fills `found` with points, and returns how many. The ground is known for those that are `near` in any lane.
NOINLINE int Collide(const Model& m, const Robots& r, const Tree& tree, ShapeState* states, Candidate* found) {
  CullShapes(m, r, tree, states);
  Candidate* end = found;
  for (int index = 0; index < m.shape_count; ++index) {
    if (!Any(states[index].near)) continue;
    end = !m.shapes[index].hull_size ? CullPoints(m, tree, index, states[index], end)
                                     : CullHull(m, r, tree, index, states[index], end);
  }
  if (m.terrain.heights) SearchTerrain(m, r, found, end);
  return end - found;
}
