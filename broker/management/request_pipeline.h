#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "broker/auth/authenticator.h"
#include "broker/management/routes/call.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {

// Takes a request through its password or session, its route, its body, the node's lease, its
// user's tags and its turn, and then gives it to the route's handler.
class RequestPipeline {
 public:
  explicit RequestPipeline(Broker& broker);

  // Thread-safe. The target is under /api/.
  void Admit(HttpRequest request, Target target, Respond respond);

 private:
  struct Applicant;
  using Step = Outcome (RequestPipeline::*)(std::unique_ptr<Applicant>& applicant);

  // The requests of one kind that have begun and not ended.
  struct Load {
    std::string_view kind;
    std::atomic<size_t> requests = 0;
    // Only on the loop.
    std::map<std::string, size_t> by_user;
  };
  class Place;

  Load& LoadOf(const HttpRequest& request, const Target& target);

  // A step answers, or takes the applicant and returns kLater.
  Task Prepare(Step step, std::unique_ptr<Applicant> applicant);
  Outcome Authenticate(std::unique_ptr<Applicant>& applicant);
  Outcome FindHandler(std::unique_ptr<Applicant>& applicant);
  Outcome AwaitRoomForBody(std::unique_ptr<Applicant>& applicant);
  Outcome ParseBody(std::unique_ptr<Applicant>& applicant);
  Outcome Start(std::unique_ptr<Applicant>& applicant);

  // Whether the topology is fit for the route. If it is stale, the answer will say so.
  bool MayRunNow(Call& call, const Route& route) const;
  Outcome AwaitLease(Call& call, Duration& waited);

  HttpResponse NotJoinedYet() const;
  HttpResponse RefuseLogin(const Applicant& applicant) const;
  void WatchForFirstLease();
  void ProvideSessionKey();

  Broker& broker_;
  Loop& loop_;
  // Apart, so that changes stuck on a shard without a quorum keep nobody from looking, and nothing
  // keeps an operator from signing in and freeing memory.
  Load reads_{"reads"};
  Load changes_{"changes"};
  Load deletions_{"deletions"};
  Load checks_{"sign-ins and health checks"};
  // The way in when the others are flooded.
  Load local_{"requests from the local socket"};
  // So that many requests that come together do not run back to back.
  Turnstile handlers_{loop_, SIZE_MAX};
  // Until then the topology may be empty.
  bool has_served_ = false;
};

}  // namespace quorate::management
