// Building and splitting lines, without the heap.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

namespace mibes {

using View = std::string_view;

// What does not fit is cut off. Each user's capacity is above its longest text.
template <size_t Capacity>
class Text {
 public:
  Text& operator<<(View text) {
    size_ += text.copy(data_ + size_, Capacity - size_);
    data_[size_] = '\0';
    return *this;
  }
  Text& operator<<(int64_t number) {
    if (number < 0) *this << "-";
    const int64_t size = number < 0 ? -number : number;
    if (size >= 10) *this << size / 10;
    return *this << View("0123456789").substr(static_cast<size_t>(size % 10), 1);
  }
  Text& hex(uint32_t value, int digits) {
    while (digits--) *this << View("0123456789abcdef").substr(value >> 4 * digits & 15, 1);
    return *this;
  }
  Text& clear() {
    size_ = 0;
    return *this << "";
  }
  View view() const { return {data_, size_}; }
  const char* c_str() const { return data_; }
  size_t size() const { return size_; }

 private:
  char data_[Capacity + 1] = {};
  size_t size_ = 0;
};

constexpr size_t kMaxLine = 1200;  // within one Wi-Fi frame
using Line = Text<kMaxLine>;

// Removes and returns the part of `rest` before `separator`.
inline View take(View& rest, char separator) {
  const View part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), part.size() + 1));
  return part;
}

inline bool take_prefix(View& rest, View prefix) {
  if (rest.substr(0, prefix.size()) != prefix) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

template <typename Integer>
bool parse(View text, Integer& out, size_t base = 10) {
  const bool negative = take_prefix(text, "-");
  if (text.empty() || text.size() > 10) return false;
  int64_t value = 0;
  for (const char symbol : text) {
    const size_t digit = View("0123456789abcdef").find(symbol);
    if (digit >= base) return false;
    value = value * static_cast<int64_t>(base) + static_cast<int64_t>(digit);
  }
  if (negative) value = -value;
  if (value < std::numeric_limits<Integer>::min() || value > std::numeric_limits<Integer>::max())
    return false;
  out = static_cast<Integer>(value);
  return true;
}

// Gathers a serial port's bytes into lines. An endless line is dropped up to its end.
class LineReader {
 public:
  // True when `line()` is complete.
  bool feed(char symbol) {
    if (complete_) line_.clear();
    complete_ = symbol == '\n' || symbol == '\r';
    if (!complete_) line_ << View(&symbol, 1);
    return complete_ && line_.size() > 0 && line_.size() < kMaxLine;
  }
  View line() const { return line_.view(); }

 private:
  Line line_;
  bool complete_ = false;
};

}  // namespace mibes
