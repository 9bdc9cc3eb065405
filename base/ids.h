#pragma once

#include <compare>
#include <cstdint>
#include <utility>

namespace quorate {

// A number that cannot be mixed up with numbers of another kind. Zero means "none".
template <typename Tag>
class Number {
 public:
  constexpr Number() = default;
  constexpr explicit Number(uint64_t value) : value_(value) {}

  constexpr uint64_t value() const { return value_; }
  constexpr explicit operator bool() const { return value_ != 0; }

  constexpr Number& operator++() {
    ++value_;
    return *this;
  }
  constexpr Number operator+(uint64_t step) const { return Number(value_ + step); }
  constexpr Number operator-(uint64_t step) const { return Number(value_ - step); }
  constexpr uint64_t operator-(Number other) const { return value_ - other.value_; }
  constexpr auto operator<=>(const Number&) const = default;

  template <typename Hash>
  friend Hash AbslHashValue(Hash hash, Number number) {
    return Hash::combine(std::move(hash), number.value_);
  }

 private:
  uint64_t value_ = 0;
};

using Term = Number<struct TermTag>;
using Index = Number<struct IndexTag>;

// Random, and lost with the member's disk.
using MemberId = Number<struct MemberTag>;

// One life of a member. The catalog numbers them as members register.
using Incarnation = Number<struct IncarnationTag>;

// The catalog, a replicated shard, or a local shard.
using GroupId = Number<struct GroupTag>;

// Given by a shard, which never reuses it.
using QueueId = Number<struct QueueTag>;

// Given by a sender, which never reuses it.
using ConsumerId = Number<struct ConsumerTag>;

// One loop of one incarnation: the sender of an ordered sequence of commands.
struct SenderId {
  Incarnation incarnation;
  uint32_t loop = 0;

  auto operator<=>(const SenderId&) const = default;
};

inline constexpr uint32_t kMaxLoops = 256;
inline constexpr GroupId kCatalogGroup{1};
inline constexpr uint64_t kLocalShardBit = uint64_t{1} << 63;

// Each sender has an unreplicated shard, which ends with it.
constexpr GroupId LocalShardOf(SenderId sender) {
  return GroupId(kLocalShardBit | ((sender.incarnation.value() * kMaxLoops) + sender.loop));
}
constexpr bool IsLocalShard(GroupId group) { return (group.value() & kLocalShardBit) != 0; }
constexpr SenderId OwnerOf(GroupId local_shard) {
  const uint64_t packed = local_shard.value() & ~kLocalShardBit;
  return {Incarnation(packed / kMaxLoops), static_cast<uint32_t>(packed % kMaxLoops)};
}

// Names one queue for all time.
struct QueueRef {
  GroupId shard;
  QueueId id;

  auto operator<=>(const QueueRef&) const = default;
};

}  // namespace quorate
