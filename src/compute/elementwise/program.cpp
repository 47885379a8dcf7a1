#include "compute/elementwise/program.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string_view>

#include "base/format.h"
#include "compute/convert/convert.h"
#include "compute/convert/vector.h"
#include "compute/elementwise/elementwise_loop.h"
#include "compute/elementwise/program_step.h"
#include "memory/scratch.h"

namespace ortolan::impl::compute {
namespace {

using Code = std::span<const Instruction>;
using Operands = std::array<Operand, Program::kMaxOperands>;

// A few tiles of 4 KB fit the first-level cache, and each is long enough to hide the dispatch of an instruction.
constexpr int64_t kTileElements = 1024;
// Shorter rows are gathered into long ones.
constexpr int64_t kShortestRow = 16;

struct OpcodeInfo {
  std::string_view name;
  /// For `parallel_for`.
  int cost;
  int parameter_count = 0;
};

// In the order of `Opcode`.
constexpr auto kOpcodes = std::to_array<OpcodeInfo>({
    {"add", 1},
    {"sub", 1},
    {"mul", 1},
    {"div", 2},
    {"min", 1},
    {"max", 1},
    {"prelu", 1},
    {"pow", 8},
    {"neg", 1},
    {"abs", 1},
    {"sign", 1},
    {"sqrt", 2},
    {"reciprocal", 2},
    {"floor", 1},
    {"ceil", 1},
    {"round", 1},
    {"exp", 3},
    {"expm1", 5},
    {"log", 4},
    {"log1p", 5},
    {"sin", 5},
    {"cos", 5},
    {"asin", 5},
    {"acos", 5},
    {"atan", 4},
    {"atanh", 6},
    {"tanh", 4},
    {"erf", 4},
    {"relu", 1},
    {"sigmoid", 3},
    {"softplus", 8},
    {"softsign", 2},
    {"gelu", 4},
    {"gelu_tanh", 4},
    {"hard_swish", 1},
    {"mish", 4},
    {"swish", 4, 1},
    {"leaky_relu", 1, 1},
    {"thresholded_relu", 1, 1},
    {"elu", 4, 1},
    {"celu", 5, 1},
    {"selu", 4, 2},
    {"hard_sigmoid", 1, 2},
    {"clip", 1, 2},
    {"pow", 2, 1},
});
static_assert(kOpcodes.size() == static_cast<size_t>(Opcode::PowAlpha) + 1);

const OpcodeInfo& info(const Instruction& instruction) { return kOpcodes[static_cast<size_t>(instruction.opcode)]; }

int second_operand(const Instruction& instruction) {
  return is_binary(instruction.opcode) ? instruction.b : instruction.a;
}

/// Which tile of working memory holds each instruction's result. A tile is used again after its last reader.
struct TileAssignment {
  std::array<int, Program::kMaxInstructions> tile_of;
  int count = 0;

  TileAssignment(Code code, int operand_count) {
    const int size = static_cast<int>(code.size());
    std::array<int, Program::kMaxOperands + Program::kMaxInstructions> last_reader;
    for (int i = 0; i < size; ++i) {
      last_reader[code[i].a] = last_reader[second_operand(code[i])] = last_reader[operand_count + i] = i;
    }
    uint32_t in_use = 0;
    for (int i = 0; i + 1 < size; ++i) {
      for (const int value : {code[i].a, second_operand(code[i])}) {
        if (value >= operand_count && last_reader[value] == i) in_use &= ~(1U << tile_of[value - operand_count]);
      }
      tile_of[i] = std::countr_one(in_use);
      in_use |= 1U << tile_of[i];
      count = std::max(count, tile_of[i] + 1);
    }
  }
};

void run_in_tiles(Code code, std::span<const Operand> operands, const Destination& result) {
  const TileAssignment assignment(code, static_cast<int>(operands.size()));
  const Scratch<float> tiles(assignment.count * kTileElements);
  const int64_t tile_rows = std::max<int64_t>(kTileElements / result.columns, 1);
  std::array<Operand, Program::kMaxOperands + Program::kMaxInstructions> values;

  for (int64_t row = 0; row < result.rows; row += tile_rows) {
    const int64_t rows = std::min(tile_rows, result.rows - row);
    for (int64_t column = 0; column < result.columns; column += kTileElements) {
      const int64_t columns = std::min(kTileElements, result.columns - column);
      Operand* next = values.data();
      for (const Operand& x : operands) {
        *next++ = {x.data + (row * x.row_stride) + (column * x.column_stride), x.row_stride, x.column_stride};
      }
      for (size_t i = 0; i + 1 < code.size(); ++i) {
        float* const tile = &tiles[assignment.tile_of[i] * kTileElements];
        run_step(code[i], values[code[i].a], values[second_operand(code[i])], {tile, columns, rows, columns});
        *next++ = {tile, columns, 1};
      }
      run_step(code.back(), values[code.back().a], values[second_operand(code.back())],
               {result.data + (row * result.row_stride) + column, result.row_stride, rows, columns});
    }
  }
}

/// A batch normalization that no convolution could take in, perhaps with a Relu: common enough for a loop of its own.
bool is_batch_normalization(Code code, std::span<const Operand> operands) {
  const auto is = [&](size_t i, Opcode opcode, int a, int b) {
    return code[i].opcode == opcode && code[i].a == a && second_operand(code[i]) == b;
  };
  return operands.size() == 4 && (code.size() == 3 || (code.size() == 4 && is(3, Opcode::Relu, 6, 6))) &&
         is(0, Opcode::Sub, 0, 1) && is(1, Opcode::Mul, 4, 2) && is(2, Opcode::Add, 5, 3) &&
         std::ranges::all_of(operands, [](const Operand& x) { return x.column_stride == 1; });
}

void run_block(Code code, std::span<const Operand> operands, const Destination& result) {
  if (result.rows == 0 || result.columns == 0) return;
  if (code.empty()) return copy_step(operands[0], result);
  if (code.size() == 1) return run_step(code[0], operands[code[0].a], operands[second_operand(code[0])], result);
  if (is_batch_normalization(code, operands)) return normalize_step(operands.first<4>(), code.size() == 4, result);
  run_in_tiles(code, operands, result);
}

/// For tensors that are scalars, or laid out as the result is.
void run_flat(Code code, std::span<const Tensor* const> tensors, const Tensor& result, int64_t begin, int64_t end) {
  Operands operands;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const int64_t stride = tensors[i]->size() == 1 ? 0 : 1;
    operands[i] = {tensors[i]->data<float>() + (begin * stride), 0, stride};
  }
  run_block(code, {operands.data(), tensors.size()}, {result.mutable_data<float>() + begin, 0, 1, end - begin});
}

/// For tensors whose rows are long, and adjacent or repeated.
void run_rows(Code code, std::span<const Tensor* const> tensors, const Tensor& result, const StridedLoop& loop,
              int64_t begin, int64_t end) {
  const int count = static_cast<int>(tensors.size());
  for_each_block(loop, count, begin, end, [&](const LoopBlock& block) {
    Operands operands;
    for (int i = 0; i < count; ++i) {
      operands[i] = {tensors[i]->data<float>() + block.offsets[i], row_stride(loop, i), loop.stride(i)};
    }
    run_block(code, {operands.data(), tensors.size()},
              {result.mutable_data<float>() + block.first, block.columns, block.rows, block.columns});
  });
}

/// `run_flat` for 16-bit floats, which are widened a tile at a time.
void run_flat_halves(Code code, std::span<const Tensor* const> tensors, const Tensor& result, int64_t begin,
                     int64_t end) {
  constexpr int64_t kLength = 2 * kTileElements;
  const bool is_float16 = result.type() == ElementType::Float16;
  const auto widen = is_float16 ? widen_float16 : widen_bfloat16;
  const auto narrow = is_float16 ? narrow_to_float16 : narrow_to_bfloat16;
  const Scratch<float> tiles((std::ssize(tensors) + 1) * kLength);
  // The result takes the first operand's tile, unless that holds a scalar, which is read to the end.
  float* const wide = &tiles[tensors[0]->size() == 1 ? std::ssize(tensors) * kLength : 0];
  Operands operands;
  for (int64_t first = begin; first < end; first += kLength) {
    const int64_t length = std::min(kLength, end - first);
    for (int64_t i = 0; i < std::ssize(tensors); ++i) {
      const int64_t stride = tensors[i]->size() == 1 ? 0 : 1;
      widen(reinterpret_cast<const uint16_t*>(tensors[i]->data()) + first * stride, &tiles[i * kLength],
            stride == 0 ? 1 : length);
      operands[i] = {&tiles[i * kLength], 0, stride};
    }
    run_block(code, {operands.data(), tensors.size()}, {wide, 0, 1, length});
    narrow(wide, reinterpret_cast<uint16_t*>(result.mutable_data()) + first, length);
  }
}

void run_tensors(Code code, std::span<const Tensor* const> tensors, const Tensor& result, const Threads& threads);

/// For 16-bit floats that broadcast or are strided.
void run_widened(Code code, std::span<const Tensor* const> tensors, const Tensor& result, const Threads& threads) {
  int64_t size = result.size();
  for (const Tensor* tensor : tensors) size += round_up(tensor->size(), kTileElements);
  const Scratch<float> memory(size);
  float* next = memory.data();
  std::array<Tensor, Program::kMaxOperands> wide;
  std::array<const Tensor*, Program::kMaxOperands> operands{};
  for (size_t i = 0; i < tensors.size(); next += round_up(tensors[i++]->size(), kTileElements)) {
    wide[i] = Tensor(ElementType::Float32, tensors[i]->shape(), next);
    convert(*tensors[i], wide[i], threads);
    operands[i] = &wide[i];
  }
  const Tensor wide_result(ElementType::Float32, result.shape(), next);
  run_tensors(code, std::span(operands).first(tensors.size()), wide_result, threads);
  convert(wide_result, result, threads);
}

void run_tensors(Code code, std::span<const Tensor* const> tensors, const Tensor& result, const Threads& threads) {
  int64_t cost = 0;
  for (const Instruction& instruction : code) cost += info(instruction).cost;
  const bool is_narrow = result.type() != ElementType::Float32;

  const auto is_flat = [&](const Tensor* x) {
    return x->size() == 1 || (x->is_contiguous() && x->size() == result.size());
  };
  if (std::ranges::all_of(tensors, is_flat)) {
    return parallel_for_elements(threads, result.size(), cost + (is_narrow ? 2 : 0), [&](int64_t begin, int64_t end) {
      (is_narrow ? run_flat_halves : run_flat)(code, tensors, result, begin, end);
    });
  }
  if (is_narrow) return run_widened(code, tensors, result, threads);

  const StridedLoop loop(result.shape(), tensors);
  bool has_rows = loop.sizes()[0] >= kShortestRow;
  for (int i = 0; i < std::ssize(tensors); ++i) has_rows = has_rows && (loop.stride(i) == 0 || loop.stride(i) == 1);
  if (has_rows) {
    return parallel_for_elements(threads, result.size(), cost, [&](int64_t begin, int64_t end) {
      run_rows(code, tensors, result, loop, begin, end);
    });
  }

  map_elements(tensors, result, threads, cost, [&](const void* const* inputs, void* output, int64_t count) {
    Operands operands;
    for (size_t i = 0; i < tensors.size(); ++i) {
      operands[i] = {static_cast<const float*>(inputs[i]), 0, tensors[i]->size() == 1 ? 0 : 1};
    }
    run_block(code, {operands.data(), tensors.size()}, {static_cast<float*>(output), 0, 1, count});
  });
}

}  // namespace

std::string to_string(const Program& program) {
  std::vector<int> readers(program.operand_count + program.instructions.size());
  for (const Instruction& instruction : program.instructions) {
    ++readers[instruction.a];
    if (is_binary(instruction.opcode)) ++readers[instruction.b];
  }
  std::vector<std::string> values;
  values.reserve(readers.size());
  for (int i = 0; i < program.operand_count; ++i) values.push_back(format("x{}", i));

  // A result with several readers gets a name, or else the text could double with each instruction.
  std::string definitions;
  for (const Instruction& instruction : program.instructions) {
    std::string call = format("{}({}", info(instruction).name, values[instruction.a]);
    if (is_binary(instruction.opcode)) call += ", " + values[instruction.b];
    if (info(instruction).parameter_count >= 1) call += format(", {}", instruction.alpha);
    if (info(instruction).parameter_count >= 2) call += format(", {}", instruction.beta);
    call += ')';
    const bool is_shared = readers[values.size()] > 1;
    values.push_back(is_shared ? format("x{}", values.size()) : call);
    if (is_shared) definitions += format("{} = {}; ", values.back(), call);
  }
  return definitions + (program.instructions.empty() ? values.front() : values.back());
}

void run(const Program& program, std::span<const Operand> operands, int64_t rows, int64_t columns, float* result,
         int64_t result_row_stride) {
  run_block(program.instructions, operands.first(program.operand_count), {result, result_row_stride, rows, columns});
}

void run(const Program& program, std::span<const Tensor* const> operands, const Tensor& result,
         const Threads& threads) {
  run_tensors(program.instructions, operands.first(program.operand_count), result, threads);
}

void run(const Instruction& instruction, std::span<const Tensor* const> operands, const Tensor& result,
         const Threads& threads) {
  run_tensors({&instruction, 1}, operands, result, threads);
}

}  // namespace ortolan::impl::compute
