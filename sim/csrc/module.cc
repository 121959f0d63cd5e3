// The Python binding. It is private: the classes in pool.py check shapes, types and names, and allow one call at a
// time.
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <future>

#include "control.h"
#include "hooks.h"
#include "planning.h"
#include "pool.h"
#include "queries.h"
#include "reset.h"
#include "step.h"

namespace gaitscope {
namespace {

namespace py = pybind11;

using Errors = std::map<int, std::string>;

py::dtype DType(Type type) { return py::dtype(type.kind + std::to_string(type.size)); }

// The contents of a C-contiguous array of T, or null for None.
template <class T>
T* Data(py::handle array) {
  return array.is_none() ? nullptr
                         : static_cast<T*>(const_cast<void*>(py::reinterpret_borrow<py::array>(array).data()));
}

template <class T>
std::span<const T> Span(py::handle array) {
  return {Data<T>(array), static_cast<std::size_t>(py::reinterpret_borrow<py::array>(array).size())};
}

Ids ToIds(py::handle ids) { return ids.is_none() ? Ids() : Span<std::int64_t>(ids); }

py::list Describe(const std::vector<Field>& fields) {
  py::list list;
  for (const Field& f : fields) {
    list.append(py::make_tuple(f.name, DType(f.type), py::tuple(py::cast(f.shape)), f.constant, IsAsset(f.name)));
  }
  return list;
}

class Core {
 public:
  Core(const std::vector<std::uintptr_t>& addresses, const std::vector<int>& variant_of, int threads, bool persistent)
      : pool_(Pointers(addresses), variant_of, threads, persistent) {}

  // Each array owns a share of its memory, and so outlives the pool.
  py::dict tables() {
    Tables tables = pool_.List();
    if (control_) control_->List(tables);
    py::dict arrays;
    for (const auto& [name, table] : tables) {
      Shape shape = table.shape;
      shape.insert(shape.begin(), pool_.size());
      py::capsule owner(new Table(table), [](void* p) { delete static_cast<Table*>(p); });
      arrays[name.c_str()] = py::array(DType(table.type), shape, table.data.get(), owner);
    }
    return arrays;
  }

  py::list model_fields() { return Describe(pool_.models().fields()); }
  py::list data_fields() { return Describe(pool_.data_fields()); }
  void expand(int field, bool input) { pool_.models().Expand(field, input); }
  void restore(int field) { pool_.models().Restore(field); }

  void bind(const std::string& name) {
    py::gil_scoped_release release;
    FillOutput(pool_, pool_.Bind(name));
  }

  py::bytes save_model(int env) {
    mjModel m;
    pool_.models().View(env, 0, &m);
    const mjtSize size = mj_sizeModel(&m);
    if (size > INT_MAX) throw std::invalid_argument("the model is larger than 2 GB");
    std::string buffer(size, '\0');
    mj_saveModel(&m, nullptr, buffer.data(), static_cast<int>(size));
    return buffer;
  }

  Errors step(py::handle ids, int nstep, bool background) {
    pool_.Select(ToIds(ids));
    return Launch(background, [this, nstep] { return Report(Step(pool_, nstep)); });
  }

  Errors forward(py::handle ids) {
    pool_.Select(ToIds(ids));
    return Launch(false, [&] { return Report(Forward(pool_)); });
  }

  Errors reset(py::handle ids, py::handle qpos, py::handle qvel, int keyframe, const py::dict& patches) {
    ResetRequest request{Data<double>(qpos), Data<double>(qvel), keyframe, {}};
    for (auto [field, rows] : patches) request.patches.push_back({field.cast<int>(), Data<char>(rows)});
    return Launch(false, [&, ids = ToIds(ids)] { return Report(Reset(pool_, control_.get(), ids, request)); });
  }

  void set_const(py::handle ids) {
    const Ids selection = ToIds(ids);
    py::gil_scoped_release release;
    SetConst(pool_, selection);
  }

  void configure_control(std::vector<int> joints, int actuator, int max_delay, std::vector<std::vector<int>> groups,
                         bool ground_only, std::vector<int> bodies) {
    py::gil_scoped_release release;
    control_ = std::make_unique<Control>(
        pool_, ControlConfig{joints, static_cast<Actuator>(actuator), max_delay, groups, ground_only, bodies});
    control_->Refresh();
  }

  void set_torque_curves(std::vector<std::vector<double>> angles, std::vector<std::vector<double>> shares) {
    std::vector<TorqueCurve> curves;
    for (std::size_t j = 0; j < angles.size(); j++) curves.push_back({angles[j], shares.at(j)});
    control_->SetCurves(std::move(curves));
  }

  Errors control_step(py::handle targets, int nstep, py::handle feedforward, py::handle stiffness, py::handle damping,
                      const py::tuple& arrays, bool background) {
    control_->CheckDelays();
    const Command command{Data<double>(targets), Data<double>(feedforward), Data<double>(stiffness),
                          Data<double>(damping)};
    Record record{};
    if (!arrays.empty()) {
      record = {Data<float>(arrays[0]), Data<float>(arrays[1]), Data<float>(arrays[2]), Data<float>(arrays[3])};
    }
    if (background) borrowed_ = py::make_tuple(targets, feedforward, stiffness, damping, arrays);
    return Launch(background, [=, this] { return control_->Step(command, nstep, record); });
  }

  bool started() const { return pending_.valid(); }

  Errors wait() {
    py::gil_scoped_release release;
    return pending_.valid() ? pending_.get() : Errors();
  }

  Errors site_jacobians(py::handle ids, const std::vector<int>& sites, py::handle jacp, py::handle jacr) {
    pool_.Select(ToIds(ids));
    double *linear = Data<double>(jacp), *angular = Data<double>(jacr);
    return Launch(false, [&] { return Report(SiteJacobians(pool_, sites, linear, angular)); });
  }

  Errors sample_heights(py::handle ids, int geom, int body, py::handle offsets, int alignment, bool clearance,
                        py::handle heights) {
    pool_.Select(ToIds(ids));
    const HeightQuery query{geom, body, Span<double>(offsets), static_cast<Alignment>(alignment), clearance};
    double* result = Data<double>(heights);
    return Launch(false, [&] { return Report(SampleHeights(pool_, query, result)); });
  }

  Errors rollout(py::handle ids, int steps, py::handle ctrl, py::handle gains, py::handle nominal, py::handle states,
                 py::handle applied, py::handle sensors) {
    pool_.Select(ToIds(ids));
    const RolloutRequest request{steps,
                                 Data<double>(ctrl),
                                 Data<double>(gains),
                                 Data<double>(nominal),
                                 Data<double>(states),
                                 Data<double>(applied),
                                 Data<double>(sensors)};
    return Launch(false, [&] { return Report(Rollout(pool_, request)); });
  }

  Errors linearize(py::handle ids, double eps, py::handle a, py::handle b, py::handle c) {
    pool_.Select(ToIds(ids));
    double *by_state = Data<double>(a), *by_ctrl = Data<double>(b), *sensors = Data<double>(c);
    return Launch(false, [&] { return Report(Linearize(pool_, eps, by_state, by_ctrl, sensors)); });
  }

 private:
  static std::vector<const mjModel*> Pointers(const std::vector<std::uintptr_t>& addresses) {
    if (mj_version() != mjVERSION_HEADER) {
      throw std::runtime_error("gaitscope was built for another version of MuJoCo; reinstall it");
    }
    std::vector<const mjModel*> models;
    for (std::uintptr_t address : addresses) models.push_back(reinterpret_cast<const mjModel*>(address));
    return models;
  }

  Errors Report(int failed) const { return failed ? pool_.Errors() : Errors(); }

  Errors Launch(bool background, std::function<Errors()> work) {
    py::gil_scoped_release release;
    if (!background) return work();
    pending_ = std::async(std::launch::async, std::move(work));
    return {};
  }

  Pool pool_;
  std::unique_ptr<Control> control_;
  py::object borrowed_;          // the arrays that background work uses
  std::future<Errors> pending_;  // last, so that its destructor waits before anything else is freed
};

}  // namespace

PYBIND11_MODULE(_core, module) {
  module.def("has_callbacks", HasCallbacks);
  py::class_<Core>(module, "Core")
      .def(py::init<const std::vector<std::uintptr_t>&, const std::vector<int>&, int, bool>())
      .def("tables", &Core::tables)
      .def("model_fields", &Core::model_fields)
      .def("data_fields", &Core::data_fields)
      .def("expand", &Core::expand)
      .def("restore", &Core::restore)
      .def("bind", &Core::bind)
      .def("save_model", &Core::save_model)
      .def("step", &Core::step)
      .def("forward", &Core::forward)
      .def("reset", &Core::reset)
      .def("set_const", &Core::set_const)
      .def("configure_control", &Core::configure_control)
      .def("set_torque_curves", &Core::set_torque_curves)
      .def("control_step", &Core::control_step)
      .def("started", &Core::started)
      .def("wait", &Core::wait)
      .def("site_jacobians", &Core::site_jacobians)
      .def("sample_heights", &Core::sample_heights)
      .def("rollout", &Core::rollout)
      .def("linearize", &Core::linearize);
}

}  // namespace gaitscope
