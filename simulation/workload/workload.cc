#include "simulation/workload/workload.h"

#include <algorithm>
#include <utility>

#include "simulation/workload/administering_client.h"
#include "simulation/workload/consuming_client.h"
#include "simulation/workload/crowding_client.h"
#include "simulation/workload/publishing_client.h"
#include "simulation/workload/replaying_client.h"
#include "simulation/workload/replying_client.h"

namespace quorate::simulation {

using Manner = ConsumingClient::Manner;
using Role = Client::Role;

Workload::Workload(World& world, const Scenario& scenario, Fleet& fleet,
                   std::function<void(Machine&)> on_delicate_moment)
    : world_(world),
      fleet_(fleet),
      stage_{world,
             scenario,
             DrawQueues(world),
             Audit(world, scenario),
             [this] { return ClientHosts(); },
             [&fleet](SenderId sender) { return fleet.Runs(sender); },
             std::move(on_delicate_moment)},
      wanted_{{Role::kPublisher, 2 + world.Below(4)},
              {Role::kConsumer, 1 + world.Below(6)},
              {Role::kResident, world.Pick({0, 0, 1, 3})},
              {Role::kAdministrator, 1 + world.Below(2)},
              {Role::kReplier, world.Pick({0, 0, 0, 2})}} {
  if (stage_.queues.back().is_replayed) wanted_[Role::kReplayer] = 1 + world.Below(2);
  if (scenario.has_crowd) wanted_[Role::kCrowder] = 1;
  if (!scenario.is_short_of_memory() && world.OneIn(3)) {
    do {
      work_queue_ = &PickQueue(Role::kPublisher);
    } while (!work_queue_->may_reserve() && !world.OneIn(4));
    wanted_[Role::kFlooder] = 1;
    wanted_[Role::kWorker] = 1 + world.Below(4);
  }
  world.Every(100ms, [this] { AddClients(); });
}

void Workload::AddClients() {
  if (stage_.crowd.is_over) wanted_.erase(Role::kCrowder);
  if (wanted_.empty()) return;
  std::vector<ClientHost*> open = ClientHosts();
  std::erase_if(open, [](const ClientHost* host) { return !host->accepts_clients(); });
  if (open.empty()) return;
  for (const auto& [role, wanted] : wanted_) {
    size_t count = 0;
    // Two would get in each other's way, even while one's node is cut off.
    for (const ClientHost* host : role == Role::kCrowder ? ClientHosts() : open) {
      count += std::ranges::count(host->clients(), role, &Client::role);
    }
    if (count >= wanted) continue;
    ClientHost& host = *world_.Pick(open);
    host.Add(NewClient(role, host));
  }
}

const QueueSpec& Workload::PickQueue(Role role) {
  for (;;) {
    const QueueSpec& spec = stage_.queues[world_.Below(stage_.queues.size())];
    const bool fits = role == Role::kPublisher ? spec.has_publishers() : spec.has_consumers;
    // One consumer without a prefetch would leave the workers no backlog.
    if (&spec == work_queue_ && role != Role::kPublisher && !world_.OneIn(5)) continue;
    if (fits && (spec.lasting || role != Role::kResident)) return spec;
  }
}

std::unique_ptr<Client> Workload::NewClient(Role role, ClientHost& host) {
  if (role == Role::kAdministrator) return std::make_unique<AdministeringClient>(stage_, host);
  if (role == Role::kCrowder) return std::make_unique<CrowdingClient>(stage_, host);
  if (role == Role::kReplier) return std::make_unique<ReplyingClient>(stage_, host);
  if (role == Role::kReplayer)
    return std::make_unique<ReplayingClient>(stage_, host, stage_.queues.back());
  if (role == Role::kFlooder) {
    return std::make_unique<PublishingClient>(stage_, host, *work_queue_, 1 + world_.Below(10),
                                              role);
  }
  if (role == Role::kWorker) {
    // Some only poll, which calls the others' reserves back.
    const bool polls = !work_queue_->single_active && world_.OneIn(10);
    return std::make_unique<ConsumingClient>(stage_, host, *work_queue_,
                                             polls ? Manner::kPolling : Manner::kWorking);
  }
  const QueueSpec& spec = PickQueue(role);
  if (role == Role::kPublisher) {
    return std::make_unique<PublishingClient>(stage_, host, spec, 1 + world_.Below(40));
  }
  Manner manner = world_.OneIn(5) ? Manner::kBorrowing : Manner::kSubscribing;
  if (world_.OneIn(7) && !spec.single_active) manner = Manner::kPolling;
  if (role == Role::kResident) manner = Manner::kResident;
  return std::make_unique<ConsumingClient>(stage_, host, spec, manner);
}

void Workload::CloseClients(bool with_residents) {
  wanted_.clear();
  closes_residents_ = with_residents;
  for (const ClientHost* host : ClientHosts()) {
    for (Client* client : host->clients()) {
      if (closes_residents_ || client->role() != Role::kResident) client->RequestClose();
    }
  }
}

std::string Workload::FindOpenClient() const {
  for (const ClientHost* host : ClientHosts()) {
    for (Client* client : host->clients()) {
      if (closes_residents_ || client->role() != Role::kResident) return client->ToText();
    }
  }
  return "";
}

void Workload::StartDraining() {
  for (ClientHost* host : ClientHosts()) {
    host->Add(std::make_unique<PublishingClient>(stage_, *host, stage_.queues.front(), 1));
  }
  // This shows whether the residents, which may have been idle through every fault, still listen.
  for (const QueueSpec& spec : stage_.queues) {
    if (!spec.lasting || !spec.has_publishers()) continue;
    ClientHost& host = *world_.Pick(ClientHosts());
    host.Add(std::make_unique<PublishingClient>(stage_, host, spec, 1));
  }
  // The queue never empties if this worker holds back more than it was given.
  if (work_queue_ != nullptr && work_queue_->lasting && !work_queue_->single_active) {
    ClientHost& host = *world_.Pick(ClientHosts());
    host.Add(std::make_unique<PublishingClient>(stage_, host, *work_queue_, 1, Role::kFlooder));
    host.Add(std::make_unique<ConsumingClient>(stage_, host, *work_queue_, Manner::kSticking));
  }
}

std::string Workload::FindUnfinishedWork() {
  const std::vector<ClientHost*> client_hosts = ClientHosts();
  std::string unfinished;
  std::vector<const QueueSpec*> drained;
  for (const ClientHost* host : client_hosts) {
    if (!host->gateway().serving()) return host->machine().name() + " does not serve";
    for (Client* client : host->clients()) {
      if (const auto* consumer = dynamic_cast<const ConsumingClient*>(client)) {
        if (!consumer->IsStuck()) drained.push_back(&consumer->spec());
      } else {
        unfinished = client->ToText();
      }
    }
  }
  if (client_hosts.empty()) return "no node runs";
  const catalog::Topology& topology = client_hosts.front()->gateway().topology();
  for (const QueueSpec& spec : stage_.queues) {
    if (!spec.has_consumers || topology.FindQueue(kVhost, spec.name()) == nullptr) continue;
    if (spec.declaration.exclusive) return "an exclusive queue has outlived its connection";
    if (std::ranges::count(drained, &spec) > 0) continue;
    ClientHost& host = *world_.Pick(client_hosts);
    // A queue whose declaration is not yet answered need not be known everywhere.
    if (host.gateway().topology().FindQueue(kVhost, spec.name()) != nullptr) {
      host.Add(std::make_unique<ConsumingClient>(stage_, host, spec, Manner::kDraining));
    }
    unfinished = "nobody drains " + spec.name();
  }
  return unfinished.empty() ? stage_.audit.FindOwedMessage(topology) : unfinished;
}

}  // namespace quorate::simulation
