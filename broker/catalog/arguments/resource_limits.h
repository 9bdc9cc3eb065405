#pragma once

#include <string>

#include "broker/catalog/model/entities.h"
#include "broker/catalog/model/refusal.h"
#include "proto/topology.pb.h"

namespace quorate::catalog {

// Whether it is one of the limits that RabbitMQ lacks, on stored bytes and on the rate of
// publishing.
bool IsAboutMessages(const proto::TopologyCommand::SetLimit& command);
// Whether the subject's kind has a limit of that name.
Refusal CheckLimitName(const proto::TopologyCommand::SetLimit& command);

Limits ReadLimits(std::string table);
Limits WithLimit(const Limits& limits, const proto::TopologyCommand::SetLimit& command);

}  // namespace quorate::catalog
