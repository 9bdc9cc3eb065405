#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "broker/mqtt/flows/retained_copier.h"

namespace quorate::mqtt {

// Carries out SUBSCRIBE and UNSUBSCRIBE, one packet at a time. Each step is taken for all its
// filters together, so that they share their commits.
class Subscriber {
 public:
  Subscriber(Host& host, Subscriptions& subscriptions, Outflow& outflow, Queues& queues,
             RetainedCopier& copier)
      : host_(host),
        subscriptions_(subscriptions),
        outflow_(outflow),
        queues_(queues),
        copier_(copier) {}

  // No packet may be handled meanwhile.
  bool is_busy() const { return request_ != nullptr; }

  void Handle(Kind kind, const Subscribe& packet);
  // Takes up a session's shared subscriptions.
  void Resume(const proto::SessionNotes& notes);
  // Call it in each turn.
  void Advance();

 private:
  struct Wish {
    SubscriptionOptions options;
    bool wants_retained = false;
    Reason refusal = Reason::kSuccess;
  };

  struct Request {
    Kind answer = Kind::kSuback;
    uint16_t id = 0;
    std::vector<std::string> filters;
    // For each of those, once it is known.
    std::vector<Reason> reasons;
    // By filter, the last wish that is valid.
    std::map<std::string, Wish> wishes;
  };

  Reason Admit(const Subscribe::Entry& entry);
  Reason Refuse(std::string_view filter, const Fault& fault);
  Verdict Check(std::string_view filter, const SubscriptionOptions& options) const;
  void DeclareQueues();
  void Bind();
  void Unsubscribe();
  // Those of the request's filters that the session has now, other than the ones that it wishes.
  std::vector<proto::BindingDefinition> FindObsoleteBindings() const;
  void Answer();

  Host& host_;
  Subscriptions& subscriptions_;
  Outflow& outflow_;
  Queues& queues_;
  RetainedCopier& copier_;
  std::unique_ptr<Request> request_;
};

}  // namespace quorate::mqtt
