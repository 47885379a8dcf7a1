// usage: ortolan_compare_targets CASE...
// Runs each case on this CPU's two best instruction sets, and fails if the results differ by more than rounding.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <span>
#include <vector>

#include "compute/convert/convert.h"
#include "compute/target.h"
#include "feeds.h"
#include "files/mapped_file.h"

namespace ortolan::fuzz {
namespace {

using impl::compute::Target;

struct Numbers {
  std::vector<double> values;
  /// Relative to the largest of them.
  double tolerance;
};

/// The numeric tensors among the results. A case that is refused has none.
std::vector<Numbers> run_on(Target target, std::string_view bytes) {
  impl::compute::set_current_target(target);
  std::vector<Numbers> results;
  try {
    const Session session = Session::from_bytes(bytes, {.threads = 1});
    for (const Value& result : session.run(recorded_feeds(session, bytes))) {
      if (result.kind() != Value::Kind::Tensor || result.type() == ElementType::String) continue;
      const impl::Tensor flat(result.type(), {result.size()}, result.data());
      const impl::Tensor wide = impl::compute::converted(flat, ElementType::Float64, impl::single_thread());
      results.push_back({{wide.data<double>(), wide.data<double>() + wide.size()},
                         size_of(result.type()) < sizeof(float) ? 1e-2 : 1e-4});
    }
  } catch (const Error&) {
    results.clear();
  }
  return results;
}

bool is_close(const Numbers& a, const Numbers& b) {
  double largest = 1;
  for (const double x : a.values) largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  return std::ranges::equal(a.values, b.values, [&](double x, double y) {
    return x == y || (std::isnan(x) && std::isnan(y)) || std::abs(x - y) <= a.tolerance * largest;
  });
}

int compare(std::span<char*> paths) {
  const std::vector<Target> targets = impl::compute::supported_targets();
  const Target best = targets.back();
  const Target other = targets[targets.size() - std::min<size_t>(2, targets.size())];
  int passed = 0;
  int failed = 0;
  for (const char* path : paths) {
    const impl::MappedFile file(path);
    const std::vector<Numbers> expected = run_on(other, file.bytes());
    const auto agrees = [&](Target target) {
      return std::ranges::equal(expected, run_on(target, file.bytes()), is_close);
    };
    if (agrees(best)) {
      passed += expected.empty() ? 0 : 1;
    } else if (agrees(other)) {  // Otherwise the model is random.
      std::printf("%s differs\n", path);
      ++failed;
    }
  }
  std::printf("%s against %s\n%d passed, %d failed\n", to_string(best).c_str(), to_string(other).c_str(), passed,
              failed);
  return failed == 0 && passed > 0 ? 0 : 1;
}

}  // namespace
}  // namespace ortolan::fuzz

int main(int count, char** arguments) { return ortolan::fuzz::compare(std::span(arguments, count).subspan(1)); }
