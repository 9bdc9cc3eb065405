#include "broker/mqtt/flows/host.h"

#include "base/log.h"

namespace quorate::mqtt {

bool Host::Passes(Verdict verdict) {
  if (!verdict) return true;
  Fail(*std::move(verdict));
  return false;
}

bool Host::Passes(Status status) {
  switch (status) {
    case Status::kDone:
      return true;
    case Status::kDisplaced:
      return Passes(Fault{Reason::kTakenOver, Text("another connection has taken the client id '",
                                                   agreed_.client_id, "'")});
    case Status::kFull:
      return Passes(
          Fault{Reason::kQuotaExceeded,
                Text("the MQTT sessions of vhost '", info().vhost, "' have reached their limit of ",
                     session::Registration::MostBytes(clients().options()),
                     " bytes, a thirty-second of --memory-limit")});
    case Status::kInUse:
    case Status::kFailed:
      break;
  }
  return Passes(Fault{Reason::kUnspecified,
                      Text("the MQTT sessions of vhost '", info().vhost, "' cannot be reached")});
}

void Host::FailForLoss(std::string text) {
  if (!open()) return;
  registration().Amend(
      {}, channel().Await(
              [this, text = std::move(text)](Status status, const proto::RegistryReply& /*reply*/) {
                if (Passes(status)) Fail({Reason::kUnspecified, text});
              }));
}

void Host::Then(Task step) {
  channel().AfterWaits([this, step = std::move(step)]() mutable {
    if (open()) step();
  });
}

void Host::Amend(proto::RegistryCommand::Amend amend) {
  registration().Amend(
      std::move(amend),
      channel().Await(
          [this](Status status, const proto::RegistryReply& /*reply*/) { Passes(status); }));
}

session::Session::Callback Host::Expect() {
  return channel().Await([this](const catalog::AdminResult& result) { Passes(result.error); });
}

}  // namespace quorate::mqtt
