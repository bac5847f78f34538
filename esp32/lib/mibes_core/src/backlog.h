// Routine lines that wait for the serial port. When it is full, the oldest give way.
#pragma once

#include <array>

#include "text.h"

namespace mibes {

class Backlog {
 public:
  // `line` ends with a newline. Returns how many lines were dropped to make room.
  uint32_t push(View line) {
    uint32_t dropped = 0;
    while (size_ + line.size() > bytes_.size()) {
      while (pop() != '\n') {
      }
      ++dropped;
    }
    for (const char symbol : line) bytes_[(head_ + size_++) % bytes_.size()] = symbol;
    return dropped;
  }

  bool next(Line& line) {
    line.clear();
    for (char symbol = 0; size_ && symbol != '\n';) {
      symbol = pop();
      line << View(&symbol, 1);
    }
    return line.size();
  }

 private:
  char pop() {
    const char symbol = bytes_[head_];
    head_ = (head_ + 1) % bytes_.size();
    --size_;
    return symbol;
  }

  std::array<char, 16384> bytes_{};
  size_t head_ = 0, size_ = 0;
};

}  // namespace mibes
