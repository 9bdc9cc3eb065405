#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "broker/links/client/end.h"
#include "broker/links/settings/bridge_names.h"

namespace quorate::links {

// Gives RabbitMQ every exchange, queue and binding of a virtual host here, so that it can route for
// both sides.
//
// A queue that RabbitMQ cannot have under its own name has a stand-in there: one that is exclusive,
// has a reserved name, or has arguments that RabbitMQ refuses. So has each direct reply address.
class Mirror {
 public:
  // `rabbitmq` outlives it.
  Mirror(LinkContext& link, End& rabbitmq) : link_(link), rabbitmq_(rabbitmq), retry_(link) {}

  static std::string StandInFor(std::string_view queue);
  // The reverse. Any other name stays as it is.
  static std::string_view OriginalOf(std::string_view name);

  // Looks for changes, and takes the next step. Call it often.
  void Advance();
  // From now on it changes nothing in RabbitMQ, and only finds out the names.
  void Freeze() { is_frozen_ = true; }
  // RabbitMQ may have lost that one.
  void Touch(bool is_exchange, std::string_view name);
  // A request names that direct reply address.
  void KeepReplyAddress(std::string_view name);

  // Covers every change so far, for HasPassed().
  uint64_t Mark();
  bool HasPassed(uint64_t mark) const {
    return IsConnected() && finished_ >= mark && finished_ >= whole_at_;
  }
  const std::string& fault() const { return retry_.fault(); }

  // RabbitMQ has refused that message, or lacks an exchange that it may pass through.
  bool CannotRoute(const Cargo& cargo) const;
  void NoteRefused(const Cargo& cargo) { refused_message_ = cargo.receipt; }
  // Whether RabbitMQ knows that queue or reply address of this cluster by a stand-in.
  bool HasStandIn(std::string_view name) const;
  // By their names here, what the queues that RabbitMQ has so far are called there.
  const std::map<std::string, std::string, std::less<>>& queues() const { return queues_; }
  // Rises when that changes.
  uint64_t names_revision() const { return names_revision_; }

 private:
  // Whether it is an exchange, and its name.
  using Object = std::pair<bool, std::string>;
  // The source, the key and the arguments.
  using Bindings = std::set<std::tuple<std::string, std::string, std::string>>;

  bool IsConnected() const {
    return rabbitmq_.client() != nullptr && generation_ == rabbitmq_.generation();
  }
  const catalog::Topology& topology() const { return link_.surroundings.topology(); }
  const std::string& vhost() const { return link_.definition.vhost(); }

  void FollowChanges();
  void SetName(const std::string& queue, const std::string& there);
  void TouchAll();
  void ForgetOldReplyAddresses();

  void MirrorExchange(Errand& errand, const std::string& name);
  void DeclareExchange(Errand& errand, const std::string& name);
  void MirrorQueue(Errand& errand, const std::string& name);
  void DeclareQueue(Errand& errand, const catalog::Queue& queue);
  void UseStandIn(Errand& errand, const std::string& name);
  void RemoveQueue(Errand& errand, const std::string& name);
  // `there` is the destination's name in RabbitMQ. With `is_new`, it has no bindings there yet.
  void MirrorBindings(Errand& errand, const Object& object, const std::string& there, bool is_new);

  LinkContext& link_;
  End& rabbitmq_;
  Retry retry_;
  catalog::ChangeCursor cursor_;
  uint64_t generation_ = 0;
  bool is_frozen_ = false;

  // The first is under way while `is_working_`, and is then not in `waiting_`.
  std::deque<Object> agenda_;
  std::set<Object> waiting_;
  bool is_working_ = false;
  // How many have left the agenda, and how many will have when all has been seen to once on this
  // connection.
  uint64_t finished_ = 0;
  uint64_t whole_at_ = 0;

  std::map<std::string, std::string, std::less<>> queues_;
  uint64_t names_revision_ = 0;
  struct Bound {
    Bindings bindings;
    // They may have gone with a restart of RabbitMQ.
    uint64_t generation = 0;
  };
  std::map<Object, Bound> bound_;
  // Those that RabbitMQ did not have before, and those that it will not have.
  std::set<std::string> made_queues_;
  std::set<Object> refused_;
  message::Receipt refused_message_;
  // Those whose stand-ins are of no use without their client.
  std::set<std::string> fleeting_queues_;
  // With the time of the last request.
  std::map<std::string, Instant, std::less<>> reply_addresses_;
  Instant weeded_at_;
  Lifetime lifetime_;
};

}  // namespace quorate::links
