#include "broker/stomp/declared_queues.h"

#include <utility>

#include "broker/catalog/topology/topology.h"

namespace quorate::stomp {

const catalog::Queue* DeclaredQueues::Find(std::string_view name) const {
  return names_.contains(name) ? FindInCatalog(name) : nullptr;
}

const catalog::Queue* DeclaredQueues::FindInCatalog(std::string_view name) const {
  return work_.host().clients().topology().FindQueue(work_.session().vhost(), name);
}

void DeclaredQueues::Declare(catalog::QueueDeclaration declaration, Task done) {
  if (!work_.channel().Permits(work_.session().CheckRoomToGrow())) return;
  work_.session().DeclareQueue(
      std::move(declaration),
      work_.channel().Await(
          [this, done = std::move(done)](const catalog::AdminResult& result) mutable {
            if (!work_.channel().Permits(result.error)) return;
            Remember(result.queue);
            done();
          }));
}

void DeclaredQueues::Remember(const std::string& name) {
  if (names_.size() >= sweep_at_) {
    absl::erase_if(names_, [this](const std::string& each) {
      if (FindInCatalog(each) != nullptr) return false;
      bytes_.Remove(sizeof(std::string) + each.size());
      return true;
    });
    sweep_at_ = 2 * (names_.size() + 1);
  }
  if (names_.insert(name).second) bytes_.Add(sizeof(std::string) + name.size());
}

}  // namespace quorate::stomp
