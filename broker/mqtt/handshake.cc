#include "broker/mqtt/handshake.h"

#include <algorithm>

#include "base/log.h"
#include "broker/catalog/topology/topology.h"
#include "broker/mqtt/codec/topics.h"

namespace quorate::mqtt {

namespace {

std::string_view FindClientIdFault(std::string_view id) {
  if (id.size() > Queues::kLongestClientId) return "it is longer than 233 bytes";
  if (IsShared(id)) return "it begins with $share/";
  return IsPlainText(id) ? "" : "it has a control character";
}

}  // namespace

void Handshake::LogIn(auth::Gatekeeper* gatekeeper, Task done) {
  const Verdict fault = connect_.Read(Packet::Of(packet_));
  host_.agreed().version = connect_.version.value_or(Version::k311);
  if (!host_.Passes(fault) || !host_.Passes(Agree())) return;
  host_.set_properties(fields::Table()
                           .Set("client_id", fields::FieldValue::String(host_.agreed().client_id))
                           .bytes());

  std::string vhost = options_.vhost;
  std::optional<std::string_view> user = connect_.user;
  if (const size_t colon = user.value_or("").rfind(':'); user && colon != std::string_view::npos) {
    vhost = user->substr(0, colon);
    user->remove_prefix(colon + 1);
  }
  auto open = [this, vhost = std::move(vhost),
               done = std::move(done)](const Refusal& refusal) mutable {
    // Many devices never try again once they have been told that their password is wrong.
    if (refusal)
      return host_.Fail({host_.identification().was_put_off() ? Reason::kServerUnavailable
                                                              : Reason::kBadCredentials,
                         refusal->text});
    if (!host_.Passes(CheckVhost(vhost))) return;
    host_.OpenSession(std::move(vhost),
                      [this, done = std::move(done)](const Refusal& obstacle) mutable {
                        if (host_.Passes(obstacle)) done();
                      });
  };
  if (gatekeeper == nullptr) return open(std::nullopt);
  host_.identification().LogInAs(*gatekeeper, user, connect_.password, std::move(open));
}

Verdict Handshake::Agree() {
  const Properties& asked = connect_.properties;
  const bool is_5 = host_.version() == Version::k5;
  if (host_.clients().topology().version() < catalog::kMqttVersion)
    return Fault{Reason::kServerUnavailable,
                 "MQTT needs every node to run this release; finish the upgrade first"};
  if (asked.has_authentication)
    return Fault{Reason::kBadAuthenticationMethod,
                 "there is no authentication method; give a password or a token"};
  if (const std::string_view fault = FindClientIdFault(connect_.client_id); !fault.empty())
    return Fault{Reason::kInvalidClientId, Text("the client id is invalid: ", fault)};
  if (connect_.client_id.empty() && !connect_.starts_clean && !is_5)
    return Fault{Reason::kInvalidClientId, "a lasting session needs a client id"};
  if (const std::string_view fault = connect_.will ? FindTopicFault(connect_.will->topic) : "";
      !fault.empty())
    return Fault{Reason::kInvalidTopic, Text("the will's topic is invalid: ", fault)};

  Agreement& agreed = host_.agreed();
  agreed.is_bridge = connect_.is_bridge;
  agreed.client_id = connect_.client_id.empty() ? host_.clients().RandomName() : connect_.client_id;
  agreed.session_expiry = std::min<Duration>(
      std::chrono::seconds(is_5 || connect_.starts_clean ? asked.session_expiry.value_or(0)
                                                         : UINT32_MAX),
      options_.max_session_expiry);
  agreed.keep_alive = std::chrono::seconds(connect_.keep_alive);
  agreed.largest_packet = asked.maximum_packet_size;
  agreed.receive_maximum = asked.receive_maximum;
  agreed.topic_aliases = asked.topic_alias_maximum;
  agreed.prefetch = std::min<uint32_t>(options_.prefetch, asked.receive_maximum);
  agreed.most_retained_bytes =
      options_.retained_bytes.value_or(session::Registration::MostBytes(host_.clients().options()));
  return std::nullopt;
}

Verdict Handshake::CheckVhost(const std::string& vhost) const {
  if (!host_.clients().topology().HasVhost(vhost))
    return Fault{Reason::kBadCredentials, Text("vhost '", vhost, "' not found")};
  if (host_.identification().principal().MayEnter(vhost)) return std::nullopt;
  return Fault{Reason::kNotAuthorized,
               Text("access to vhost '", vhost, "' refused for user '", host_.info().user, "'")};
}

void Handshake::TakeSession(Flows& flows, Task done) {
  flows_ = &flows;
  done_ = std::move(done);
  // Before the claim, so that a client which is refused displaces nobody.
  if (!host_.Passes(flows.queues.CheckRights(connect_.starts_clean))) return;
  Claim();
  host_.Then([this] { TidyUp(); });
}

void Handshake::Claim() {
  proto::RegistryCommand::Claim claim;
  claim.set_client(host_.agreed().client_id);
  claim.set_starts_clean(connect_.starts_clean);
  claim.set_expiry_ms(host_.agreed().session_expiry.count());
  if (auto will = connect_.will ? WillOf(host_, *connect_.will) : std::nullopt) {
    host_.agreed().will_topic = connect_.will->topic;
    *claim.mutable_will() = *std::move(will);
  }
  host_.registration().Claim(
      std::move(claim),
      host_.channel().Await([this](Host::Status status, const proto::RegistryReply& reply) {
        host_.Passes(status);
        host_.agreed().rank = static_cast<int64_t>(reply.number());
        claim_ = reply;
      }));
}

void Handshake::TidyUp() {
  Queues& queues = flows_->queues;
  const proto::SessionNotes& notes = claim_.notes();
  queues.Discard(/*all=*/notes.must_discard());
  if (notes.must_discard()) {
    for (const proto::SharedSubscription& share : notes.shares()) queues.LeaveShare(share.filter());
  } else {
    queues.Renew();
  }
  if (connect_.will) AwaitWills(claim_.wills_begin(), Duration(8));
  host_.Then([this] { Accept(); });
}

// The client's last will may be among them, and its "online" must not overtake that "offline". But
// a queue that cannot take wills just now should not keep it out.
void Handshake::AwaitWills(uint64_t begin, Duration pause) {
  constexpr Duration kLongestPause{512};
  if (begin >= claim_.wills_end() || pause > kLongestPause || !host_.open()) return;
  host_.clients().loop().PostAfter(pause, host_.channel().Await([this, pause] {
    host_.registration().Amend(
        {}, host_.channel().Await(
                [this, pause](Host::Status status, const proto::RegistryReply& reply) {
                  if (host_.Passes(status)) AwaitWills(reply.wills_begin(), 2 * pause);
                }));
  }));
}

void Handshake::Accept() {
  Queues& queues = flows_->queues;
  Agreement& agreed = host_.agreed();
  const proto::SessionNotes& notes = claim_.notes();
  const bool keeps = !notes.must_discard();
  const uint32_t found =
      keeps ? (queues.Find(0) != nullptr ? 1U : 0U) | (queues.Find(1) != nullptr ? 2U : 0U) : 0;
  // Queues that were imported are a session too. A client whose queue has gone must subscribe anew.
  const bool is_present =
      keeps && (claim_.is_resumed() || found != 0) && (notes.queues() & ~found) == 0;
  agreed.shares_state = agreed.is_lasting() || is_present;
  if (agreed.is_lasting() && (!is_present || found != notes.queues())) {
    proto::RegistryCommand::Amend amend;
    amend.set_starts_over(!is_present);
    amend.set_queues(found);
    // It must be noted before the client forgets its packets, or new ones would pass for those.
    host_.Amend(std::move(amend));
  }

  host_.Then([this, is_present, keeps] {
    std::string properties;
    const auto seconds = static_cast<uint32_t>(
        std::chrono::ceil<std::chrono::seconds>(host_.agreed().session_expiry).count());
    if (seconds != connect_.properties.session_expiry.value_or(0))
      Property{PropertyId::kSessionExpiry, seconds}.AppendTo(properties);
    if (connect_.client_id.empty())
      Property{.id = PropertyId::kAssignedClientId, .text = host_.agreed().client_id}.AppendTo(
          properties);
    Property{PropertyId::kTopicAliasMaximum, Intake::kTopicAliases}.AppendTo(properties);
    Property{PropertyId::kMaximumPacketSize,
             static_cast<uint32_t>(host_.clients().options().max_message_size)}
        .AppendTo(properties);
    AppendConnack(host_.out(), host_.version(), is_present, Reason::kSuccess, properties);

    // What follows may fail the connection, which the client must not hear of in a second CONNACK.
    Flows& flows = *flows_;
    Host& host = host_;
    const proto::RegistryReply claim = std::move(claim_);
    std::exchange(done_, nullptr)();
    if (is_present) flows.outflow.sent().Inherit(claim.notes());
    if (!keeps) return;
    flows.queues.Resume();
    flows.subscriber.Resume(claim.notes());
    host.Then([&flows] { flows.queues.FollowExpiry(); });
  });
}

}  // namespace quorate::mqtt
