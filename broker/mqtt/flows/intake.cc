#include "broker/mqtt/flows/intake.h"

#include "base/client_log.h"
#include "broker/mqtt/codec/crossing.h"
#include "broker/mqtt/codec/topics.h"
#include "broker/session/registries.h"

namespace quorate::mqtt {

namespace {

// What a staged message costs beside its record.
constexpr size_t kStagedCost = 128;

// The registry routes by no exchange that delays, and gives out copies that are no duplicates.
std::string EncodeForRegistry(message::Record record) {
  record.delay.reset();
  record.deduplication_id.reset();
  std::string encoded;
  message::AppendRecord(record, encoded);
  return encoded;
}

}  // namespace

std::optional<proto::Will> WillOf(Host& host, const Message& will) {
  RecordParts parts;
  session::Publication publication{RecordOf(will, host.agreed().client_id, WallTime(), parts)};
  if (const Refusal refusal = host.session().Route(publication)) {
    LogOfClient(LogLevel::kWarning, "connection ", host.info().name(),
                ": its will will not be sent: ", refusal->text);
    return std::nullopt;
  }
  proto::Will kept;
  kept.set_record(EncodeForRegistry(publication.record));
  kept.set_delay_ms(uint64_t{will.properties.will_delay} * 1000);
  if (will.retain) kept.set_retained_as(std::string(will.topic));
  kept.set_most_retained_bytes(host.agreed().most_retained_bytes);
  return kept;
}

Intake::Intake(Host& host, const Subscriptions& subscriptions)
    : host_(host), subscriptions_(subscriptions), staged_bytes_(host.session().usage().unfinished) {
  // They were other clients' sessions, which have ended.
  host.channel().producer().OverlookEndedQueues();
}

bool Intake::ResolveTopic(Message& message) {
  const uint16_t alias = message.properties.topic_alias;
  if (alias > kTopicAliases)
    return host_.Passes(Fault{Reason::kInvalidTopicAlias,
                              Text("topic alias ", alias, " is above ", kTopicAliases)});
  if (alias > aliases_.size()) aliases_.resize(alias);
  if (alias > 0 && message.topic.empty()) {
    message.topic = aliases_[alias - 1];
    return !message.topic.empty() ||
           host_.Passes(
               Fault{Reason::kProtocolError, Text("topic alias ", alias, " stands for no topic")});
  }
  if (const std::string_view fault = FindTopicFault(message.topic); !fault.empty())
    return host_.Passes(
        Fault{message.topic.empty() ? Reason::kProtocolError : Reason::kInvalidTopic,
              Text("a topic is invalid: ", fault)});
  if (alias > 0) aliases_[alias - 1] = message.topic;
  return true;
}

void Intake::Take(Publish publish) {
  Message& message = publish.message;
  if (!ResolveTopic(message)) return;
  const Answer answer{publish.id, message.qos};
  const bool is_registered = host_.agreed().shares_state;
  if (message.qos == 2 && !is_registered && !received_.insert(publish.id).second) {
    if (!is_staging()) return AnswerInTurn(answer);
    staged_bytes_.Add(kStagedCost);
    return staged_.push_back({answer});
  }

  RecordParts parts;
  const std::string_view publisher =
      subscriptions_.has_no_local() ? std::string_view(host_.agreed().client_id) : "";
  const WallTime now =
      message.properties.message_expiry ? host_.clients().loop().WallNow() : WallTime();
  session::Publication publication{RecordOf(message, publisher, now, parts)};
  if (is_staging() || message.retain || (message.qos == 2 && is_registered))
    return Stage(message, publication, answer);
  Send(publication, answer);
}

void Intake::Stage(const Message& message, session::Publication& publication, Answer answer) {
  // Only to check it. It is routed again when its turn comes.
  if (!host_.Passes(host_.session().Route(publication))) return;
  host_.slice().CountRouting(publication.routing_steps);
  proto::RegistryCommand::Admit admit;
  if (message.retain) {
    admit.set_topic(std::string(message.topic));
    if (!message.payload.empty()) admit.set_record(EncodeForRegistry(publication.record));
    admit.set_most_retained_bytes(host_.agreed().most_retained_bytes);
  }
  if (message.qos == 2 && host_.agreed().shares_state) {
    answer.receipt = registries().NewReceipt();
    admit.mutable_packet()->set_id(answer.id);
    admit.mutable_packet()->set_series(answer.receipt.series);
    admit.mutable_packet()->set_number(answer.receipt.number);
  }
  Staged staged{.answer = answer, .awaits_registry = message.retain || admit.has_packet()};
  message::AppendRecord(publication.record, staged.record);
  staged_bytes_.Add(kStagedCost + staged.record.size());
  staged_.push_back(std::move(staged));
  if (!staged_.back().awaits_registry) return;
  host_.registration().Admit(std::move(admit),
                             [this, place = unstaged_ + staged_.size() - 1](
                                 Host::Status status, const proto::RegistryReply& reply) {
                               if (place >= unstaged_)
                                 OnAdmitted(staged_[place - unstaged_], status, reply);
                             });
}

void Intake::OnAdmitted(Staged& staged, Host::Status status, const proto::RegistryReply& reply) {
  staged.awaits_registry = false;
  staged.version = reply.number();
  Answer& answer = staged.answer;
  if (status == Host::Status::kDone) {
    // The client has sent it before.
    if (reply.has_packet())
      registries().Finish(
          std::exchange(answer.receipt, {reply.packet().series(), reply.packet().number()}));
    return;
  }
  // A shard that was lost may have applied the command.
  status == Host::Status::kFailed ? registries().Abandon(answer.receipt)
                                  : registries().Finish(answer.receipt);
  answer.receipt = {};
  answer.reason = Reason::kQuotaExceeded;
  staged_bytes_.Remove(std::exchange(staged.record, {}).size());
  // Only an acknowledgement of version 5 can say no.
  staged.ends_publishing =
      status != Host::Status::kFull || answer.qos == 0 || host_.version() != Version::k5;
  if (status != Host::Status::kFull) {
    host_.Passes(status);
    return;
  }
  const std::string text =
      Text("vhost '", host_.info().vhost,
           "' has no room for another retained message, or unfinished one of QoS 2. ",
           "The limit of retained messages is ", host_.agreed().most_retained_bytes, " bytes");
  if (staged.ends_publishing) return host_.Fail({Reason::kQuotaExceeded, text});
  LogOfClient(LogLevel::kWarning, "connection ", host_.info().name(), ": ", text);
}

void Intake::Advance() {
  while (is_staging() && !staged_.front().awaits_registry && !host_.channel().waiting() &&
         host_.clients().serving()) {
    if (staged_.front().ends_publishing) return GiveUp();
    if (host_.slice().over()) return host_.clients().loop().Post(host_.channel().Await());
    const Staged staged = std::move(staged_.front());
    staged_.pop_front();
    ++unstaged_;
    staged_bytes_.Remove(kStagedCost + staged.record.size());
    staged.record.empty() ? AnswerInTurn(staged.answer) : PublishStaged(staged);
    host_.slice().CountFrame();
  }
}

void Intake::PublishStaged(const Staged& staged) {
  ByteReader reader(staged.record);
  session::Publication publication{.record = message::ReadRecord(reader),
                                   .receipt = registries().WithFloor(staged.answer.receipt),
                                   .has_brokers_receipt = true};
  std::string stamped;
  if (staged.version != 0) {
    auto envelope = message::MqttEnvelope::Read(publication.record.mqtt);
    envelope.version = staged.version;
    envelope.AppendTo(stamped);
    publication.record.mqtt = stamped;
  }
  Send(publication, staged.answer);
}

void Intake::Send(session::Publication& publication, Answer answer) {
  if (!host_.channel().Route(publication)) return registries().Abandon(answer.receipt);
  host_.slice().CountRouting(publication.routing_steps);
  answer.after = ++published_;
  answer.is_published = true;
  if (publication.queues.empty()) answer.reason = Reason::kNoMatchingSubscribers;
  if (answer.qos > 0) answers_.push_back(answer);
  host_.channel().Publish(publication);
}

void Intake::PublishCopy(const message::Record& record, QueueRef queue) {
  ++published_;
  host_.channel().Publish({.record = record, .queues = {&queue, 1}, .is_copy = true});
}

void Intake::AnswerInTurn(Answer answer) {
  answer.after = published_;
  if (answer.qos > 0) answers_.push_back(answer);
  SendAnswers();
}

void Intake::OnConfirmed(uint64_t last, bool refused) {
  confirmed_ = last;
  for (Answer& answer : answers_) {
    if (!refused || answer.after > last) break;
    if (answer.is_published) answer.reason = Reason::kImplementationSpecific;
  }
  SendAnswers();
}

void Intake::SendAnswers() {
  while (!answers_.empty() && answers_.front().after <= confirmed_) {
    const Answer answer = answers_.front();
    answers_.pop_front();
    if (IsFailure(answer.reason)) {
      Refuse(answer);
      continue;
    }
    registries().Finish(answer.receipt);
    host_.Acknowledge(answer.qos == 1 ? Kind::kPuback : Kind::kPubrec, answer.id, answer.reason);
  }
}

void Intake::Refuse(const Answer& answer) {
  // A client of version 3 sends again what was not acknowledged, once it has reconnected. Its
  // receipt then lets the message into only those queues that lack it.
  if (host_.version() != Version::k5) {
    registries().Abandon(answer.receipt);
    return host_.Fail({answer.reason, "a queue has refused a message"});
  }
  if (answer.qos == 2) received_.erase(answer.id);
  if (!answer.receipt)
    return host_.Acknowledge(answer.qos == 1 ? Kind::kPuback : Kind::kPubrec, answer.id,
                             answer.reason);
  // The client may use the id for another message as soon as it has heard.
  proto::RegistryCommand::Amend amend;
  amend.set_forget_received(answer.id);
  host_.registration().Amend(
      std::move(amend),
      host_.channel().Await(
          [this, answer](Host::Status status, const proto::RegistryReply& /*reply*/) {
            if (!host_.Passes(status)) return registries().Abandon(answer.receipt);
            registries().Finish(answer.receipt);
            host_.Acknowledge(Kind::kPubrec, answer.id, answer.reason);
          }));
}

void Intake::Release(uint16_t id) {
  if (!host_.agreed().shares_state)
    return host_.Acknowledge(Kind::kPubcomp, id,
                             received_.erase(id) > 0 ? Reason::kSuccess : Reason::kUnknownPacketId);
  proto::RegistryCommand::Amend amend;
  amend.set_forget_received(id);
  host_.registration().Amend(
      std::move(amend), [this, id](Host::Status status, const proto::RegistryReply& /*reply*/) {
        if (host_.Passes(status)) host_.Acknowledge(Kind::kPubcomp, id);
      });
}

void Intake::GiveUp() {
  for (const Staged& staged : staged_) registries().Abandon(staged.answer.receipt);
  unstaged_ += staged_.size();
  staged_.clear();
  staged_bytes_.Set(0);
}

void Intake::Shrink() {
  if (staged_.empty()) staged_.clear();
  if (answers_.empty()) answers_.clear();
}

}  // namespace quorate::mqtt
