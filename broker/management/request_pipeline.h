#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "broker/auth/authenticator.h"
#include "broker/management/routes/call.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {

// Takes a request through its password or session, its route, its body, the node's lease and its
// user's tags, and then gives it to the route's handler.
class RequestPipeline {
 public:
  explicit RequestPipeline(Broker& broker);

  // Thread-safe. The target is under /api/.
  void Admit(HttpRequest request, Target target, Respond respond);

 private:
  struct Applicant;
  using Step = Outcome (RequestPipeline::*)(std::unique_ptr<Applicant>& applicant);

  // The requests that have begun and not ended, and their bodies.
  struct Load {
    std::atomic<size_t> requests = 0;
    std::atomic<size_t> bytes = 0;
  };

  // A step answers, or takes the applicant and returns kLater.
  Task Prepare(Step step, std::unique_ptr<Applicant> applicant);
  Outcome Authenticate(std::unique_ptr<Applicant>& applicant);
  Outcome FindHandler(std::unique_ptr<Applicant>& applicant);
  Outcome ParseBody(std::unique_ptr<Applicant>& applicant);
  Outcome AwaitLease(std::unique_ptr<Applicant>& applicant);
  Outcome Run(Applicant& applicant);

  HttpResponse NotJoinedYet() const;
  void WatchForFirstLease();
  void ProvideSessionKey();

  Broker& broker_;
  Loop& loop_;
  // Apart, so that changes stuck on a shard without a quorum keep nobody from looking.
  Load reads_;
  Load changes_;
  // Until then the topology may be empty.
  bool has_served_ = false;
};

}  // namespace quorate::management
