#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>
#include <cstddef>
#include <functional>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace quorate {

// An immutable value whose copies share one allocation, and take a word each. Thread-safe to copy.
template <typename T>
class Shared {
 public:
  // Has T(), and allocates nothing.
  Shared() = default;
  explicit Shared(T value) : box_(new Box(std::move(value))) {}

  const T& operator*() const { return box_ ? box_->value : Default(); }
  const T* operator->() const { return &**this; }

 private:
  struct Box : boost::intrusive_ref_counter<Box> {
    explicit Box(T given) : value(std::move(given)) {}

    const T value;
  };

  static const T& Default() {
    static const T* const kDefault = new T();
    return *kDefault;
  }

  boost::intrusive_ptr<const Box> box_;
};

// Lets the many objects that were made alike have one copy of what they have in common. It
// remembers only a few small values, so that clients cannot make it grow.
template <typename T, typename Equal = std::equal_to<>>
class Sharer {
 public:
  static constexpr size_t kMostValues = 256;
  static constexpr size_t kLargestValue = 1024;

  // `content` has all that is large in the value, and tells it from most others.
  Shared<T> Share(std::string_view content, T value) {
    if (content.size() > kLargestValue) return Shared<T>(std::move(value));
    const size_t hash = std::hash<std::string_view>()(content);
    if (recent_.size() == kMostValues && !recent_.contains(hash)) recent_.clear();
    Shared<T>& known = recent_[hash];
    if (!Equal()(*known, value)) known = Shared<T>(std::move(value));
    return known;
  }

 private:
  absl::flat_hash_map<size_t, Shared<T>> recent_;
};

}  // namespace quorate
