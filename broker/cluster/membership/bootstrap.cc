#include "broker/cluster/membership/bootstrap.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/log.h"
#include "broker/catalog/roster/placement.h"

namespace quorate::cluster {
namespace {

constexpr Duration kReplyLifetime{1000};
constexpr Duration kFirstLogDelay{1000};
constexpr Duration kLogPeriod{10'000};

}  // namespace

Bootstrap::Bootstrap(LoopContext& context, Adopter adopt)
    : context_(context),
      adopt_(std::move(adopt)),
      nonce_(context.random()),
      next_log_(context.loop.Now() + kFirstLogDelay) {
  for (const Peer& peer : context.node.options.peers) names_.push_back(peer.name);
  if (names_.empty()) names_.push_back(context.node.options.name);
  std::ranges::sort(names_);
  if (context.node.options.must_join) {
    join_obstacle_ = "its data has been set aside, and no member of its cluster answers";
  }
}

void Bootstrap::Tick() {
  const Instant now = context_.loop.Now();
  if (!adopt_ || !hellos_.Beats(now)) return;
  PeerMessage message;
  proto::Hello& hello = *message.envelope.mutable_hello();
  *hello.mutable_profile() = context_.node.Profile();
  hello.set_nonce(nonce_);
  hello.set_replaces(replaces_.value());
  for (const Peer& peer : context_.node.options.peers) {
    if (peer.name != context_.node.options.name) {
      context_.messenger.SendToAddress(peer.address, MemberId(), message);
    }
  }
  const std::string obstacle = join_obstacle_ ? *join_obstacle_ : TryToFound();
  if (!obstacle.empty() && now >= next_log_) {
    next_log_ = now + kLogPeriod;
    LogWarning("not in a cluster yet: ", obstacle);
  }
}

void Bootstrap::HandleHello(const PeerMessage& message) {
  // While it is storing a cluster, it is neither empty nor able to speak for one.
  if (!adopt_ || context_.node.options.must_join) return;
  PeerMessage answer;
  proto::HelloReply& reply = *answer.envelope.mutable_hello_reply();
  *reply.mutable_profile() = context_.node.Profile();
  reply.set_nonce(message.envelope.hello().nonce());
  reply.mutable_peers()->Add(names_.begin(), names_.end());
  context_.messenger.SendToAddress(message.envelope.hello().profile().address(), message.from(),
                                   std::move(answer));
}

void Bootstrap::HandleReply(const PeerMessage& message) {
  const proto::HelloReply& reply = message.envelope.hello_reply();
  if (!adopt_ || reply.nonce() != nonce_) return;
  if (reply.cluster() != 0) {
    HandleMember(reply);
  } else if (std::ranges::binary_search(names_, reply.profile().name())) {
    empty_peers_[reply.profile().name()] = {reply, context_.loop.Now()};
  }
}

void Bootstrap::HandleMember(const proto::HelloReply& reply) {
  if (reply.refusal_is_final()) {
    context_.node.on_exit(
        absl::FailedPreconditionError(Text("cannot join the cluster: ", reply.refusal())));
  } else if (reply.admitted_at() != 0 && !reply.founding().placements().empty()) {
    LogInfo("joining the cluster of ", reply.profile().name());
    Adopt(reply.cluster(), reply.founding(), reply.admitted_at(), reply.version());
  } else {
    if (reply.name_holder() != 0) replaces_ = MemberId(reply.name_holder());
    join_obstacle_ = reply.refusal().empty() ? Text("waiting for a majority of the cluster of ",
                                                    reply.profile().name(), " to admit this node")
                                             : reply.refusal();
  }
}

std::string Bootstrap::TryToFound() {
  const std::string& own_name = context_.node.options.name;
  if (!std::ranges::binary_search(names_, own_name)) {
    return "--peers does not name this node, so it waits to join them, and none is in a cluster";
  }
  std::vector<proto::Profile> founders;
  std::vector<std::string> silent;
  for (const std::string& name : names_) {
    const auto peer = empty_peers_.find(name);
    if (name == own_name) {
      founders.push_back(context_.node.Profile());
    } else if (peer == empty_peers_.end() ||
               context_.loop.Now() - peer->second.heard_at > kReplyLifetime) {
      silent.push_back(name);
    } else if (!std::ranges::equal(peer->second.reply.peers(), names_)) {
      return Text("the --peers of ", name,
                  " name other nodes: ", absl::StrJoin(peer->second.reply.peers(), ", "));
    } else {
      founders.push_back(peer->second.reply.profile());
    }
  }
  if (!silent.empty()) {
    return Text("a new cluster needs all of --peers; waiting for ", absl::StrJoin(silent, ", "));
  }
  if (own_name != names_.front()) return Text("waiting for ", names_.front(), " to found it");
  LogInfo("founding a cluster of ", absl::StrJoin(names_, ", "));
  proto::Roster roster = catalog::FoundRoster(founders, context_.node.options.shards_per_member);
  const uint64_t since = roster.revision();
  const uint32_t version = roster.version();
  Adopt(context_.random() | 1, std::move(roster), since, version);
  return "";
}

void Bootstrap::Adopt(uint64_t cluster, proto::Roster founding, uint64_t since, uint32_t version) {
  std::exchange(adopt_, nullptr)(cluster, std::move(founding), since, version);
}

}  // namespace quorate::cluster
