#include "base/build_id.h"

#include <elf.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>

#include "base/checked.h"

namespace ortolan::impl {
namespace {

using Segment = ElfW(Phdr);

std::string_view contents(const dl_phdr_info& object, const Segment& segment) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
  return {reinterpret_cast<const char*>(object.dlpi_addr + segment.p_vaddr), segment.p_memsz};
}

std::optional<std::string_view> find_build_id(std::string_view notes, int64_t alignment) {
  for (ElfW(Nhdr) note{}; notes.size() >= sizeof note;) {
    std::memcpy(&note, notes.data(), sizeof note);
    const int64_t start = round_up(int64_t{sizeof note} + note.n_namesz, alignment);
    const auto end = static_cast<size_t>(round_up(start + note.n_descsz, alignment));
    if (end > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with(ELF_NOTE_GNU)) {
      return notes.substr(start, note.n_descsz);
    }
    notes.remove_prefix(end);
  }
  return std::nullopt;
}

int identify_if_ours(dl_phdr_info* object, size_t /*size*/, void* result) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const auto code = std::ranges::find_if(segments, [&](const Segment& segment) {
    const auto offset = reinterpret_cast<uintptr_t>(&identify_if_ours) - object->dlpi_addr - segment.p_vaddr;
    return segment.p_type == PT_LOAD && offset < segment.p_memsz;
  });
  if (code == segments.end()) return 0;
  std::optional<std::string_view> id;
  for (const Segment& segment : segments) {
    if (!id && segment.p_type == PT_NOTE) id = find_build_id(contents(*object, segment), segment.p_align == 8 ? 8 : 4);
  }
  *static_cast<std::string_view*>(result) = id.value_or(contents(*object, *code));
  return 1;
}

}  // namespace

std::string_view build_id() {
  std::string_view id;
  dl_iterate_phdr(identify_if_ours, &id);
  return id;
}

}  // namespace ortolan::impl
