#pragma once

#include <string>

#include "broker/catalog/topology/link_table.h"
#include "broker/catalog/topology/topology_observer.h"
#include "broker/fields/field_table.h"

namespace quorate::session {

class LoopClients;

// Turns the changes that this loop's commands make into events. Every change has one sender, so the
// cluster announces each once.
class TopologyEvents final : public catalog::TopologyObserver {
 public:
  explicit TopologyEvents(LoopClients& clients) : clients_(clients) {}

  bool Follows(SenderId sender) const override;
  void OnCommand(const proto::TopologyCommand& command, bool creates) override;
  void OnQueue(const catalog::Queue& queue, bool exists) override;
  void OnExchange(const catalog::Exchange& exchange, bool exists) override;
  void OnBinding(const catalog::Binding& binding, bool exists) override;

 private:
  using Texts = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  void Announce(std::string key, Texts texts, fields::Table more = {});
  void OnLink(std::string key, const catalog::LinkKey& link);
  void OnUser(const proto::UserDefinition& user, bool creates);
  void OnPolicy(const proto::PolicyDefinition& policy, bool exists);
  void OnLimit(const proto::TopologyCommand::SetLimit& limit);

  LoopClients& clients_;
  // Of the command that is being carried out.
  std::string actor_;
};

}  // namespace quorate::session
