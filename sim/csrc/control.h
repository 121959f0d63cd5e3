// The fused control step: latency, actuator model, substeps and fresh observations in one job.
#pragma once

#include <string>
#include <vector>

#include "memo.h"
#include "pool.h"

namespace gaitscope {

enum class Actuator { kPd, kDcMotor, kTorque };

struct ControlConfig {
  std::vector<int> joints;
  Actuator actuator;
  int max_delay;
  std::vector<std::vector<int>> groups;  // geom ids
  bool ground_only;
  std::vector<int> bodies;
};

// The share of a joint's torque limit at each of some angles, which do not fall.
struct TorqueCurve {
  std::vector<double> angles, shares;

  // Linear between the angles, and level beyond them.
  double At(double angle) const;
};

// Null where absent. Each array has a row per environment.
struct Command {
  const double* targets;      // (J)
  const double* feedforward;  // (J)
  const double* stiffness;    // (J, J)
  const double* damping;      // (J, J)
};

// Where to write every substep: all null, or each (N, nstep, ...).
struct Record {
  float *qpos, *qvel, *torque, *contact_force;
};

class Control {
 public:
  Control(Pool& pool, ControlConfig config);

  // One for each joint.
  void SetCurves(std::vector<TorqueCurve> curves) { curves_ = std::move(curves); }

  // Throws if a delay in the live table is out of range.
  void CheckDelays() const;

  // Steps every environment. One that diverges or raises an error is flagged and restarted from qpos0.
  // Returns MuJoCo's errors by environment.
  std::map<int, std::string> Step(const Command& command, int nstep, const Record& record);

  // Within a job: erases the delay line and the last torque.
  void Forget(int env);

  // Within a job, after mj_forward: writes the outputs.
  void Publish(const Env& env);

  // Writes the outputs of the current state for every environment, and changes nothing else.
  void Refresh();

  // Adds the tables, as "control.<name>" and "out.<name>".
  void List(Tables& tables) const;

 private:
  bool Advance(const Env& env, const Command& command, int nstep, const Record& record);
  void StepAhead(const Env& env, const double* setpoint, bool recording);
  bool ApplyTorque(const Env& env, const Command& command, const double* setpoint) const;
  void SumContacts(const Env& env, float* forces) const;
  void Restart(const Env& env, int nstep, const Record& record);
  void WriteRecord(const Env& env, const Record& record, std::size_t index, bool replayed) const;

  Pool& pool_;
  ControlConfig config_;
  int joints_, groups_;
  std::vector<int> qpos_address_, dof_address_;
  std::vector<std::vector<int>> groups_of_geom_;

  Table kp_, kd_, torque_limit_, velocity_limit_, stall_torque_, backlash_, lag_, delay_;
  std::vector<TorqueCurve> curves_;
  // A setpoint is J targets, then J feedforward torques. Entry i of a line is the one given i + 1 substeps ago.
  Table line_, primed_;
  Table qpos_, qvel_, qacc_, torque_, contact_force_, xpos_, xquat_;
  StepMemo memo_;
  Table memo_force_;  // the contact forces of the remembered substep, for the record
  Table scratch_;     // a row per worker: the current setpoint, then the contact sums
};

}  // namespace gaitscope
