#pragma once

#include <string>
#include <string_view>

#include "broker/management/json/json_writer.h"
#include "proto/links.pb.h"

namespace quorate::management {

// A link as the API shows it. It owns what it holds.
struct LinkReport {
  // Without its maker.
  proto::LinkDefinition definition;
  // Made up, if no node has reported it.
  proto::LinkStatus status;
  // Empty then.
  std::string node;

  // An upstream that nothing is federated from.
  bool is_bare_upstream() const {
    return definition.component() == proto::LinkDefinition::UPSTREAM && status.downstream().empty();
  }
};

// "shovel", "exchange", "queue" or "migration".
std::string_view TypeOf(const proto::LinkStatus& link);
std::string LowerName(proto::LinkStatus::State state);
// Eight hexadecimal digits that stay the same wherever it runs.
std::string FederationIdOf(const proto::LinkStatus& link);

void WriteLink(JsonWriter& out, const LinkReport& link);
// These two are in RabbitMQ's forms.
void WriteShovelStatus(JsonWriter& out, const LinkReport& link);
void WriteFederationStatus(JsonWriter& out, const LinkReport& link);

}  // namespace quorate::management
