#include "compute/convert/text.h"

#include <array>
#include <charconv>
#include <string_view>

#include "compute/convert/number.h"
#include "tensor/dispatch.h"
#include "tensor/element_writer.h"

namespace ortolan::impl::compute {
namespace {

template <class T>
std::string_view write_number(T number, std::array<char, 32>& text) {
  char* const end = text.data() + text.size();
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(number)) return "NaN";
    if (std::isinf(number)) return number < 0 ? "-INF" : "INF";
    // Where ONNX Runtime writes no exponent, even though that would be shorter.
    if (std::abs(number) >= static_cast<T>(1e-4) && std::abs(number) < static_cast<T>(1e8))
      return {text.data(), std::to_chars(text.data(), end, number, std::chars_format::fixed).ptr};
  }
  return {text.data(), std::to_chars(text.data(), end, number).ptr};
}

/// Without the spaces and the plus sign that `from_chars` refuses.
std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  text.remove_suffix(text.size() - (text.find_last_not_of(kSpaces) + 1));
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  return text;
}

template <class T>
std::errc parse(std::string_view text, T& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return end == text.data() + text.size() ? error : std::errc::invalid_argument;
}

/// Zero or infinity, for a number that is too small or too large for float64.
double out_of_range_value(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_of("eE"));
  double exponent = 0;
  if (digits.size() < text.size()) {
    const std::string_view power = trimmed(text.substr(digits.size() + 1));
    if (parse(power, exponent) != std::errc()) exponent = power.starts_with('-') ? -1e300 : 1e300;
  }
  const auto point = static_cast<double>(std::min(digits.find('.'), digits.size()));
  const auto first_digit = static_cast<double>(digits.find_first_of("123456789"));
  const double magnitude = point - first_digit + exponent > 0 ? std::numeric_limits<double>::infinity() : 0;
  return text.starts_with('-') ? -magnitude : magnitude;
}

template <class T>
T read_number(const Tensor& texts, int64_t index) {
  const std::string& original = texts.data<std::string>()[index];
  const std::string_view text = trimmed(original);
  if (T exact{}; parse(text, exact) == std::errc()) return exact;
  double number = 0;
  const std::errc error = parse(text, number);
  if (error == std::errc::invalid_argument) {
    invalid_argument("the text '{}' at {} is not a number. Write numbers as in 42, -0.5, 1e-5, INF or NaN.",
                     original.substr(0, 80), unravel(index, texts.shape()));
  }
  return convert_number<T>(error == std::errc() ? number : out_of_range_value(text));
}

}  // namespace

void write_numbers(const Tensor& numbers, const Tensor& texts) {
  dispatch<kNativeNumbers>(numbers.type(), [&]<class T>() {
    std::string* next = texts.mutable_data<std::string>();
    ElementWriter<std::string> writer(texts);
    std::array<char, 32> buffer{};
    for (const T number : numbers.span<T>()) writer.set(*next++, write_number(number, buffer));
  });
}

void read_numbers(const Tensor& texts, const Tensor& numbers) {
  dispatch<kNativeNumbers>(numbers.type(), [&]<class T>() {
    Progress progress;
    for (int64_t i = 0; i < texts.size(); ++i) {
      progress.add(64 + std::ssize(texts.data<std::string>()[i]));
      numbers.mutable_data<T>()[i] = read_number<T>(texts, i);
    }
  });
}

}  // namespace ortolan::impl::compute
