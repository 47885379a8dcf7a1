#pragma once

#include <array>

// A decoder reads the same weights in the same order for every token, in jobs so short that a worker spends a fifth of
// its time between them. So each thread remembers where it began to read after each job, and goes there while it waits.

namespace ortolan::impl {

/// Tells that this thread is about to read on from `starts`, as its part of `weights`. Only a job's first call counts.
void note_reading(const void* weights, std::array<const void*, 2> starts);

/// Asks for a few more cache lines of what this thread read next the last time. Returns false if there are no more.
/// The memory need not exist any longer.
bool fetch_foreseen();

}  // namespace ortolan::impl
