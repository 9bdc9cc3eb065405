#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/log.h"
#include "broker/fields/strings.h"
#include "proto/topology.pb.h"

// The errors of topology requests, in RabbitMQ's words: some clients match on them.

namespace quorate::catalog {

// What a request is about, to name it in an error.
struct Resource {
  static Resource OfQueue(std::string_view vhost, std::string_view name) {
    return {"queue", vhost, name};
  }
  static Resource OfExchange(std::string_view vhost, std::string_view name) {
    return {"exchange", vhost, name};
  }

  // "queue 'orders' in vhost '/'"
  std::string ToText() const;

  std::string_view kind;
  std::string_view vhost;
  std::string_view name;
};

Error NotFound(const Resource& resource);
Error NoVhost(std::string_view name);
Error Locked(const Resource& queue);
Error ReservedName(const Resource& resource);
Error DefaultExchangeRefused();
Error NotForStreams(std::string_view request, const Resource& stream);
Error InvalidArgument(const Resource& resource, std::string_view argument, std::string_view reason);
Error Inequivalent(const Resource& resource, std::string_view argument, std::string_view received,
                   std::string_view current);

// The results that a topology command can have.

proto::TopologyResult Refused(const Error& error);
Refusal RefusalIn(const proto::TopologyResult& result);

inline proto::TopologyResult Accepted(bool changed) {
  proto::TopologyResult result;
  result.set_changed(changed);
  return result;
}

inline proto::TopologyResult Created() {
  proto::TopologyResult result = Accepted(true);
  result.set_created(true);
  return result;
}

inline bool IsName(std::string_view name) {
  return !name.empty() && name.size() <= fields::kMaxShortString;
}

inline proto::TopologyResult BadName(std::string_view kind) {
  return Refused(
      PreconditionFailed(Text(kind, " names must have 1 to ", fields::kMaxShortString, " bytes")));
}

}  // namespace quorate::catalog
