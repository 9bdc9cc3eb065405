#pragma once

#include <cstdint>
#include <string_view>

#include "base/log.h"
#include "broker/amqp/error.h"
#include "broker/amqp/strings.h"
#include "broker/catalog/refusal.h"
#include "proto/topology.pb.h"

// The results that a topology command can have.

namespace quorate::catalog {

inline proto::TopologyResult Refused(const amqp::Error& error) {
  proto::TopologyResult result;
  result.set_code(static_cast<uint32_t>(error.code));
  result.set_text(error.text);
  return result;
}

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
  return !name.empty() && name.size() <= amqp::kMaxShortString;
}

inline proto::TopologyResult BadName(std::string_view kind) {
  return Refused(
      PreconditionFailed(Text(kind, " names must have 1 to ", amqp::kMaxShortString, " bytes")));
}

}  // namespace quorate::catalog
