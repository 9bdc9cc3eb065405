#pragma once

#include <memory>
#include <utility>

namespace quorate {

// A part that many owners never use, so it takes one word until it is first needed.
template <typename T>
class OnDemand {
 public:
  // Makes it of these, unless it has been made.
  template <typename... Arguments>
  T& Get(Arguments&&... arguments) {
    if (part_ == nullptr) part_ = std::make_unique<T>(std::forward<Arguments>(arguments)...);
    return *part_;
  }

  // Whether it has been made, which the other two need.
  explicit operator bool() const { return part_ != nullptr; }
  T& operator*() const { return *part_; }
  T* operator->() const { return part_.get(); }

 private:
  std::unique_ptr<T> part_;
};

}  // namespace quorate
