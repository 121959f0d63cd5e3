#include "control.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "step.h"

namespace gaitscope {
namespace {

// Unlike fmin and fmax, this passes a NaN on, so that a bad command is seen as divergence.
double Clip(double x, double low, double high) { return x < low ? low : x > high ? high : x; }

void Narrow(const mjtNum* from, mjtSize n, float* to) {
  for (mjtSize i = 0; i < n; i++) to[i] = static_cast<float>(from[i]);
}

void Zero(const Table& table, int env) { std::memset(table.Row(env), 0, table.row_bytes); }

}  // namespace

double TorqueCurve::At(double angle) const {
  const std::size_t next = std::upper_bound(angles.begin(), angles.end(), angle) - angles.begin();
  if (next == 0) return shares.front();
  if (next == angles.size()) return shares.back();
  const double slope = (shares[next] - shares[next - 1]) / (angles[next] - angles[next - 1]);
  return std::max(0.0, slope * (angle - angles[next - 1]) + shares[next - 1]);
}

Control::Control(Pool& pool, ControlConfig config)
    : pool_(pool),
      config_(std::move(config)),
      joints_(static_cast<int>(config_.joints.size())),
      groups_(static_cast<int>(config_.groups.size())),
      groups_of_geom_(pool.model().ngeom),
      memo_(pool) {
  const mjModel& m = pool.model();
  for (int joint : config_.joints) {
    qpos_address_.push_back(m.jnt_qposadr[joint]);
    dof_address_.push_back(m.jnt_dofadr[joint]);
  }
  for (int group = 0; group < groups_; group++) {
    for (int geom : config_.groups[group]) groups_of_geom_.at(geom).push_back(group);
  }

  const int n = pool.size();
  const std::ptrdiff_t bodies = std::ssize(config_.bodies);
  constexpr Type kDouble = Type::Of<double>(), kFloat = Type::Of<float>();
  for (Table* gain : {&kp_, &kd_, &torque_limit_, &velocity_limit_, &stall_torque_, &backlash_, &lag_}) {
    *gain = Table(kDouble, {joints_}, n);
  }
  delay_ = Table(Type::Of<std::int64_t>(), {}, n);
  line_ = Table(kDouble, {config_.max_delay, 2 * joints_}, n);
  primed_ = Table(Type::Of<std::uint8_t>(), {}, n);
  qpos_ = Table(kFloat, {m.nq}, n);
  qvel_ = Table(kFloat, {m.nv}, n);
  qacc_ = Table(kFloat, {m.nv}, n);
  torque_ = Table(kFloat, {joints_}, n);
  contact_force_ = Table(kFloat, {groups_, 3}, n);
  memo_force_ = Table(kFloat, {groups_, 3}, n);
  xpos_ = Table(kFloat, {bodies, 3}, n);
  xquat_ = Table(kFloat, {bodies, 4}, n);
  constexpr int kPadding = 16;  // keeps two workers off one cache line
  scratch_ = Table(kDouble, {2 * joints_ + 3 * groups_ + kPadding}, pool.threads());
}

void Control::List(Tables& tables) const {
  tables["control.kp"] = kp_;
  tables["control.kd"] = kd_;
  tables["control.torque_limit"] = torque_limit_;
  tables["control.velocity_limit"] = velocity_limit_;
  tables["control.stall_torque"] = stall_torque_;
  tables["control.backlash"] = backlash_;
  tables["control.lag"] = lag_;
  tables["control.delay"] = delay_;
  tables["control.line"] = line_;
  tables["control.primed"] = primed_;
  tables["out.qpos"] = qpos_;
  tables["out.qvel"] = qvel_;
  tables["out.qacc"] = qacc_;
  tables["out.torque"] = torque_;
  tables["out.contact_force"] = contact_force_;
  tables["out.xpos"] = xpos_;
  tables["out.xquat"] = xquat_;
}

void Control::CheckDelays() const {
  for (int env = 0; env < pool_.size(); env++) {
    const std::int64_t delay = *delay_.Row<std::int64_t>(env);
    if (delay >= 0 && delay <= config_.max_delay) continue;
    throw std::invalid_argument("delay[" + std::to_string(env) + "] is " + std::to_string(delay) +
                                "; it must be between 0 and max_delay, " + std::to_string(config_.max_delay));
  }
}

std::map<int, std::string> Control::Step(const Command& command, int nstep, const Record& record) {
  pool_.Select(std::nullopt);
  if (config_.max_delay) memo_.Prepare();
  std::atomic<bool> any_diverged = false;
  const int failed = pool_.Run(true, [&](const Env& env) {
    pool_.diverged(env.id) = true;  // stands if MuJoCo raises an error
    if (Advance(env, command, nstep, record)) {
      pool_.diverged(env.id) = false;
    } else {
      any_diverged = true;
    }
  });
  if (!failed && !any_diverged) return {};

  auto errors = pool_.Errors();
  std::vector<std::int64_t> lost;
  for (int env = 0; env < pool_.size(); env++) {
    if (pool_.diverged(env)) lost.push_back(env);
  }
  pool_.Select(lost);
  pool_.Run(true, [&](const Env& env) { Restart(env, nstep, record); });
  return errors;
}

bool Control::Advance(const Env& env, const Command& command, int nstep, const Record& record) {
  const std::size_t width = 2 * joints_, first = static_cast<std::size_t>(env.id) * joints_;
  double* now = scratch_.Row<double>(env.worker);
  for (int j = 0; j < joints_; j++) {
    now[j] = command.targets[first + j];
    now[joints_ + j] = command.feedforward ? command.feedforward[first + j] : 0.0;
  }
  double* line = line_.Row<double>(env.id);
  std::uint8_t& primed = *primed_.Row<std::uint8_t>(env.id);
  // Clamped again because the table is live: another thread may have written it since CheckDelays.
  const std::int64_t delay = std::clamp<std::int64_t>(*delay_.Row<std::int64_t>(env.id), 0, config_.max_delay);

  ClearWarnings(env.d);
  if (BadState(env)) return false;
  pool_.Observe(env, false);
  for (int k = 0; k < nstep; k++) {
    if (!ApplyTorque(env, command, primed && k < delay ? line + (delay - k - 1) * width : now)) return false;
    const bool replayed = k == 0 && memo_.Replay(env);
    if (!replayed) mj_step(env.m, env.d);
    if (Warned(env.d) || BadState(env)) return false;
    if (record.qpos) WriteRecord(env, record, static_cast<std::size_t>(env.id) * nstep + k, replayed);
  }
  if (!ForwardEnv(pool_, env)) return false;
  Publish(env);

  const int fresh = primed ? std::min(nstep, config_.max_delay) : config_.max_delay;
  std::copy_backward(line, line + (config_.max_delay - fresh) * width, line + config_.max_delay * width);
  for (int i = 0; i < fresh; i++) std::copy_n(now, width, line + i * width);
  primed = 1;

  // Matrices change with every call, so with them the next torque cannot be known yet.
  if (delay && !command.stiffness && !command.damping) StepAhead(env, line + (delay - 1) * width, record.qpos);
  return true;
}

void Control::StepAhead(const Env& env, const double* setpoint, bool recording) {
  double* last_torque = scratch_.Row<double>(env.worker);
  for (int j = 0; j < joints_; j++) last_torque[j] = env.d->qfrc_applied[dof_address_[j]];
  if (ApplyTorque(env, {}, setpoint) && memo_.StepAhead(env) && recording) {
    SumContacts(env, memo_force_.Row<float>(env.id));
  }
  for (int j = 0; j < joints_; j++) env.d->qfrc_applied[dof_address_[j]] = last_torque[j];
}

bool Control::ApplyTorque(const Env& env, const Command& command, const double* setpoint) const {
  const double *kp = kp_.Row<double>(env.id), *kd = kd_.Row<double>(env.id);
  const double *backlash = backlash_.Row<double>(env.id), *lag = lag_.Row<double>(env.id);
  auto angle = [&](int j) { return env.d->qpos[qpos_address_[j]]; };
  auto error = [&](int j) {
    const double whole = setpoint[j] - angle(j);
    return backlash[j] > 0 ? whole - Clip(whole, -backlash[j] / 2, backlash[j] / 2) : whole;
  };
  auto speed = [&](int j) { return env.d->qvel[dof_address_[j]]; };
  auto row_times = [&](const double* matrices, int j, auto vector) {
    const double* row = matrices + (static_cast<std::size_t>(env.id) * joints_ + j) * joints_;
    double sum = 0;
    for (int i = 0; i < joints_; i++) sum += row[i] * vector(i);
    return sum;
  };

  bool bad = false;
  for (int j = 0; j < joints_; j++) {
    double torque = setpoint[j];
    if (config_.actuator != Actuator::kTorque) {
      torque = (command.stiffness ? row_times(command.stiffness, j, error) : kp[j] * error(j)) -
               (command.damping ? row_times(command.damping, j, speed) : kd[j] * speed(j));
    }
    const double available = curves_.empty() ? 1 : curves_[j].At(angle(j));
    const double limit = available ? available * torque_limit_.Row<double>(env.id)[j] : 0;  // it may be infinite
    const double top_speed = velocity_limit_.Row<double>(env.id)[j];
    double low = -limit, high = limit;
    if (config_.actuator == Actuator::kDcMotor && !std::isinf(top_speed)) {
      const double stall = stall_torque_.Row<double>(env.id)[j], share = speed(j) / top_speed;
      high = Clip(stall * (1 - share), 0, limit);
      low = Clip(stall * (-1 - share), -limit, 0);
    }
    torque = Clip(torque + setpoint[joints_ + j], low, high);
    double& applied = env.d->qfrc_applied[dof_address_[j]];
    applied = lag[j] > 0 ? applied + (1 - std::exp(-env.m->opt.timestep / lag[j])) * (torque - applied) : torque;
    bad |= AnyBad(&applied, 1) || !(low <= high);
  }
  return !bad;
}

void Control::SumContacts(const Env& env, float* forces) const {
  const mjModel* m = env.m;
  double* sums = scratch_.Row<double>(env.worker) + 2 * joints_;
  std::fill_n(sums, 3 * groups_, 0.0);
  for (int c = 0; c < env.d->ncon; c++) {
    const mjContact& contact = env.d->contact[c];
    if (contact.efc_address < 0) continue;
    for (int side = 0; side < 2; side++) {
      const int geom = contact.geom[side], other = contact.geom[1 - side];  // -1 for a flex
      if (geom < 0 || groups_of_geom_[geom].empty()) continue;
      if (config_.ground_only && (other < 0 || m->body_weldid[m->geom_bodyid[other]] != 0)) continue;
      mjtNum local[6], world[3];
      mj_contactForce(m, env.d, c, local);
      mju_mulMatTVec3(world, contact.frame, local);
      // The normal points from the first geom to the second, which is the one that the force pushes.
      for (int group : groups_of_geom_[geom]) mju_addToScl3(sums + 3 * group, world, side ? 1 : -1);
    }
  }
  Narrow(sums, 3 * groups_, forces);
}

void Control::Publish(const Env& env) {
  const mjData* d = env.d;
  Narrow(d->qpos, env.m->nq, qpos_.Row<float>(env.id));
  Narrow(d->qvel, env.m->nv, qvel_.Row<float>(env.id));
  Narrow(d->qacc, env.m->nv, qacc_.Row<float>(env.id));
  for (int j = 0; j < joints_; j++) Narrow(d->qfrc_applied + dof_address_[j], 1, torque_.Row<float>(env.id) + j);
  SumContacts(env, contact_force_.Row<float>(env.id));
  for (std::size_t b = 0; b < config_.bodies.size(); b++) {
    Narrow(d->xpos + 3 * config_.bodies[b], 3, xpos_.Row<float>(env.id) + 3 * b);
    Narrow(d->xquat + 4 * config_.bodies[b], 4, xquat_.Row<float>(env.id) + 4 * b);
  }
}

void Control::WriteRecord(const Env& env, const Record& record, std::size_t index, bool replayed) const {
  Narrow(env.d->qpos, env.m->nq, record.qpos + index * env.m->nq);
  Narrow(env.d->qvel, env.m->nv, record.qvel + index * env.m->nv);
  for (int j = 0; j < joints_; j++) {
    Narrow(env.d->qfrc_applied + dof_address_[j], 1, record.torque + index * joints_ + j);
  }
  float* forces = record.contact_force + index * 3 * groups_;
  if (replayed) {
    std::copy_n(memo_force_.Row<float>(env.id), 3 * groups_, forces);
  } else {
    SumContacts(env, forces);
  }
}

void Control::Forget(int env) {
  for (const Table* table : {&line_, &primed_, &torque_}) Zero(*table, env);
}

void Control::Restart(const Env& env, int nstep, const Record& record) {
  // No dynamics here: whatever broke this environment (a NaN mass, a full arena) could break them again.
  mjWarningStat warnings[mjNWARNING];
  std::copy_n(env.d->warning, mjNWARNING, warnings);
  mj_resetData(env.m, env.d);
  std::copy_n(warnings, mjNWARNING, env.d->warning);
  mj_kinematics(env.m, env.d);
  Forget(env.id);
  Publish(env);
  for (const Table* table : {&qpos_, &xpos_, &xquat_}) {
    float* values = table->Row<float>(env.id);
    std::replace_if(values, table->Row<float>(env.id + 1), [](float x) { return !std::isfinite(x); }, 0.0f);
  }
  for (int k = 0; record.qpos && k < nstep; k++) {
    const std::size_t index = static_cast<std::size_t>(env.id) * nstep + k;
    WriteRecord(env, record, index, false);
    std::copy_n(qpos_.Row<float>(env.id), env.m->nq, record.qpos + index * env.m->nq);
  }
}

void Control::Refresh() {
  pool_.Select(std::nullopt);
  pool_.Run(false, [&](const Env& env) {
    if (BadState(env)) return;
    mj_forward(env.m, env.d);
    if (!BadAcceleration(env)) Publish(env);
  });
}

}  // namespace gaitscope
