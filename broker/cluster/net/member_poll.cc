#include "broker/cluster/net/member_poll.h"

#include <string>
#include <utility>

#include "broker/catalog/roster/roster.h"

namespace quorate::cluster {

void MemberPoll::Ask(const SharedBytes& question, Duration limit, Callback done) {
  const uint64_t request = context_.random();
  Round& round = rounds_[request] = {context_.loop.Now() + limit, std::move(done)};
  PeerMessage message{.payloads = {question}};
  message.envelope.set_question(request);
  for (const proto::Member& member : context_.roster().members()) {
    // One that is being replaced shares its name with its successor.
    if (catalog::FindMember(context_.roster(), member.profile().name()) != &member) continue;
    round.awaited[catalog::IdOf(member)] = round.answers.size();
    round.answers.push_back({member.profile().name()});
    context_.messenger.Send(catalog::IdOf(member), message);
  }
}

void MemberPoll::Handle(const PeerMessage& message) {
  if (message.payloads.empty()) return;
  if (message.envelope.has_question()) {
    Answer(message);
    return;
  }
  const auto round = rounds_.find(message.envelope.answer());
  if (round == rounds_.end()) return;
  if (const auto awaited = round->second.awaited.extract(message.from())) {
    round->second.answers[awaited.mapped()].answer = message.payloads.front();
  }
  Tick();
}

void MemberPoll::Tick() {
  std::vector<Round> finished;
  for (auto entry = rounds_.begin(); entry != rounds_.end();) {
    Round& round = entry->second;
    absl::erase_if(round.awaited, [&](const auto& who) { return !mesh_.IsReachable(who.first); });
    if (round.awaited.empty() || context_.loop.Now() >= round.deadline) {
      finished.push_back(std::move(round));
      entry = rounds_.erase(entry);
    } else {
      ++entry;
    }
  }
  for (Round& round : finished) round.done(std::move(round.answers));
}

void MemberPoll::Answer(const PeerMessage& question) {
  const SharedBytes& bytes = question.payloads.front();
  if (bytes.empty()) return;
  const auto responder = context_.node.responders.find(static_cast<Subject>(bytes.view().front()));
  if (responder == context_.node.responders.end()) return;
  responder->second(
      bytes.Share(bytes.view().substr(1)),
      [this, asker = question.from(), request = question.envelope.question()](std::string answer) {
        PeerMessage message{.payloads = {SharedBytes(std::move(answer))}};
        message.envelope.set_answer(request);
        context_.loop.Post([this, asker, sent = std::move(message)]() mutable {
          // It may be large, and must delay neither heartbeats nor entries.
          context_.messenger.Send(asker, std::move(sent), raft::Traffic::kSnapshot);
        });
      });
}

}  // namespace quorate::cluster
