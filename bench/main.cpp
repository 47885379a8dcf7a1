#include <benchmark/benchmark.h>

#include "ortolan/ortolan.h"

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::AddCustomContext("vector target", ortolan::vector_target());
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
