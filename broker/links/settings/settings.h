#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "broker/fields/field_table.h"
#include "broker/links/settings/address.h"
#include "proto/links.pb.h"

namespace quorate::links {

// What the value of each kind of link says, in RabbitMQ's keys.

// What shovels and federation have in common.
struct CarrierSettings {
  std::vector<Address> sources;
  std::vector<Address> destinations;
  uint16_t prefetch = 1000;
  // Otherwise a message is settled as soon as it has been sent on.
  bool awaits_confirms = true;
  // The longest wait between two attempts. Without one, the first failure is final.
  std::optional<Duration> reconnect_delay = std::chrono::seconds(5);
};

struct ShovelSettings : CarrierSettings {
  struct Side {
    std::optional<std::string> queue;
    // The fields of a valid table, as are the other arguments.
    std::string queue_arguments;
    bool is_predeclared = false;
    std::optional<std::string> exchange;
    std::optional<std::string> key;
    // An end in AMQP 1.0 has this, and nothing else.
    std::optional<std::string> address;
  };

  // What replaces a message's own at a destination in AMQP 1.0. Each is encoded, or empty.
  struct Amqp10Changes {
    // A list, with null for those that stay.
    std::string properties;
    std::string application_properties;
    std::string annotations;
  };

  Side source;
  Side destination;
  std::string consumer_arguments;
  // Encoded as a message's are. Those that it has replace the message's.
  std::optional<std::string> properties;
  Amqp10Changes amqp10_changes;
  bool adds_trail = false;
  bool adds_timestamp = false;
  // It deletes itself after that many, or after as many as the queue has at the start.
  std::optional<uint64_t> count;
  bool counts_queue = false;
};

struct UpstreamSettings : CarrierSettings {
  std::optional<std::string> exchange;
  std::optional<std::string> queue;
  std::string consumer_tag;
  int64_t max_hops = 1;
  // For the queue that a federated exchange has upstream.
  std::string queue_arguments;
  bool trusts_user_id = false;
  bool cleans_up = true;
};

absl::StatusOr<ShovelSettings> ReadShovel(const proto::LinkDefinition& link);
absl::StatusOr<UpstreamSettings> ReadUpstream(const proto::LinkDefinition& link);
// Its sources are RabbitMQ, and its destination the link's own virtual host.
absl::StatusOr<CarrierSettings> ReadBridge(const proto::LinkDefinition& link);

// Checks a link of any kind, and gives the addresses of all its ends.
absl::StatusOr<std::vector<Address>> CheckLink(const proto::LinkDefinition& link);

// Whether only nodes from catalog::kAmqp10Version on can run it.
bool HasAmqp10End(const proto::LinkDefinition& link);

fields::FieldView ValueOf(const proto::LinkDefinition& link);
void SetValue(proto::LinkDefinition& link, fields::FieldView value);

// For showing it.
fields::FieldValue WithoutPasswords(fields::FieldView value);
// Where `value` has an address as WithoutPasswords() shows one of `stored`, it gets that back.
fields::FieldValue WithStoredPasswords(fields::FieldView value, fields::FieldView stored);

}  // namespace quorate::links
