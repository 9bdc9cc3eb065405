#include "broker/cluster/client/reply_exchange.h"

#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/coding.h"
#include "base/log.h"
#include "broker/catalog/roster/roster.h"
#include "broker/cluster/context/options.h"

namespace quorate::cluster {

std::string ReplyExchange::Add(ReplyConsumer* consumer) {
  std::string key;
  PutFixed<uint64_t>(key, context_.random());
  PutFixed<uint64_t>(key, context_.random());
  std::string address =
      Text(context_.standing.incarnation, ".", context_.loop_index, ".", absl::Base64Escape(key));
  consumers_[address] = consumer;
  return address;
}

bool ReplyExchange::Send(std::string_view address, const message::Record& record) {
  std::string encoded;
  message::AppendRecord(record, encoded);
  PeerMessage message;
  message.payloads.emplace_back(std::move(encoded));
  return SendTo(address, std::move(message));
}

void ReplyExchange::Find(std::string_view address, FindCallback done) {
  const uint64_t request = context_.random();
  Search& search = searches_[request] = {std::string(address), std::move(done), {}};
  if (!Ask(request, search)) {
    context_.loop.Post(lifetime_.Guard([this, request] { Finish(request, false); }));
  }
}

void ReplyExchange::Handle(const PeerMessage& message) {
  const proto::DirectReply& reply = message.envelope.direct_reply();
  const auto consumer = consumers_.find(reply.address());
  const bool is_here = consumer != consumers_.end();
  if (reply.kind() == proto::DirectReply::FIND) {
    PeerMessage answer = PeerMessage::ForLoop(reply.asking_loop());
    answer.envelope.mutable_direct_reply()->set_request(reply.request());
    answer.envelope.mutable_direct_reply()->set_kind(is_here ? proto::DirectReply::FOUND
                                                             : proto::DirectReply::MISSING);
    context_.messenger.Send(message.from(), std::move(answer));
  } else if (reply.kind() != proto::DirectReply::REPLY) {
    Finish(reply.request(), reply.kind() == proto::DirectReply::FOUND);
  } else if (is_here && !message.payloads.empty()) {
    ByteReader reader(message.payloads.front().view());
    const message::Record record = message::ReadRecord(reader);
    if (reader.ok()) consumer->second->OnReply(record);
  }
}

void ReplyExchange::Tick() {
  std::vector<uint64_t> hopeless;
  for (auto& [request, search] : searches_) {
    if (context_.loop.Now() - search.asked_at >= kRetryPeriod && !Ask(request, search)) {
      hopeless.push_back(request);
    }
  }
  for (const uint64_t request : hopeless) Finish(request, false);
}

bool ReplyExchange::SendTo(std::string_view address, PeerMessage message) {
  const std::vector<absl::string_view> parts = absl::StrSplit(ToAbsl(address), '.');
  uint64_t incarnation = 0;
  uint32_t loop = 0;
  if (parts.size() != 3 || !absl::SimpleAtoi(parts[0], &incarnation) ||
      !absl::SimpleAtoi(parts[1], &loop)) {
    return false;
  }
  const proto::Member* member = catalog::FindMember(context_.roster(), Incarnation(incarnation));
  if (member == nullptr) return false;
  message.envelope.set_loop(loop);
  message.envelope.mutable_direct_reply()->set_address(std::string(address));
  context_.messenger.Send(catalog::IdOf(*member), std::move(message), raft::Traffic::kData);
  return true;
}

bool ReplyExchange::Ask(uint64_t request, Search& search) {
  // An address that names a loop which its node does not have is never answered.
  constexpr int kMostAsks = 50;
  if (++search.asks > kMostAsks) return false;
  search.asked_at = context_.loop.Now();
  PeerMessage message;
  proto::DirectReply& question = *message.envelope.mutable_direct_reply();
  question.set_kind(proto::DirectReply::FIND);
  question.set_request(request);
  question.set_asking_loop(context_.loop_index);
  return SendTo(search.address, std::move(message));
}

void ReplyExchange::Finish(uint64_t request, bool found) {
  if (auto search = searches_.extract(request)) search.mapped().done(found);
}

}  // namespace quorate::cluster
