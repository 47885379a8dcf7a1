#include "base/linux/cgroups.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

#include "base/checked.h"
#include "base/linux/system_file.h"
#include "base/once.h"

namespace ortolan::impl {
namespace {

/// Stands for the one hierarchy of version 2, where a controller's name stands for a hierarchy of version 1.
constexpr std::string_view kUnified;

/// Removes and returns what precedes the first separator.
std::string_view take_until(char separator, std::string_view& text) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) parts.push_back(take_until(separator, text));
  return parts;
}

bool lists(std::string_view names, std::string_view name) {
  return names == name || std::ranges::count(split(names, ','), name) > 0;
}

/// The table of mounts spells a space or a backslash as a backslash and three octal digits.
std::string unescaped(std::string_view text) {
  std::string plain(take_until('\\', text));
  for (; text.size() >= 3; plain += take_until('\\', text)) {
    plain += static_cast<char>((text[0] - '0') * 64 + (text[1] - '0') * 8 + (text[2] - '0'));
    text.remove_prefix(3);
  }
  return plain;
}

/// The path of this process's group, which is empty for the topmost.
std::string own_group(const std::string& root, std::string_view hierarchy) {
  const std::string groups = read_system_file(root + "/proc/self/cgroup");
  for (std::string_view line : split(groups, '\n')) {
    take_until(':', line);
    if (lists(take_until(':', line), hierarchy)) return std::string(line == "/" ? "" : line);
  }
  return {};
}

struct Mount {
  /// The group that `folder` shows, which in a container is seldom the topmost.
  std::string group;
  std::string folder;
};

/// The usual place is always among them, since a sandbox may hide the table.
std::vector<Mount> read_mounts(const std::string& root, std::string_view hierarchy) {
  std::vector<Mount> mounts{
      {"", hierarchy == kUnified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/" + std::string(hierarchy)}};
  const std::string table = read_system_file(root + "/proc/self/mountinfo");
  for (const std::string_view line : split(table, '\n')) {
    if (line.find(hierarchy == kUnified ? " - cgroup2 " : " - cgroup ") == std::string_view::npos) continue;
    const std::vector<std::string_view> fields = split(line, ' ');
    if (fields.size() < 5 || (hierarchy != kUnified && !lists(fields.back(), hierarchy))) continue;
    Mount mount{fields[3] == "/" ? "" : unescaped(fields[3]), unescaped(fields[4])};
    std::erase_if(mounts, [&](const Mount& hidden) { return hidden.folder == mount.folder; });
    mounts.push_back(std::move(mount));
  }
  return mounts;
}

/// The system's table is read once, since it can be long and every session asks.
std::vector<Mount> mounts_of(const std::string& root, std::string_view hierarchy) {
  if (!root.empty()) return read_mounts(root, hierarchy);
  const auto& systems = once([] {
    return std::map<std::string_view, std::vector<Mount>>{
        {kUnified, read_mounts("", kUnified)}, {"cpu", read_mounts("", "cpu")}, {"memory", read_mounts("", "memory")}};
  });
  return systems.at(hierarchy);
}

/// The folders of this process's group and of the ancestors that it can see.
std::vector<std::string> folders_of(const std::string& root, std::string_view hierarchy) {
  const std::string group = own_group(root, hierarchy);
  std::vector<std::string> folders;
  for (const Mount& mount : mounts_of(root, hierarchy)) {
    if (!(group + "/").starts_with(mount.group + "/")) continue;
    folders.push_back(root + mount.folder);
    for (const std::string_view name : split(std::string_view(group).substr(mount.group.size()), '/')) {
      if (!name.empty()) folders.push_back(folders.back() + "/" + std::string(name));
    }
  }
  return folders;
}

/// "max", -1 and a missing file all set no limit.
int64_t limit_in(const std::string& text) {
  const int64_t number = std::strtoll(text.c_str(), nullptr, 10);
  return number > 0 ? number : kNoLimit;
}

int64_t cores_for(const std::string& quota, const std::string& period) {
  if (limit_in(quota) == kNoLimit || limit_in(period) == kNoLimit) return kNoLimit;
  return ceil_div(limit_in(quota), limit_in(period));
}

}  // namespace

int64_t cgroup_memory_limit(const std::string& root) {
  int64_t bytes = kNoLimit;
  for (const std::string& folder : folders_of(root, kUnified)) {
    bytes = std::min(bytes, limit_in(read_system_file(folder + "/memory.max")));
  }
  for (const std::string& folder : folders_of(root, "memory")) {
    bytes = std::min(bytes, limit_in(read_system_file(folder + "/memory.limit_in_bytes")));
    // This line also covers the ancestors that a container cannot see.
    constexpr std::string_view kInherited = "hierarchical_memory_limit ";
    const std::string figures = read_system_file(folder + "/memory.stat");
    if (const size_t at = figures.find(kInherited); at != std::string::npos) {
      bytes = std::min(bytes, limit_in(figures.substr(at + kInherited.size())));
    }
  }
  return bytes;
}

int64_t cgroup_core_limit(const std::string& root) {
  int64_t cores = kNoLimit;
  for (const std::string& folder : folders_of(root, kUnified)) {
    const std::string quota = read_system_file(folder + "/cpu.max");
    cores = std::min(cores, cores_for(quota, quota.substr(quota.find(' ') + 1)));
  }
  for (const std::string& folder : folders_of(root, "cpu")) {
    cores = std::min(cores, cores_for(read_system_file(folder + "/cpu.cfs_quota_us"),
                                      read_system_file(folder + "/cpu.cfs_period_us")));
  }
  return cores;
}

}  // namespace ortolan::impl
