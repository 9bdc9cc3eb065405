#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/ids.h"
#include "base/time.h"
#include "broker/catalog/model/entities.h"
#include "proto/clients.pb.h"

namespace quorate::session {

// What one virtual host or user has published and stores, in the whole cluster, as far as this node
// knows. Thread-safe.
class TenantAccount {
 public:
  // Messages a second, of which a second's worth may go at once. Zero is for no limit.
  void SetRate(uint64_t rate, Instant now);
  // How long the next message would have to wait.
  Duration Wait(Instant now);
  // Takes the next place in line, and returns the same.
  Duration Book(Instant now, uint64_t messages = 1);

  void AddStored(uint64_t bytes);
  // As last measured.
  uint64_t stored_bytes() const;
  // With all that this node has sent since, as if none of it had been consumed. The largest number
  // until it has been measured.
  uint64_t most_stored_bytes() const;

 private:
  friend class Tenants;

  // These need the mutex.
  void Refill(Instant now);
  Duration WaitForNext() const;

  mutable std::mutex mutex_;
  double rate_ = 0;
  // How many messages may go now. It is negative while some wait.
  double allowance_ = 0;
  Instant refilled_at_;
  uint64_t published_ = 0;

  bool is_measured_ = false;
  uint64_t measured_ = 0;
  // Since the last measurement, and between that and the one before, which it may have missed.
  uint64_t sent_lately_ = 0;
  uint64_t sent_before_ = 0;
};

// The accounts of a node's tenants. Each node admits messages by its own, and they tell each other
// what they have admitted and what their shards hold. Thread-safe.
class Tenants {
 public:
  static std::string KeyOfVhost(std::string_view name) { return 'v' + std::string(name); }
  static std::string KeyOfUser(std::string_view name) { return 'u' + std::string(name); }
  static bool AreCounted(const catalog::Limits& limits) {
    return limits.max_stored_bytes || limits.max_publish_rate;
  }

  // `node` differs from that of every other process.
  explicit Tenants(uint64_t node) : node_(node) {}

  std::shared_ptr<TenantAccount> AccountOf(const std::string& key);

  // Says that a publisher waits for a measurement, and takes that wish.
  void WantMeasurement();
  bool TakeWish();

  // A report without its shards.
  proto::TenantReport Report() const;
  // A shard that none of them has keeps its last figures, for as long as it `exists`.
  void Learn(std::span<const proto::TenantReport> reports, absl::FunctionRef<bool(GroupId)> exists,
             Instant now);

 private:
  using Amounts = std::map<std::string, uint64_t, std::less<>>;

  // Needs the mutex.
  const std::shared_ptr<TenantAccount>& FindOrAdd(const std::string& key);

  const uint64_t node_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<TenantAccount>, std::less<>> accounts_;
  std::map<uint64_t, Amounts> published_by_node_;
  std::map<GroupId, Amounts> stored_by_shard_;
  bool is_measurement_wanted_ = false;
};

}  // namespace quorate::session
