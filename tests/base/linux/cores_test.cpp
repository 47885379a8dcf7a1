#include "base/linux/cores.h"

#include <sched.h>

#include "base/format.h"
#include "support/temporary_root.h"

namespace ortolan::impl {
namespace {

class MadeUpCpu : public TemporaryRoot {
 protected:
  MadeUpCpu() {
    cpu_set_t mask;
    EXPECT_EQ(sched_getaffinity(0, sizeof mask, &mask), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) allowed.push_back(cpu);
    }
  }

  void add_core(int cpu, const char* siblings, const char* l1_size, const char* l2_size, const char* l2_users) const {
    write(format("/cpu{}/topology/thread_siblings", cpu), siblings);
    const auto add_cache = [&](int index, const char* level, const char* type, const char* size, const char* users) {
      const std::string folder = format("/cpu{}/cache/index{}/", cpu, index);
      write(folder + "level", level);
      write(folder + "type", type);
      write(folder + "size", size);
      write(folder + "shared_cpu_map", users);
    };
    add_cache(0, "1", "Data", l1_size, siblings);
    add_cache(1, "1", "Instruction", "64K", siblings);
    add_cache(2, "2", "Unified", l2_size, l2_users);
    add_cache(3, "3", "Unified", "30720K", "ffffffff");
  }

  std::vector<int> allowed;
};

TEST_F(MadeUpCpu, HardwareThreadsAreOneCore) {
  for (const int cpu : allowed) add_core(cpu, "0001,00000001", "48K", "2048K", "0001,00000001");
  EXPECT_EQ(allowed_core_kinds(root), (std::vector<CoreKind>{{{48 << 10, 1}, {2 << 20, 1}}}));
  EXPECT_EQ(allowed_cores(root), 1);
}

TEST_F(MadeUpCpu, AHybridHasTwoKindsOfCore) {
  if (allowed.size() < 2) GTEST_SKIP() << "it needs two CPUs";
  add_core(allowed.front(), "000003", "48K", "1280K", "000003");
  add_core(allowed.back(), "800000", "32K", "2048K", "f00000");
  const std::vector<CoreKind> expected{{{48 << 10, 1}, {1280 << 10, 1}}, {{32 << 10, 1}, {2 << 20, 4}}};
  EXPECT_EQ(allowed_core_kinds(root), expected);
}

TEST_F(MadeUpCpu, ASandboxWithoutFilesHasNoKindAndACoreForEachCpu) {
  EXPECT_EQ(allowed_core_kinds(root).size(), 0U);
  EXPECT_EQ(allowed_cores(root), std::ssize(allowed));
}

#ifdef __x86_64__
TEST(Cpu, FeaturesAreThoseThatTheCompilerFinds) {
  EXPECT_EQ(has(Feature::Avx2), __builtin_cpu_supports("avx2") != 0);
  EXPECT_EQ(has(Feature::Avx512), __builtin_cpu_supports("avx512bw") != 0);
  EXPECT_EQ(has(Feature::Avx512Vnni), __builtin_cpu_supports("avx512vnni") != 0);
  EXPECT_FALSE(has(Feature::ArmDot) || has(Feature::ArmI8mm));
}
#endif

}  // namespace
}  // namespace ortolan::impl
