// Small vectors and matrices of lanes, and spatial algebra with the angular part first.

template <int N>
struct Vec {
  Lanes at[N];
  INLINE Lanes& operator[](int i) { return at[i]; }
  INLINE const Lanes& operator[](int i) const { return at[i]; }
};
using Vec3 = Vec<3>;
using Spatial = Vec<6>;

// The vector whose element i is element(i).
template <int N, class F>
INLINE Vec<N> Each(F element) {
  Vec<N> result;
  UNROLL for (int i = 0; i < N; ++i) result[i] = element(i);
  return result;
}
#define EACH(N, expression) Each<N>([&](int i) __attribute__((always_inline)) { return expression; })

// Element by element: a compiler copies a whole struct through memory, in pieces narrower than a vector.
template <int N>
INLINE void Set(Vec<N>& to, const Vec<N>& from) {
  UNROLL for (int i = 0; i < N; ++i) to[i] = from[i];
}

template <int N>
INLINE Vec<N> Zero() {
  return EACH(N, Lanes{});
}
template <int N>
INLINE Vec<N> Load(const Lanes* from) {
  return EACH(N, from[i]);
}
template <int N>
INLINE Vec<N> operator+(const Vec<N>& a, const Vec<N>& b) {
  return EACH(N, a[i] + b[i]);
}
template <int N>
INLINE Vec<N> operator-(const Vec<N>& a, const Vec<N>& b) {
  return EACH(N, a[i] - b[i]);
}
template <int N, class Factor>
INLINE Vec<N> operator*(const Vec<N>& a, Factor factor) {
  return EACH(N, a[i] * factor);
}
template <int N>
INLINE Vec<N> Select(Ints mask, const Vec<N>& a, const Vec<N>& b) {
  return EACH(N, mask ? a[i] : b[i]);
}

// Series for half the angle, which needs no quadrants, then the double-angle formulas. The error is about 3e-7.
INLINE void SinCos(Lanes angle, Lanes& sine, Lanes& cosine) {
  constexpr float kRound = 0x1.8p23f;  // adding it leaves the nearest integer
  const Lanes turns = (angle * 0.15915494309f + kRound) - kRound;
  const Lanes x = (angle - turns * 6.28125f - turns * 1.9353071796e-3f) * 0.5f, square = x * x;
  constexpr float kSine[] = {-1 / 39916800.f, 1 / 362880.f, -1 / 5040.f, 1 / 120.f, -1 / 6.f, 1};
  constexpr float kCosine[] = {-1 / 3628800.f, 1 / 40320.f, -1 / 720.f, 1 / 24.f, -1 / 2.f, 1};
  Lanes s = Splat(1 / 6227020800.f), c = Splat(1 / 479001600.f);
  UNROLL for (int i = 0; i < 6; ++i) s = s * square + kSine[i], c = c * square + kCosine[i];
  s *= x;
  sine = (s + s) * c;
  cosine = (c - s) * (c + s);
}

INLINE Vec3 Splat3(const float* a) { return EACH(3, Splat(a[i])); }
INLINE Vec3 Up() { return {Lanes{}, Lanes{}, Splat(1)}; }
INLINE Lanes Dot(const Vec3& a, const Vec3& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }
INLINE Vec3 Cross(const Vec3& a, const Vec3& b) {
  return EACH(3, a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
}
// start + a x b, as fused multiply-adds.
INLINE Vec3 Cross(const Vec3& a, const Vec3& b, const Vec3& start) {
  return EACH(3, start[i] + a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3]);
}
// `a` at length 1, or `otherwise` where it is too short to have a direction.
INLINE Vec3 Unit(const Vec3& a, const Vec3& otherwise) {
  const Lanes square = Dot(a, a);
  return Select(square > 1e-14f, a * (1 / Sqrt(square)), otherwise);
}

INLINE Vec3 Angular(const Spatial& a) { return EACH(3, a[i]); }
INLINE Vec3 Linear(const Spatial& a) { return EACH(3, a[3 + i]); }
INLINE Spatial Join(const Vec3& angular, const Vec3& linear) { return EACH(6, i < 3 ? angular[i] : linear[i - 3]); }
INLINE Lanes Dot(const Spatial& a, const Spatial& b) { return Dot(Angular(a), Angular(b)) + Dot(Linear(a), Linear(b)); }

// A rotation, as its columns.
struct Axes {
  Vec3 x, y, z;

  template <class Vector>
  INLINE Vec3 operator()(const Vector& a) const {
    return x * a[0] + y * a[1] + z * a[2];
  }
  template <class Vector>
  INLINE Vec3 operator()(const Vector& a, const Vec3& start) const {
    return start + x * a[0] + y * a[1] + z * a[2];
  }
  INLINE Vec3 Inverse(const Vec3& a) const { return {Dot(x, a), Dot(y, a), Dot(z, a)}; }
  INLINE Vec3 Row(int i) const { return {x[i], y[i], z[i]}; }
};

INLINE Axes SplatAxes(const float* columns) { return {Splat3(columns), Splat3(columns + 3), Splat3(columns + 6)}; }

// The rotation of a wxyz quaternion of any length.
INLINE Axes QuaternionAxes(const Lanes* quat) {
  const Lanes w = quat[0], x = quat[1], y = quat[2], z = quat[3], s = 2 / (w * w + x * x + y * y + z * z);
  return {{1 - s * (y * y + z * z), s * (x * y + z * w), s * (x * z - y * w)},
          {s * (x * y - z * w), 1 - s * (x * x + z * z), s * (y * z + x * w)},
          {s * (x * z + y * w), s * (y * z - x * w), 1 - s * (x * x + y * y)}};
}

// A symmetric matrix keeps its lower triangle, row after row, so a 3 x 3 one is the start of a 6 x 6 one.
constexpr int Packed(int i, int j) { return i > j ? i * (i + 1) / 2 + j : j * (j + 1) / 2 + i; }
using Symmetric3 = Vec<6>;
using Symmetric6 = Vec<21>;

INLINE Vec3 Times(const Symmetric3& m, const Vec3& a) {
  return EACH(3, m[Packed(i, 0)] * a[0] + m[Packed(i, 1)] * a[1] + m[Packed(i, 2)] * a[2]);
}

// axes m axes^T.
INLINE Symmetric3 Rotate(const Axes& axes, const Symmetric3& m) {
  Symmetric3 result;
  UNROLL for (int i = 1; i < 3; ++i) {
    const Vec3 row = Times(m, axes.Row(i));
    UNROLL for (int j = 0; j <= i; ++j) result[Packed(i, j)] = Dot(row, axes.Row(j));
  }
  result[0] = m[0] + m[2] + m[5] - result[2] - result[5];  // a rotation keeps the trace
  return result;
}

INLINE Symmetric3 Diagonal(const Lanes* d) { return {d[0], Lanes{}, d[1], Lanes{}, Lanes{}, d[2]}; }

// `inertia` plus that of a point mass at `c`, whose first moment, mass times c, is `h`.
INLINE Symmetric3 AddPointMass(const Symmetric3& inertia, const Vec3& h, const Vec3& c) {
  return {inertia[0] + h[1] * c[1] + h[2] * c[2],
          inertia[1] - h[0] * c[1],
          inertia[2] + h[0] * c[0] + h[2] * c[2],
          inertia[3] - h[0] * c[2],
          inertia[4] - h[1] * c[2],
          inertia[5] + h[0] * c[0] + h[1] * c[1]};
}

// A rigid body's spatial inertia about the origin.
struct Inertia {
  Symmetric3 rotational;
  Vec3 moment;  // mass times the centre of mass
  Lanes mass;

  static constexpr bool IsZero(int i, int j) { return i >= 3 && (j < 3 ? i - 3 == j : i != j); }

  // x plus element (i, j) of the 6 x 6 matrix, where j <= i.
  INLINE Lanes AddTo(Lanes x, int i, int j) const {
    if (IsZero(i, j)) return x;
    if (i < 3) return x + rotational[Packed(i, j)];
    if (j >= 3) return x + mass;
    return (i + 1) % 3 == j ? x + moment[6 - i - j] : x - moment[6 - i - j];
  }
};
