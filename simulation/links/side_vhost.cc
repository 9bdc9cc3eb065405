#include "simulation/links/side_vhost.h"

#include <algorithm>
#include <utility>

#include "broker/cluster/client/topology_admin.h"
#include "simulation/fleet.h"
#include "simulation/workload/client_host.h"

namespace quorate::simulation {

void AskToChange(ClientHost& host, proto::TopologyCommand command) {
  host.gateway().loop().Post([&host, command = std::move(command)] {
    if (host.accepts_clients())
      host.loop_clients().admin().Change(command, [](const catalog::AdminResult& /*result*/) {});
  });
}

bool EnsureVhost(ClientHost& host, const std::string& name) {
  if (host.gateway().topology().HasVhost(name)) return true;
  proto::TopologyCommand command;
  command.mutable_put_vhost()->set_name(name);
  AskToChange(host, std::move(command));
  return false;
}

void RemoveVhost(ClientHost& host, const std::string& name) {
  if (!host.gateway().topology().HasVhost(name)) return;
  proto::TopologyCommand command;
  command.set_delete_vhost(name);
  AskToChange(host, std::move(command));
}

bool AnyHasVhost(Fleet& fleet, const std::string& name) {
  return std::ranges::any_of(fleet.ClientHosts(), [&](const ClientHost* host) {
    return host->gateway().topology().HasVhost(name);
  });
}

}  // namespace quorate::simulation
