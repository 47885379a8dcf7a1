#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// Files as the system has them. The folder of each system defines these, and `PageGuard`.
namespace ortolan::impl {

/// Tells one file from another, and from itself after a change. All zeros stand for no file.
struct FileStamp {
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::int64_t size = 0;
  /// In the system's own unit.
  std::int64_t modified = 0;

  bool operator==(const FileStamp&) const = default;
};

FileStamp stamp_of(const std::string& path);

struct FileMapping {
  std::string_view bytes;
  FileStamp stamp;
};

/// All of a regular file, read-only. Throws `std::system_error`.
FileMapping map_file(const std::string& path);
void unmap_file(std::string_view bytes);
/// Takes mapped pages out of the process's memory. They can still be read.
void drop_pages(std::string_view pages);

inline constexpr std::string_view kDraftSuffix = ".ortolan-draft";

/// A new file beside `final_path`, which goes away unless it is published. All throw `std::system_error`.
class Draft {
 public:
  /// `size` is what it will have in the end.
  Draft(std::string final_path, size_t size);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  void append(std::string_view bytes) const;
  /// Gives it the final path. Unless it `replaces`, a file that has that already stays.
  void publish(bool replaces);

  /// Removes a draft if its writer was killed.
  static void remove_if_abandoned(const std::string& path);

 private:
  std::string final_path_;
  std::string path_;
  /// A descriptor or a handle.
  std::intptr_t file_ = -1;
  bool is_renamed_ = false;
};

}  // namespace ortolan::impl
