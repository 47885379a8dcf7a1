#include "base/system.h"

#include <dlfcn.h>
#include <pthread.h>

#include <cstdlib>

namespace ortolan::impl {

std::string environment_variable(const std::string& name) {
  const char* text = std::getenv(name.c_str());
  return text != nullptr ? text : "";
}

void at_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) { pthread_atfork(before, in_parent, in_child); }

void* load_library(const std::string& path, std::string& reason) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) reason = dlerror();
  return library;
}

void* find_symbol(void* library, const std::string& name) {
  return dlsym(library != nullptr ? library : RTLD_DEFAULT, name.c_str());
}

}  // namespace ortolan::impl
