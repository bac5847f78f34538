// A list with a fixed capacity.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

namespace mibes {

template <typename Item, size_t Capacity>
class List {
 public:
  bool full() const { return size_ == Capacity; }
  size_t size() const { return size_; }
  // Null when the list is full.
  Item* add(const Item& item) { return full() ? nullptr : &(items_[size_++] = item); }
  void clear() { size_ = 0; }
  template <typename Test>
  void remove_if(Test test) {
    size_ = static_cast<size_t>(std::remove_if(begin(), end(), test) - begin());
  }
  template <typename Test>
  Item* find(Test test) {
    Item* found = std::find_if(begin(), end(), test);
    return found == end() ? nullptr : found;
  }
  // When the list is full, `item` replaces the one with the highest `score`.
  template <typename Score>
  Item& add_or_replace(const Item& item, Score score) {
    if (!full()) return *add(item);
    return *std::max_element(begin(), end(),
                             [&](const Item& a, const Item& b) { return score(a) < score(b); }) = item;
  }
  Item* begin() { return items_.data(); }
  Item* end() { return begin() + size_; }
  const Item* begin() const { return items_.data(); }
  const Item* end() const { return begin() + size_; }

 private:
  std::array<Item, Capacity> items_{};
  size_t size_ = 0;
};

}  // namespace mibes
