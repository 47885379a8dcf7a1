#include "ortolan/ortolan.h"

#include "compute/target.h"

namespace ortolan {

std::string vector_target() { return to_string(impl::compute::current_target()); }

}  // namespace ortolan
