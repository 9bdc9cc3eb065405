#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace quorate {

// A first-in, first-out sequence that, unlike std::deque, allocates nothing until it is used and
// is contiguous. Any change invalidates references.
template <typename T>
class Fifo {
 public:
  bool empty() const { return size() == 0; }
  size_t size() const { return items_.size() - popped_; }

  T* begin() { return items_.data() + popped_; }
  T* end() { return items_.data() + items_.size(); }
  const T* begin() const { return items_.data() + popped_; }
  const T* end() const { return items_.data() + items_.size(); }
  T& operator[](size_t position) { return items_[popped_ + position]; }
  const T& operator[](size_t position) const { return items_[popped_ + position]; }
  T& front() { return items_[popped_]; }
  const T& front() const { return items_[popped_]; }
  T& back() { return items_.back(); }
  const T& back() const { return items_.back(); }

  void push_back(T item) { items_.push_back(std::move(item)); }

  void pop_front(size_t count = 1) {
    for (; count > 0; --count) items_[popped_++] = T();
    if (popped_ < size()) return;
    items_.erase(items_.begin(), items_.begin() + static_cast<ptrdiff_t>(popped_));
    popped_ = 0;
  }

  // Also frees the memory.
  void clear() {
    items_ = std::vector<T>();
    popped_ = 0;
  }

 private:
  std::vector<T> items_;
  size_t popped_ = 0;
};

}  // namespace quorate
