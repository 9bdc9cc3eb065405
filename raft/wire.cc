#include "raft/wire.h"

#include <utility>

#include "base/log.h"

namespace quorate::raft {
namespace {

using Header = proto::RaftMessage;

void Encode(Position position, proto::RaftPosition& out) {
  out.set_term(position.term.value());
  out.set_index(position.index.value());
}

void Encode(const VoteRequest& request, Header::VoteRequest& out) {
  out.set_ballot(static_cast<uint32_t>(request.ballot));
  Encode(request.last, *out.mutable_last());
}

struct BodyEncoder {
  Header& header;
  std::vector<SharedBytes>& payloads;

  void operator()(const VoteRequest& request) const {
    Encode(request, *header.mutable_vote_request());
  }
  void operator()(const VoteResponse& response) const {
    Header::VoteResponse& out = *header.mutable_vote_response();
    Encode(response.request, *out.mutable_request());
    out.set_granted(response.granted);
  }
  void operator()(const Append& append) const {
    Header::Append& out = *header.mutable_append();
    Encode(append.previous, *out.mutable_previous());
    out.set_commit(append.commit.value());
    out.set_attempt(append.attempt);
    for (const Entry& entry : append.entries) {
      out.add_terms(entry.term.value());
      out.add_kinds(static_cast<uint32_t>(entry.kind));
      out.add_stamps(entry.stamp.time_since_epoch().count());
      payloads.push_back(entry.data);
    }
  }
  void operator()(const AppendAccepted& accepted) const {
    Header::AppendAccepted& out = *header.mutable_append_accepted();
    out.set_received(accepted.received.value());
    out.set_durable(accepted.durable.value());
  }
  void operator()(const AppendRejected& rejected) const {
    Header::AppendRejected& out = *header.mutable_append_rejected();
    out.set_attempt(rejected.attempt);
    Encode(rejected.hint, *out.mutable_hint());
  }
  void operator()(const CommitNotice& notice) const {
    header.set_commit_notice(notice.commit.value());
  }
  void operator()(const Heartbeat& heartbeat) const {
    Header::Heartbeat& out = *header.mutable_heartbeat();
    out.set_round(heartbeat.round);
    out.set_commit(heartbeat.commit.value());
    out.set_retain_from(heartbeat.retain_from.value());
  }
  void operator()(const HeartbeatResponse& response) const {
    Header::HeartbeatResponse& out = *header.mutable_heartbeat_response();
    out.set_round(response.round);
    out.set_received(response.received.value());
  }
  void operator()(const TimeoutNow& /*unused*/) const { header.set_timeout_now(true); }
};

absl::Status Malformed(std::string_view why) {
  return absl::InvalidArgumentError(Text("malformed Raft message: ", why));
}

Position Decode(const proto::RaftPosition& position) {
  return {Term(position.term()), Index(position.index())};
}

absl::StatusOr<VoteRequest> Decode(const Header::VoteRequest& request) {
  if (request.ballot() > static_cast<uint32_t>(Ballot::kTransfer)) {
    return Malformed("unknown kind of ballot");
  }
  return VoteRequest{static_cast<Ballot>(request.ballot()), Decode(request.last())};
}

absl::StatusOr<Append> Decode(const Header::Append& header, Term term,
                              std::span<const SharedBytes> payloads) {
  const int count = header.terms_size();
  if (header.kinds_size() != count || header.stamps_size() != count ||
      std::cmp_not_equal(payloads.size(), count)) {
    return Malformed("the parts of its entries differ in number");
  }
  Append append{.previous = Decode(header.previous()),
                .commit = Index(header.commit()),
                .attempt = header.attempt()};
  if (append.previous.index.value() > kMaxNumber) return Malformed("index out of range");
  append.entries.reserve(payloads.size());
  Position last = append.previous;
  for (int i = 0; i < count; ++i) {
    if (header.kinds(i) > static_cast<uint32_t>(EntryKind::kConfiguration)) {
      return Malformed("unknown kind of entry");
    }
    if (!IsStamp(header.stamps(i))) return Malformed("stamp out of range");
    Entry entry{Term(header.terms(i)), last.index + 1, static_cast<EntryKind>(header.kinds(i)),
                WallTime(Duration(header.stamps(i))), payloads[i]};
    if (!entry.term || entry.term < last.term || entry.term > term) {
      return Malformed("the terms of its entries are out of order");
    }
    if (entry.kind == EntryKind::kConfiguration) {
      const absl::Status status = DecodeConfiguration(entry.data.view()).status();
      if (!status.ok()) return Malformed(FromAbsl(status.message()));
    }
    last = entry.position();
    append.entries.push_back(std::move(entry));
  }
  return append;
}

template <typename T>
absl::StatusOr<Message::Body> AsBody(absl::StatusOr<T> body) {
  if (!body.ok()) return body.status();
  return Message::Body(*std::move(body));
}

absl::StatusOr<Message::Body> DecodeBody(const Header& header,
                                         std::span<const SharedBytes> payloads) {
  if (!header.has_append() && !payloads.empty()) return Malformed("unexpected payloads");
  switch (header.body_case()) {
    case Header::kVoteRequest:
      return AsBody(Decode(header.vote_request()));
    case Header::kVoteResponse: {
      const absl::StatusOr<VoteRequest> request = Decode(header.vote_response().request());
      if (!request.ok()) return request.status();
      return VoteResponse{*request, header.vote_response().granted()};
    }
    case Header::kAppend:
      return AsBody(Decode(header.append(), Term(header.term()), payloads));
    case Header::kAppendAccepted:
      return AppendAccepted{Index(header.append_accepted().received()),
                            Index(header.append_accepted().durable())};
    case Header::kAppendRejected:
      return AppendRejected{header.append_rejected().attempt(),
                            Decode(header.append_rejected().hint())};
    case Header::kCommitNotice:
      return CommitNotice{Index(header.commit_notice())};
    case Header::kHeartbeat:
      return Heartbeat{header.heartbeat().round(), Index(header.heartbeat().commit()),
                       Index(header.heartbeat().retain_from())};
    case Header::kHeartbeatResponse:
      return HeartbeatResponse{header.heartbeat_response().round(),
                               Index(header.heartbeat_response().received())};
    case Header::kTimeoutNow:
      return TimeoutNow{};
    case Header::BODY_NOT_SET:
      break;
  }
  return Malformed("unknown kind of message");
}

}  // namespace

void EncodeMessage(const Message& message, Header& header, std::vector<SharedBytes>& payloads) {
  header.set_from(message.from.value());
  header.set_to(message.to.value());
  header.set_term(message.term.value());
  std::visit(BodyEncoder{header, payloads}, message.body);
}

absl::StatusOr<Message> DecodeMessage(const Header& header, std::span<const SharedBytes> payloads) {
  if (header.from() == 0 || header.to() == 0 || header.from() == header.to()) {
    return Malformed("it does not name two members");
  }
  if (header.term() > kMaxNumber) return Malformed("term out of range");
  absl::StatusOr<Message::Body> body = DecodeBody(header, payloads);
  if (!body.ok()) return body.status();
  return Message{MemberId(header.from()), MemberId(header.to()), Term(header.term()),
                 *std::move(body)};
}

Traffic TrafficOf(const Message& message) {
  const Message::Body& body = message.body;
  const bool replicates =
      std::holds_alternative<Append>(body) || std::holds_alternative<AppendAccepted>(body) ||
      std::holds_alternative<AppendRejected>(body) || std::holds_alternative<CommitNotice>(body);
  return replicates ? Traffic::kData : Traffic::kControl;
}

}  // namespace quorate::raft
