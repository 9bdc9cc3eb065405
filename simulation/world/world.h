#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <queue>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"
#include "base/loop.h"

namespace quorate::simulation {

using Micros = std::chrono::microseconds;
using std::chrono_literals::operator""us;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// How often each notable thing happened, by its name.
using Tally = std::map<std::string, uint64_t, std::less<>>;

// The true time, all that is due to happen, and the only source of chance. One exists at a time.
class World {
 public:
  explicit World(uint64_t seed);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  static World& current();

  Micros now() const { return now_; }
  // Events that are due together run in the order of the calls.
  void After(Micros delay, Task event);
  void Every(Micros period, std::function<void()> event);
  void RunFor(Micros duration);

  uint64_t Random() { return random_(); }
  uint64_t Below(uint64_t bound) { return random_() % bound; }
  bool OneIn(uint64_t odds) { return Below(odds) == 0; }
  Micros Between(Micros low, Micros high) { return low + Micros(Below((high - low).count() + 1)); }
  // Each power of two between the bounds is equally likely.
  Micros AnyScale(Micros low, Micros high);
  template <typename Items>
  auto Pick(const Items& items) {
    return std::data(items)[Below(std::size(items))];
  }
  template <typename T>
  T Pick(std::initializer_list<T> items) {
    return items.begin()[Below(items.size())];
  }

  void Count(std::string_view what, uint64_t times = 1);
  const Tally& tally() const { return tally_; }
  // Two runs have the same fingerprint only if they noted the same things at the same times.
  void Note(uint64_t value);
  uint64_t fingerprint() const { return fingerprint_; }

  // Names whoever the current event belongs to, in what is printed.
  void SetActor(std::string_view name) { actor_ = name; }
  void Print(std::string_view text) const;

  // Prints the seed and the reason, and ends the process.
  template <typename... Pieces>
  [[noreturn]] void Fail(const Pieces&... pieces) const {
    FailWith(Text(pieces...));
  }

 private:
  struct Due {
    Micros time;
    uint64_t order = 0;
    size_t slot = 0;

    auto operator<=>(const Due&) const = default;
  };

  [[noreturn]] void FailWith(const std::string& reason) const;

  const uint64_t seed_;
  std::mt19937_64 random_;
  Micros now_{};
  uint64_t scheduled_ = 0;
  std::priority_queue<Due, std::vector<Due>, std::greater<>> agenda_;
  std::vector<Task> events_;
  std::vector<size_t> free_slots_;
  std::string_view actor_;
  Tally tally_;
  uint64_t fingerprint_ = 0;
};

}  // namespace quorate::simulation
