#include "queries.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace gaitscope {
namespace {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// mj_kinematics for the first `bodies` bodies and their sites. Geoms, most of its work on a robot, are left out.
void Kinematics(const Pool& pool, const Env& env, mjtSize bodies, const std::vector<int>& zeros) {
  // A persistent mjData keeps the poses of sleeping bodies, so it must not be left half computed.
  if (!pool.persistent()) {
    env.m->nbody = bodies;
    env.m->ngeom = 0;
    env.m->body_geomnum = const_cast<int*>(zeros.data());
    while (env.m->nsite && env.m->site_bodyid[env.m->nsite - 1] >= bodies) env.m->nsite--;
  }
  mj_kinematics(env.m, env.d);
}

// The 2 x 2 matrix, row-major, that takes an offset to the world's horizontal plane.
void OffsetRotation(const mjtNum* xmat, Alignment alignment, double* r) {
  r[0] = r[3] = 1;
  r[1] = r[2] = 0;
  if (alignment == Alignment::kBody) {
    r[0] = xmat[0], r[1] = xmat[1], r[2] = xmat[3], r[3] = xmat[4];
  } else if (alignment == Alignment::kYaw) {
    const double length = std::sqrt(xmat[0] * xmat[0] + xmat[3] * xmat[3]);
    if (length < mjMINVAL) return;  // pointing straight up or down: there is no heading
    r[0] = r[3] = xmat[0] / length;
    r[2] = xmat[3] / length;
    r[1] = -r[2];
  }
}

// Clamps to [0, high]; a NaN gives 0.
double OnGrid(double x, double high) {
  x = x > 0 ? x : 0;
  return x < high ? x : high;
}

}  // namespace

int SiteJacobians(Pool& pool, std::span<const int> sites, double* jacp, double* jacr) {
  const std::vector<int> zeros(pool.model().nbody);
  const std::size_t each = 3 * pool.model().nv, all = each * sites.size();
  return pool.Run(false, [&](const Env& env) {
    double *linear = jacp + env.row * all, *angular = jacr + env.row * all;
    if (AnyBad(env.d->qpos, env.m->nq)) {
      std::fill_n(linear, all, kNaN);
      std::fill_n(angular, all, kNaN);
      return;
    }
    Kinematics(pool, env, env.m->nbody, zeros);
    mj_comPos(env.m, env.d);
    for (std::size_t s = 0; s < sites.size(); s++) {
      mj_jacSite(env.m, env.d, linear + s * each, angular + s * each, sites[s]);
    }
  });
}

int SampleHeights(Pool& pool, const HeightQuery& query, double* heights) {
  const std::vector<int> zeros(pool.model().nbody);
  const std::size_t points = query.offsets.size() / 2;
  std::atomic<bool> tilted = false;
  const int failed = pool.Run(false, [&](const Env& env) {
    const mjModel* m = env.m;
    double* result = heights + env.row * points;
    if (AnyBad(env.d->qpos, m->nq)) {
      std::fill_n(result, points, kNaN);
      return;
    }
    // Parents come before their children, so later bodies do not matter.
    const int carrier = m->geom_bodyid[query.geom];
    Kinematics(pool, env, std::max(query.body, carrier) + 1, zeros);
    mjtNum origin[3], quat[4], axes[9];
    mju_mulPose(origin, quat, env.d->xpos + 3 * carrier, env.d->xquat + 4 * carrier, m->geom_pos + 3 * query.geom,
                m->geom_quat + 4 * query.geom);
    mju_quat2Mat(axes, quat);
    if (axes[8] < 1 - 1e-9) tilted = true;

    const int field = m->geom_dataid[query.geom], rows = m->hfield_nrow[field], columns = m->hfield_ncol[field];
    const mjtNum *size = m->hfield_size + 4 * field, *body = env.d->xpos + 3 * query.body;
    const float* data = m->hfield_data + m->hfield_adr[field];

    // Grid coordinates are an affine function of the offset: u along the columns, v along the rows.
    double r[4];
    OffsetRotation(env.d->xmat + 9 * query.body, query.alignment, r);
    const double su = (columns - 1) / (2 * size[0]), sv = (rows - 1) / (2 * size[1]);
    const double dx = body[0] - origin[0], dy = body[1] - origin[1];
    const double u0 = su * (axes[0] * dx + axes[3] * dy + size[0]), v0 = sv * (axes[1] * dx + axes[4] * dy + size[1]);
    const double ux = su * (axes[0] * r[0] + axes[3] * r[2]), uy = su * (axes[0] * r[1] + axes[3] * r[3]);
    const double vx = sv * (axes[1] * r[0] + axes[4] * r[2]), vy = sv * (axes[1] * r[1] + axes[4] * r[3]);
    const double base = query.clearance ? body[2] - origin[2] : origin[2], scale = query.clearance ? -size[2] : size[2];
    const int right = columns > 1, up = rows > 1 ? columns : 0;
    const int last_column = std::max(columns - 2, 0), last_row = std::max(rows - 2, 0);
    const double* offsets = query.offsets.data();
    for (std::size_t p = 0; p < points; p++) {
      const double x = offsets[2 * p], y = offsets[2 * p + 1];
      const double u = OnGrid(u0 + ux * x + uy * y, columns - 1), v = OnGrid(v0 + vx * x + vy * y, rows - 1);
      const int column = std::min(static_cast<int>(u), last_column), row = std::min(static_cast<int>(v), last_row);
      const float* cell = data + static_cast<std::size_t>(row) * columns + column;
      const double a = u - column, b = v - row;
      const double near = cell[0] * (1 - a) + cell[right] * a, far = cell[up] * (1 - a) + cell[up + right] * a;
      result[p] = base + scale * (near * (1 - b) + far * b);
    }
  });
  if (tilted) throw std::invalid_argument("the height field is tilted; heights need its z axis to point up");
  return failed;
}

}  // namespace gaitscope
