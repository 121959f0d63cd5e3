// A mesh on a plane touches as in MuJoCo: at its lowest vertex, and at up to three more of that one's flattest face.
//
// Robots::warm keeps these four, and then the lowest again, where the next search starts. A vertex that stays keeps its
// place among the four, and so its warm start. Searching twice in one pose changes nothing.

constexpr int kHullPoints = 4;

struct Footprint {
  Ints present[kHullPoints];
  Vec3 points[kHullPoints];  // in the link
};

INLINE float Along(const float* a, const float* b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

// A hull is convex, so walking downhill along its edges ends at the lowest vertex.
INLINE int LowestVertex(const Model& m, const Vertex* hull, int vertex, const float* up) {
  float least = Along(hull[vertex].pos, up);
  for (int from = -1; from != vertex;) {
    from = vertex;
    for (const int* next = m.edges + hull[from].edge; *next >= 0; ++next) {
      const float height = Along(hull[*next].pos, up);
      if (height < least) least = height, vertex = *next;
    }
  }
  return vertex;
}

// Sorts the vertices of one lane into `kept`, where a negative entry ~v is a place that v has left.
INLINE void KeepPlaces(int lowest, const int* others, int* kept) {
  int found[kHullPoints] = {lowest, others[0], others[1], others[2]};
  for (int place = 0; place < kHullPoints; ++place) {
    const int old = kept[place] < 0 ? ~kept[place] : kept[place];
    kept[place] = ~old;
    for (int& vertex : found) {
      if (vertex == old) kept[place] = old, vertex = -1;
    }
  }
  int* free = kept;
  for (const int vertex : found) {
    if (vertex < 0) continue;
    while (*free >= 0) ++free;
    *free = vertex;
  }
}

// For the lanes of `near`. `up` is in the link's frame, and `reach` the height there under which a vertex touches.
NOINLINE void FindFootprint(const Model& m, const Shape& shape, Ints* memory, Ints near, const Vec3& up, Lanes reach,
                            Footprint& print) {
  const Vertex* hull = m.vertices + shape.hull;
  for (int place = 0; place < kHullPoints; ++place) print.present[place] = Ints{}, Set(print.points[place], Zero<3>());
  for (unsigned bits = Bits(near); bits; bits &= bits - 1) {
    const int lane = __builtin_ctz(bits);
    const float own[] = {up[0][lane], up[1][lane], up[2][lane]};
    const unsigned last = memory[kHullPoints][lane];  // a restored state may hold anything
    const int lowest = memory[kHullPoints][lane] = LowestVertex(m, hull, last < shape.hull_size ? last : 0, own);
    if (!(Along(hull[lowest].pos, own) < reach[lane])) continue;

    const int none[] = {-1, -1, -1}, *others = none;
    float flattest = 1;
    for (const Facet *facet = m.facets + hull[lowest].facet, *end = facet + hull[lowest].facets; facet < end; ++facet) {
      if (const float slope = Along(facet->normal, own); slope < flattest) flattest = slope, others = facet->others;
    }
    int kept[kHullPoints];
    for (int place = 0; place < kHullPoints; ++place) kept[place] = memory[place][lane];
    KeepPlaces(lowest, others, kept);
    for (int place = 0; place < kHullPoints; ++place) {
      memory[place][lane] = kept[place];
      if (kept[place] < 0) continue;
      print.present[place][lane] = -1;
      for (int i = 0; i < 3; ++i) print.points[place][i][lane] = hull[kept[place]].pos[i];
    }
  }
}
