#include "session.h"

#include <atomic>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "api/chrome_trace.h"
#include "custom.h"
#include "gil.h"
#include "ortolan/session.h"
#include "small_array.h"
#include "values.h"

namespace ortolan::python {
namespace {

using namespace nb::literals;

struct Cancellation {
  std::atomic<bool> requested = false;
};

nb::object describe_dimension(const Dimension& dimension) {
  if (dimension.size) return nb::int_(*dimension.size);
  return dimension.name.empty() ? nb::object(nb::none()) : to_text(dimension.name);
}

nb::tuple describe_event(const ProfileEvent& event) {
  return nb::make_tuple(to_text(event.op), to_text(event.name), nb::tuple(list_of(event.nodes, to_text)),
                        to_text(event.shapes), event.start_ns, event.duration_ns, event.multiply_adds, event.bytes,
                        event.depth);
}

nb::tuple describe_metadata(const Metadata& metadata) {
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[to_text(key)] = to_text(value);
  return nb::make_tuple(to_text(metadata.producer_name), to_text(metadata.graph_name), to_text(metadata.domain),
                        to_text(metadata.description), to_text(metadata.graph_description), metadata.version,
                        properties);
}

nb::dict positions_of(const std::vector<Port>& ports) {
  nb::dict positions;
  for (auto i = std::ssize(ports) - 1; i >= 0; --i) positions[to_text(ports[i].name)] = i;
  return positions;
}

/// Python keeps a string's hash, so a dict finds a name without reading it.
std::optional<int> find(const nb::dict& positions, nb::handle name) {
  PyObject* position = PyDict_GetItem(positions.ptr(), name.ptr());
  if (position == nullptr) return std::nullopt;
  return static_cast<int>(PyLong_AsLong(position));
}

std::string name_from(nb::handle name) {
  std::string text;
  if (!from_text(name, text)) from_text(nb::repr(name), text);
  return text;
}

/// The reverse of `describe_event`.
ProfileEvent event_from(nb::handle fields) {
  const auto number = [&](int index) { return nb::cast<int64_t>(fields[index]); };
  std::vector<std::string> nodes;
  for (const nb::handle node : nb::object(fields[2])) nodes.push_back(name_from(node));
  return {name_from(fields[0]),
          name_from(fields[1]),
          std::move(nodes),
          name_from(fields[3]),
          number(4),
          number(5),
          number(6),
          number(7),
          nb::cast<int>(fields[8])};
}

/// `calls` holds pairs of a track and its events.
nb::str chrome_trace(const nb::sequence& calls, int64_t origin_ns, int process) {
  api::ChromeTrace trace(api::ChromeTrace::Form::Ortolan, origin_ns, process);
  for (const nb::handle call : calls) {
    std::vector<ProfileEvent> steps;
    for (const nb::handle fields : nb::object(call[1])) steps.push_back(event_from(fields));
    trace.add_call(steps, nb::cast<int>(call[0]));
  }
  return to_text(trace.text());
}

nb::object call_feeds(const char* function, auto... arguments) {
  return nb::module_::import_("ortolan._feeds").attr(function)(arguments...);
}

nb::bytes to_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

Session load(const nb::bytes& source, bool is_path, SessionOptions options, const nb::tuple& operators,
             const Cancellation& cancellation) {
  add_custom_operators(options, operators);
  options.cancelled = &cancellation.requested;
  const std::string_view bytes = view_of(source);
  const WithoutGil unlocked;
  return is_path ? Session::from_file(std::string(bytes), options) : Session::from_bytes(bytes, options);
}

std::string explain(const Session& session) {
  const WithoutGil unlocked;
  return session.explain();
}

class PythonSession {
 public:
  PythonSession(const nb::bytes& source, bool is_path, const SessionOptions& options, const nb::tuple& operators,
                const Cancellation& cancellation)
      : session_(load(source, is_path, options, operators, cancellation)),
        input_positions_(positions_of(session_.inputs())),
        output_positions_(positions_of(session_.outputs())),
        has_cache_(!options.cache_dir.empty()) {}

  const Session& session() const { return session_; }

  nb::list run(nb::handle names, nb::handle feeds, const Cancellation* cancellation) {
    return execute_recorded(names, feeds, {.cancelled = flag_of(cancellation)});
  }

  /// `arrays` has a writable array of numbers or None for each name. A result that went to an array is None.
  nb::list run_into(nb::handle names, nb::handle feeds, const nb::tuple& arrays, const Cancellation* cancellation) {
    const SmallArray<Value> destinations(arrays.size());
    for (size_t i = 0; i < arrays.size(); ++i) {
      nb::object keeper;
      if (arrays[i].is_none() || try_borrow(arrays[i], {.kind = Type::Kind::Tensor}, destinations[i], keeper)) continue;
      throw Error(ErrorCode::InvalidArgument,
                  "output '" + name_from(names[i]) +
                      "' is bound to memory that is unaligned, byte-swapped or of a type that ONNX lacks. "
                      "Bind an array from numpy.empty.");
    }
    return execute_recorded(names, feeds, {.cancelled = flag_of(cancellation), .destinations = destinations});
  }

  nb::list run_profiled(nb::handle names, nb::handle feeds) {
    std::vector<ProfileEvent> events;
    execute(names, feeds, {.profile = &events});
    return list_of(events, describe_event);
  }

  /// Gives the warnings so far to the caller's caller, and each later one to the call that meets it.
  void start_warning() {
    warnings_given_ = 0;
    give_new_warnings(2);
  }

  void start_recording() { recording_.emplace(); }

  /// The events of each run since recording began; None if it has not.
  nb::object stop_recording() {
    const auto runs = std::exchange(recording_, std::nullopt);
    if (!runs) return nb::none();
    return list_of(*runs, [](const std::vector<ProfileEvent>& events) { return list_of(events, describe_event); });
  }

 private:
  static const std::atomic<bool>* flag_of(const Cancellation* cancellation) {
    return cancellation != nullptr ? &cancellation->requested : nullptr;
  }

  void give_new_warnings(int stack_level) {
    if (!warnings_given_) return;
    const std::vector<std::string> warnings = session_.warnings();
    while (*warnings_given_ < warnings.size()) {
      const nb::str message = to_text(warnings[(*warnings_given_)++]);
      const nb::object category = nb::module_::import_("ortolan._errors").attr("ModelWarning");
      nb::module_::import_("warnings").attr("warn")(message, category, stack_level);
    }
  }

  nb::list execute_recorded(nb::handle names, nb::handle feeds, RunOptions options) {
    if (!recording_) return execute(names, feeds, std::move(options));
    std::vector<ProfileEvent> events;
    options.profile = &events;
    nb::list results = execute(names, feeds, std::move(options));
    if (recording_) recording_->push_back(std::move(events));
    return results;
  }

  nb::list execute(nb::handle names, nb::handle feeds, RunOptions options) {
    const SmallArray<nb::object> keepers(session_.inputs().size());
    const SmallArray<Value> inputs(session_.inputs().size());
    read_feeds(feeds, inputs, keepers);

    nb::object listed = nb::borrow(names);
    if (!names.is_none() && !PyList_Check(names.ptr()) && !PyTuple_Check(names.ptr())) {
      listed = call_feeds("output_names", names);
    }
    const size_t named = names.is_none() ? 0 : nb::len(listed);
    const SmallArray<int> wanted(named > 0 ? named : session_.outputs().size());
    std::iota(wanted.begin(), wanted.end(), 0);
    for (size_t i = 0; i < named; ++i) {
      const nb::object name = listed[i];
      const std::optional<int> position = find(output_positions_, name);
      wanted[i] = position ? *position : session_.output_position(name_from(name));
    }

    const SmallArray<Value> results(wanted.size());
    run_until_signal(std::span<const Value>(inputs), std::span<const int>(wanted), results, options);
    if (has_cache_) give_new_warnings(1);
    for (size_t i = 0; i < options.destinations.size(); ++i) {
      if (!options.destinations[i].is_none()) results[i] = Value();
    }
    return to_list(results);
  }

  void run_until_signal(List<Value> inputs, List<int> wanted, std::span<Value> results, RunOptions& options) const {
    try {
      WithoutGil unlocked;
      options.should_stop = [&] { return unlocked.signal_raises(); };
      session_.run_by_position(inputs, wanted, results, options);
    } catch (const Error&) {
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      throw;
    }
  }

  void read_feeds(nb::handle feeds, std::span<Value> inputs, std::span<nb::object> keepers) const {
    const nb::object dict = PyDict_CheckExact(feeds.ptr()) ? nb::borrow(feeds) : call_feeds("as_dict", feeds);
    PyObject* name = nullptr;
    PyObject* object = nullptr;
    for (Py_ssize_t cursor = 0; PyDict_Next(dict.ptr(), &cursor, &name, &object) != 0;) {
      if (object == Py_None) continue;
      const std::optional<int> position = find(input_positions_, name);
      keepers[position ? *position : session_.input_position(name_from(name))] = nb::borrow(object);
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (keepers[i].is_valid()) read_feed(session_.inputs()[i], inputs[i], keepers[i]);
    }
  }

  /// `keeper` comes with the caller's object, and leaves with whatever `input` borrows from.
  static void read_feed(const Port& port, Value& input, nb::object& keeper) {
    const nb::object given = keeper;
    try {
      if (try_borrow(given, port.type, input, keeper)) return;
      const nb::object converted = call_feeds("convert", given, to_text(port.name), to_text(port.type.name));
      if (try_borrow(converted, port.type, input, keeper)) return;
      throw Error(ErrorCode::InvalidArgument,
                  "its value does not suit its type, " + port.type.name + ". Feed NumPy arrays.");
    } catch (const Error& error) {
      throw Error(error.code(), "input '" + port.name + "': " + error.what());
    }
  }

  Session session_;
  nb::dict input_positions_;
  nb::dict output_positions_;
  /// Nothing else adds warnings after loading.
  bool has_cache_;
  // Guarded by the GIL.
  std::optional<size_t> warnings_given_;
  std::optional<std::vector<std::vector<ProfileEvent>>> recording_;
};

}  // namespace

nb::tuple describe_port(const Port& port) {
  const Type& type = port.type.kind == Type::Kind::Optional ? *port.type.item : port.type;
  return nb::make_tuple(to_text(port.name), to_text(port.type.name),
                        type.shape ? list_of(*type.shape, describe_dimension) : nb::list(), port.has_default);
}

void bind_session(nb::module_& module) {
  nb::class_<Cancellation>(module, "RunOptions")
      .def(nb::init<>())
      .def_prop_rw(
          "terminate", [](const Cancellation& self) { return self.requested.load(); },
          [](Cancellation& self, bool requested) { self.requested = requested; },
          "Set it to stop the calls that use these options, from any thread.");

  using Self = const PythonSession&;
  nb::class_<PythonSession>(module, "Session")
      .def(nb::init<const nb::bytes&, bool, const SessionOptions&, const nb::tuple&, const Cancellation&>(), "source"_a,
           "is_path"_a, "options"_a, "custom_operators"_a, "cancellation"_a)
      .def("run", &PythonSession::run, "output_names"_a.none(), "input_feed"_a.none(),
           "run_options"_a.none() = nb::none(),
           "Computes the named outputs, or all of them for None, from a mapping of input names to values.")
      .def(
          "explain", [](Self self) { return to_text(explain(self.session())); },
          "The compiled plan, step by step, with its guards and the fusions that were turned down.")
      .def("_run_into", &PythonSession::run_into, "output_names"_a, "input_feed"_a, "arrays"_a, "run_options"_a.none())
      .def("_run_profiled", &PythonSession::run_profiled, "output_names"_a.none(), "input_feed"_a.none())
      .def("_start_recording", &PythonSession::start_recording)
      .def("_stop_recording", &PythonSession::stop_recording)
      .def("_input_ports", [](Self self) { return list_of(self.session().inputs(), describe_port); })
      .def("_output_ports", [](Self self) { return list_of(self.session().outputs(), describe_port); })
      .def("_metadata", [](Self self) { return describe_metadata(self.session().metadata()); })
      .def("_source_files", [](Self self) { return list_of(self.session().source_files(), to_bytes); })
      .def("_start_warning", &PythonSession::start_warning);

  module.def("chrome_trace", chrome_trace);
}

}  // namespace ortolan::python
