#pragma once

#include <string>

#include "proto/topology.pb.h"

namespace quorate::simulation {

class ClientHost;
class Fleet;

// For the checks that keep out of the workload's way, in a virtual host of their own.

// Nobody hears of the result.
void AskToChange(ClientHost& host, proto::TopologyCommand command);
// Asks for it unless it is there, and returns whether it is.
bool EnsureVhost(ClientHost& host, const std::string& name);
// The opposite. A disaster can bring it back.
void RemoveVhost(ClientHost& host, const std::string& name);
bool AnyHasVhost(Fleet& fleet, const std::string& name);

}  // namespace quorate::simulation
