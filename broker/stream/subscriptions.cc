#include "broker/stream/subscriptions.h"

#include "broker/fields/codec.h"
#include "broker/session/super_streams.h"
#include "proto/clients.pb.h"

namespace quorate::stream {

void Subscriptions::Subscribe(FrameReader& frame, bool shows_last_chunk) {
  const auto correlation = frame.Fixed<uint32_t>();
  const auto id = frame.Fixed<uint8_t>();
  Subscription::Terms terms{
      .id = id, .stream = std::string(frame.String()), .shows_last_chunk = shows_last_chunk};
  terms.start = ReadStart(frame).value_or(session::StreamStart());
  const auto credit = frame.Fixed<uint16_t>();
  const Pairs properties = frame.empty() ? Pairs() : frame.StringPairs();
  if (!host_.IsWhole(frame)) return;

  const session::Streams::Found found = host_.streams().FindToRead(terms.stream);
  const auto* stream = std::get_if<QueueRef>(&found);
  if (stream != nullptr && subscriptions_.contains(id)) {
    host_.Respond(Key::kSubscribe, correlation, Code::kSubscriptionExists);
    return;
  }
  if (const Refusal refusal =
          stream != nullptr ? ReadProperties(properties, terms) : std::get<Error>(found)) {
    host_.Respond(Key::kSubscribe, correlation, refusal);
    return;
  }
  Subscription& added = *(subscriptions_[id] = std::make_unique<Subscription>(
                              host_, *stream, std::move(terms), [this, id] { MarkReady(id); }));
  added.AddCredit(credit);
  added.Join([this, correlation, id](const Refusal& refusal) {
    host_.Respond(Key::kSubscribe, correlation, refusal);
    if (refusal) EndIf([id](const Subscription& each) { return each.terms().id == id; });
  });
}

Refusal Subscriptions::ReadProperties(const Pairs& properties, Subscription::Terms& terms) const {
  proto::StreamGroup group;
  bool takes_turns = false;
  std::optional<std::string_view> super_stream;
  for (const auto& [name, value] : properties) {
    if (name == "single-active-consumer") takes_turns = value == "true";
    if (name == "name") group.set_name(std::string(value));
    if (name == "super-stream") super_stream = value;
    if (name == "match-unfiltered") terms.filter.WantUnfiltered(value == "true");
    if (name.starts_with("filter.")) terms.filter.Want(value);
    if (terms.filter.size() > session::kMaxFilterValues)
      return PreconditionFailed(
          Text("a subscription may have up to ", session::kMaxFilterValues, " filter values"));
    fields::PutShortString(terms.properties, name);
    fields::FieldView(fields::FieldType::kString, value).AppendTo(terms.properties);
  }
  if (host_.session().usage().consumer_arguments + terms.properties.size() >
      session::kMaxConsumerArguments) {
    return PreconditionFailed(Text("reached maximum (", session::kMaxConsumerArguments,
                                   " bytes) of subscriptions' properties per connection"));
  }
  if (takes_turns) {
    if (!catalog::IsName(group.name()))
      return PreconditionFailed("a single active consumer needs a name of 1 to 255 bytes");
    if (super_stream) {
      const auto partitions = session::SuperStream::Find(host_.clients().topology(),
                                                         host_.session().vhost(), *super_stream)
                                  .value_or(std::vector<session::SuperStream::Partition>());
      const auto own =
          std::ranges::find(partitions, terms.stream, &session::SuperStream::Partition::stream);
      if (own == partitions.end())
        return PreconditionFailed(Text("'", terms.stream, "' is no partition of '",
                                       fields::FitShortString(*super_stream), "'"));
      group.set_partition(static_cast<uint32_t>(own - partitions.begin()));
      terms.is_of_super_stream = true;
    }
    terms.group = std::move(group);
  }
  return host_.session().CheckRoomToGrow();
}

void Subscriptions::Unsubscribe(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  const auto id = frame.Fixed<uint8_t>();
  if (!host_.IsWhole(frame)) return;
  host_.Respond(Key::kUnsubscribe, correlation,
                subscriptions_.contains(id) ? Code::kOk : Code::kNoSubscription);
  EndIf([id](const Subscription& each) { return each.terms().id == id; });
}

void Subscriptions::AddCredit(FrameReader& frame) {
  const auto id = frame.Fixed<uint8_t>();
  const auto chunks = frame.Fixed<uint16_t>();
  if (!host_.IsWhole(frame)) return;
  if (const auto found = subscriptions_.find(id); found != subscriptions_.end())
    return found->second->AddCredit(chunks);
  host_.Send(Key::kCredit, /*is_response=*/true).Put(Code::kNoSubscription).Put(id);
}

void Subscriptions::TakeAnswer(FrameReader& frame) {
  const auto correlation = frame.Fixed<uint32_t>();
  frame.Fixed<uint16_t>();
  const std::optional<session::StreamStart> start = frame.empty() ? std::nullopt : ReadStart(frame);
  if (!host_.IsWhole(frame)) return;
  const auto found = subscriptions_.find(static_cast<uint8_t>(correlation));
  if (found != subscriptions_.end() && found->second->HasAsked(correlation))
    found->second->OnAnswer(start);
}

void Subscriptions::MarkReady(uint8_t id) {
  if (!is_ready_[id]) ready_.push_back(id);
  is_ready_[id] = true;
  host_.RequestTurn();
}

bool Subscriptions::Deliver(bool may_write) {
  const Loop& loop = host_.clients().loop();
  const Instant end = loop.Now() + kSlice;
  const auto is_open = [&] { return may_write && host_.output_size().unwritten == 0; };
  for (size_t left = ready_.size(); left > 0 && is_open() && loop.Now() < end; --left) {
    const uint8_t id = ready_.front();
    ready_.pop_front();
    is_ready_[id] = false;
    const auto found = subscriptions_.find(id);
    if (found != subscriptions_.end() && found->second->Deliver()) MarkReady(id);
  }
  if (is_open()) return !ready_.empty();
  for (const uint8_t id : ready_) {
    if (const auto found = subscriptions_.find(id); found != subscriptions_.end())
      found->second->Rest();
  }
  return false;
}

void Subscriptions::EndIf(absl::FunctionRef<bool(const Subscription&)> is_over) {
  std::erase_if(subscriptions_, [&](const auto& entry) {
    if (entry.second->is_joining() || !is_over(*entry.second)) return false;
    entry.second->Leave();
    return true;
  });
}

void Subscriptions::Review(absl::btree_set<std::string>& gone) {
  Refusal refusal;
  EndIf([&](const Subscription& each) {
    const std::string& stream = each.terms().stream;
    if (!refusal)
      refusal = host_.session().rights().CheckRead(
          catalog::Resource::OfQueue(host_.session().vhost(), stream));
    if (host_.streams().Exists(each.stream())) return false;
    gone.insert(stream);
    return true;
  });
  if (refusal) host_.Fail(CodeOf(*refusal), refusal->text);
}

void Subscriptions::EndAll() {
  EndIf([](const Subscription& /*each*/) { return true; });
}

void Subscriptions::CountSilence() {
  for (const auto& [id, subscription] : subscriptions_) subscription->CountSilence();
}

bool Subscriptions::ReadFrom(const absl::btree_set<QueueRef>& streams) const {
  return std::ranges::any_of(
      subscriptions_, [&](const auto& entry) { return streams.contains(entry.second->stream()); });
}

void Subscriptions::Describe(proto::ConnectionReport& report) const {
  for (const auto& [id, subscription] : subscriptions_)
    subscription->Describe(*report.add_subscriptions());
}

}  // namespace quorate::stream
