#pragma once

#include "broker/catalog/topology/link_table.h"
#include "broker/management/routes/call.h"

namespace quorate::management {

// What the routes of runtime parameters need for shovels and upstreams.

// It shows no password.
Row ParameterRow(const proto::LinkDefinition& link);
Outcome PutLink(Call& call, proto::LinkDefinition::Component component);
Outcome DeleteLink(Call& call, proto::LinkDefinition::Component component);

}  // namespace quorate::management
