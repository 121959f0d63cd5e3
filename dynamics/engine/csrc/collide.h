// Which points of the robots are near the ground.

struct Candidate {
  int shape, point;
  Vec3 centre;  // from the base
  Nearest ground;
};

// Fills `found` with the points that may touch in any lane, and returns how many.
// Each test is kept in a lane's own mask, so what a lane finds does not depend on the others.
NOINLINE int Collide(const Model& m, const Robots& r, const Tree& tree, Candidate* found) {
  const bool terrain = m.terrain.heights;
  const Vec3 up = Splat3(m.normal), base = Load<3>(r.qpos);
  const Lanes base_height = Dot(up, base) - m.offset;
  Searches searches[] = {{m, 2}, {m, 3}, {m, kMostCells}};
  int count = 0;
  for (int index = 0; index < m.shape_count; ++index) {
    const Shape& shape = m.shapes[index];
    const LinkState& link = tree.links[shape.link];
    const Vec3 middle = link.axes(shape.centre, link.pos);
    Lanes clearance = base_height;  // of the base, over the highest ground near the shape
    if (terrain) {
      const Lanes x = GridCoordinate(m, 0, base[0] + middle[0]), y = GridCoordinate(m, 1, base[1] + middle[1]);
      clearance -= Ceiling(m, shape.level, x, y);
    }
    const Ints shape_near = Dot(up, middle) + clearance < shape.radius;
    if (!Any(shape_near)) continue;

    Vec3 down = Zero<3>(), across = Zero<3>();
    if (shape.rims) {
      const Vec3 axis = link.axes(shape.axis);
      Set(across, Unit(Cross(up, axis), link.axes(shape.across)));
      Set(down, Cross(across, axis));
    }
    for (int p = shape.first; p < shape.first + shape.count; ++p) {
      const Point& point = m.points[p];
      Vec3 centre = link.axes(point.pos, link.pos);
      if (shape.rims) Set(centre, centre + down * point.rim[0] + across * point.rim[1]);
      const float reach = point.radius + shape.margin;
      const Lanes height = Dot(up, centre);
      Ints near = shape_near & (height + clearance < reach);
      if (!Any(near)) continue;

      Candidate& candidate = found[count];
      Nearest& ground = candidate.ground;
      ground.distance[0] = near & (terrain ? 0 : -1) ? height + base_height : Splat(kFar);
      Set(ground.normal[0], up);
      if (terrain) {
        const Lanes x = GridCoordinate(m, 0, base[0] + centre[0]), y = GridCoordinate(m, 1, base[1] + centre[1]);
        const Lanes z = height + base_height;
        if (shape.count > 1) near &= z - Ceiling(m, point.cells > 2, x, y) < reach;
        if (!Any(near)) continue;
        ground.distance[1] = Splat(kFar);
        Set(ground.normal[1], up);
        searches[point.cells - 2].Add(near, x, y, z, &ground);
      }
      candidate.shape = index, candidate.point = p;
      Set(candidate.centre, centre);
      ++count;
    }
  }
  for (Searches& pending : searches) pending.Flush();
  return count;
}
