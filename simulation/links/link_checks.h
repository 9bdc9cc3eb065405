#pragma once

#include <list>
#include <set>
#include <string>

#include "simulation/fleet.h"
#include "simulation/links/tap.h"

namespace quorate::simulation {

// Sends messages over links while the faults strike, in two virtual hosts of their own that stand
// for two sites. Each that was confirmed must arrive, and none twice.
//
// A run has either a chain of two shovels, a federated exchange and a federated queue, or a
// migration whose clients come and go on both sides.
class LinkChecks {
 public:
  LinkChecks(World& world, const Scenario& scenario, Fleet& fleet);
  ~LinkChecks();

  // Ends the publishing, and the migration. Empty once all has arrived.
  std::string Conclude();

 private:
  using Phase = proto::LinkDefinition::Phase;

  void Advance();
  // Asks for the first thing that is missing. Returns true if nothing is.
  bool SetUp(ClientHost& host);
  bool HasQueue(ClientHost& host, const char* vhost, std::string_view name,
                bool is_brokers_own = false);
  bool HasExchange(ClientHost& host, const char* vhost, const char* name);
  bool HasLink(ClientHost& host, proto::LinkDefinition::Component component, const char* name,
               const fields::Table& value);
  bool HasChain(ClientHost& host);
  void Send(ClientHost& host, proto::TopologyCommand command);
  void Disturb(ClientHost& host);
  void SteerMigration(ClientHost& host);
  void AddPublisher(const char* vhost, const char* queue);
  void AddConsumer(const char* vhost, const char* queue);
  void OnDelivery(const links::Cargo& cargo);

  World& world_;
  const Scenario& scenario_;
  Fleet& fleet_;
  Clock clock_;
  Usage usage_;
  SimulatedLoop loop_;
  SimulatedDialer dialer_;
  const bool migrates_;
  const bool undoes_;
  const Micros migration_ends_at_;

  bool is_set_up_ = false;
  bool is_ending_ = false;
  bool is_over_ = false;
  // Nothing new is asked of the cluster before then.
  Micros asks_at_{};
  Phase phase_ = proto::LinkDefinition::PREPARING;
  std::list<Tap> publishers_;
  std::list<Tap> consumers_;
  uint64_t published_ = 0;
  std::set<std::string> owed_;
  std::set<std::string> received_;
};

}  // namespace quorate::simulation
