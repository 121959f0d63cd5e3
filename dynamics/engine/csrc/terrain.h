// The distance from points to a height field, triangulated as in MuJoCo.

constexpr int kMostCells = 4;  // along the side of a patch
constexpr float kFar = 1e3f;   // the distance of ground that is not there, m

// The ground near a point: the nearest, and in a hollow such as the foot of a riser, a second face.
struct Nearest {
  Lanes distance[2];  // negative under the ground
  Vec3 normal[2];
};

// In cells, and far enough inside the grid for any patch. A NaN ends up there too.
INLINE Lanes GridCoordinate(const Model& m, int axis, Lanes world) {
  const float last = (axis ? m.rows : m.terrain.columns) - 1 - kMostCells / 2;
  return Min(Max((world - m.origin[axis]) * m.cells_per_metre[axis], Splat(kMostCells / 2)), Splat(last));
}

INLINE Lanes Ceiling(const Model& m, int level, const Vec3& world) {
  const Grid& grid = m.ceilings[level];
  const Ints column = __builtin_convertvector(GridCoordinate(m, 0, world[0]) + 0.5f, Ints);
  const Ints row = __builtin_convertvector(GridCoordinate(m, 1, world[1]) + 0.5f, Ints);
  return Gather(grid.heights, (row >> level) * grid.columns + (column >> level));
}

// The ground nearest to grid coordinates (x, y) and height z, among the faces and edges of kCells x kCells cells.
template <int kCells>
NOINLINE void SearchPatch(const Model& m, Lanes x, Lanes y, Lanes z, Nearest& result) {
  const float dx = m.cell[0], dy = m.cell[1], half = (kCells - 1) * 0.5f;
  const Ints column = __builtin_convertvector(x - half, Ints), row = __builtin_convertvector(y - half, Ints);
  const Ints corner = row * m.terrain.columns + column;
  Lanes xs[kCells + 1], ys[kCells + 1], zs[kCells + 1][kCells + 1];  // seen from the point
  for (int j = 0; j <= kCells; ++j) {
    xs[j] = (__builtin_convertvector(column + j, Lanes) - x) * dx;
    ys[j] = (__builtin_convertvector(row + j, Lanes) - y) * dy;
    for (int i = 0; i <= kCells; ++i) zs[j][i] = Gather(m.terrain.heights + j * m.terrain.columns + i, corner) - z;
  }

  Lanes least = Splat(kFar * kFar);  // squared distance
  Vec3 toward = Up();                // from the point to the ground
  auto edge = [&](int j, int i, float ex, float ey, Lanes end) __attribute__((always_inline)) {
    const Lanes ez = end - zs[j][i];
    const Lanes t = Clip((xs[i] * ex + ys[j] * ey + zs[j][i] * ez) / (-ex * ex - ey * ey - ez * ez), Lanes{}, Splat(1));
    const Vec3 closest = {xs[i] + t * ex, ys[j] + t * ey, zs[j][i] + t * ez};
    const Lanes square = Dot(closest, closest);
    Set(toward, Select(square < least, closest, toward));
    least = Min(square, least);
  };
  for (int j = 0; j <= kCells; ++j) {
    for (int i = 0; i < kCells; ++i) {
      edge(j, i, dx, 0, zs[j][i + 1]);
      edge(i, j, 0, dy, zs[i + 1][j]);
      if (j < kCells) edge(j, i, dx, dy, zs[j + 1][i + 1]);
    }
  }
  Ints under = toward[2] > 0;  // on a height field, the nearest ground is above just those points that are under it
  Vec3 normal = toward * (under ? Splat(1) : Splat(-1));
  least = least * 1.0001f + 1e-12f;  // a face wins a tie, as its normal is exact

  struct Face {
    Lanes square, nx, ny, weight;  // the normal is (nx, ny, 1) sqrt(weight)
  } faces[2 * kCells * kCells], *face = faces;
  const float per_x = m.cells_per_metre[0], per_y = m.cells_per_metre[1];
  for (int j = 0; j < kCells; ++j) {
    for (int i = 0; i < kCells; ++i) {
      UNROLL for (int upper = 0; upper < 2; ++upper, ++face) {
        const Lanes nx = (zs[j + upper][i] - zs[j + upper][i + 1]) * per_x;
        const Lanes ny = (zs[j][i + 1 - upper] - zs[j + 1][i + 1 - upper]) * per_y;
        const Lanes weight = 1 / (1 + nx * nx + ny * ny), rise = zs[j][i] + nx * xs[i] + ny * ys[j];
        const Lanes s = (rise * weight * nx - xs[i]) * per_x, t = (rise * weight * ny - ys[j]) * per_y;
        const Lanes inset = upper ? Min(Min(s, t - s), 1 - t) : Min(Min(t, s - t), 1 - s);
        const Lanes square = inset >= 0 ? rise * weight * rise : Splat(kFar * kFar);
        const Ints nearer = square < least;
        Set(normal, Select(nearer, {nx, ny, Splat(1)}, normal));
        under = nearer ? rise > 0 : under;
        least = Min(square, least);
        face->square = rise < 0 ? square : Splat(kFar * kFar), face->nx = nx, face->ny = ny, face->weight = weight;
      }
    }
  }
  Set(normal, Unit(normal, Up()));
  const Lanes distance = under ? -Sqrt(least) : Sqrt(least);

  constexpr float kDistinct = 0.9f;  // the cosine between two normals, under which each gets a contact
  Lanes next = Splat(kFar * kFar);
  Vec3 other = Up();
  for (const Face* f = faces; f < face; ++f) {
    const Lanes along = f->nx * normal[0] + f->ny * normal[1] + normal[2];
    const Ints nearer = (along * Abs(along) * f->weight < kDistinct * kDistinct) & (f->square < next);
    next = nearer ? f->square : next;
    other[0] = nearer ? f->nx : other[0], other[1] = nearer ? f->ny : other[1];
  }
  Set(other, Unit(other, Up()));
  result.distance[0] = distance, result.distance[1] = Sqrt(next);
  Set(result.normal[0], normal);
  Set(result.normal[1], other);
}

// Few lanes of a point are near the ground at a time, so their searches are gathered into full vectors.
class Searches {
 public:
  Searches(const Model& m, int cells) : m_(m), cells_(cells) {}

  // By the next Flush, the lanes of `result` that are in `mask` are filled.
  void Add(Ints mask, const Vec3& world, Nearest* result) {
    const Lanes x = GridCoordinate(m_, 0, world[0]), y = GridCoordinate(m_, 1, world[1]), z = world[2];
    for (unsigned bits = Bits(mask); bits; bits &= bits - 1) {
      const int lane = __builtin_ctz(bits);
      x_[count_] = x[lane], y_[count_] = y[lane], z_[count_] = z[lane];
      const float* nearest = m_.terrain.heights + int(y[lane] + 0.5f) * m_.terrain.columns + int(x[lane] + 0.5f);
      UNROLL for (int row = -1; row <= 1; ++row) __builtin_prefetch(nearest + row * m_.terrain.columns);
      results_[count_] = result, lanes_[count_] = lane;
      if (++count_ == kLanes) Flush();
    }
  }

  void Flush() {
    if (!count_) return;
    Nearest found;
    (cells_ == 2 ? SearchPatch<2> : cells_ == 3 ? SearchPatch<3> : SearchPatch<kMostCells>)(m_, x_, y_, z_, found);
    for (int i = 0; i < count_; ++i) {
      UNROLL for (int side = 0; side < 2; ++side) {
        results_[i]->distance[side][lanes_[i]] = found.distance[side][i];
        UNROLL for (int c = 0; c < 3; ++c) results_[i]->normal[side][c][lanes_[i]] = found.normal[side][c][i];
      }
    }
    count_ = 0;
  }

 private:
  const Model& m_;
  int cells_, count_ = 0, lanes_[kLanes];
  Lanes x_ = Splat(kMostCells / 2), y_ = x_, z_{};
  Nearest* results_[kLanes];
};
