#include "broker/links/carriers/demand.h"

#include "absl/container/btree_map.h"
#include "broker/cluster/node.h"
#include "broker/queue/shard/shard.h"

namespace quorate::links {
namespace {

constexpr Duration kRoundPeriod{200};
constexpr Duration kLongestRound = std::chrono::seconds(1);

struct Inquiry {
  cluster::Node& node;
  session::Clients& clients;
  proto::DemandQuestion question;
  absl::AnyInvocable<void(std::string)> send;
  proto::DemandAnswer answer;
};

void AddLoop(size_t loop, Inquiry& inquiry) {
  absl::btree_map<GroupId, const queue::Shard*> led;
  inquiry.node.VisitGroups(loop, [&](const cluster::GroupView& group) {
    if (group.leading && group.shard != nullptr) led[group.id] = group.shard;
  });
  for (int i = 0; i < inquiry.question.queues_size() / 2; ++i) {
    const QueueRef queue{GroupId(inquiry.question.queues(2 * i)),
                         QueueId(inquiry.question.queues((2 * i) + 1))};
    if (inquiry.clients.on_loop(loop).WasPolled(queue)) inquiry.answer.add_polled(i);
    const auto shard = led.find(queue.shard);
    const auto stats = shard == led.end() ? std::nullopt : shard->second->Stats(queue.id);
    if (!stats) continue;
    proto::DemandAnswer::Queue& found = *inquiry.answer.add_queues();
    found.set_position(i);
    found.set_ready(stats->counts.ready);
    if (stats->top_priority) found.set_priority(*stats->top_priority);
  }
}

// From the last loop to the first.
void TourLoops(size_t loops_left, std::unique_ptr<Inquiry> inquiry) {
  if (loops_left == 0) return inquiry->send(inquiry->answer.SerializeAsString());
  Loop& loop = inquiry->clients.on_loop(loops_left - 1).loop();
  loop.Post([index = loops_left - 1, inquiry = std::move(inquiry)]() mutable {
    AddLoop(index, *inquiry);
    TourLoops(index, std::move(inquiry));
  });
}

std::map<QueueRef, Interest> Merge(const std::vector<QueueRef>& queues,
                                   const std::vector<cluster::MemberAnswer>& members) {
  std::map<QueueRef, Interest> known;
  std::vector<uint32_t> polled;
  for (const auto& [member, bytes] : members) {
    proto::DemandAnswer answer;
    if (!bytes || !answer.ParseFromString(std::string(bytes->view()))) continue;
    polled.insert(polled.end(), answer.polled().begin(), answer.polled().end());
    for (const proto::DemandAnswer::Queue& queue : answer.queues()) {
      if (queue.position() >= queues.size()) continue;
      known[queues[queue.position()]] = {
          queue.ready(), queue.has_priority() ? std::optional(queue.priority()) : std::nullopt};
    }
  }
  for (const uint32_t position : polled) {
    if (const auto found = position < queues.size() ? known.find(queues[position]) : known.end();
        found != known.end())
      found->second.is_polled = true;
  }
  return known;
}

}  // namespace

void Demand::Serve(cluster::Node& node, session::Clients& clients, size_t loops) {
  node.SetResponder(
      [&node, &clients, loops](const SharedBytes& question,
                               absl::AnyInvocable<void(std::string)> send) {
        auto inquiry = std::make_unique<Inquiry>(
            Inquiry{.node = node, .clients = clients, .send = std::move(send)});
        if (inquiry->question.ParseFromString(std::string(question.view())))
          TourLoops(loops, std::move(inquiry));
      },
      cluster::Subject::kDemand);
}

std::optional<Interest> Demand::Of(QueueRef queue) {
  wanted_.insert(queue);
  const auto found = known_.find(queue);
  return found == known_.end() ? std::nullopt : std::optional(found->second);
}

void Demand::Tick() {
  if (is_asking_ || !std::exchange(has_been_read_, true) || loop_.Now() - asked_at_ < kRoundPeriod)
    return;
  asked_at_ = loop_.Now();
  auto conclude = lifetime_.Guard([this](std::map<QueueRef, Interest> known) {
    known_ = std::move(known);
    ++round_;
    is_asking_ = has_been_read_ = false;
  });
  if (wanted_.empty()) return conclude(std::map<QueueRef, Interest>());

  is_asking_ = true;
  std::vector<QueueRef> queues(wanted_.begin(), wanted_.end());
  wanted_.clear();
  proto::DemandQuestion question;
  for (const auto [shard, id] : queues) {
    question.add_queues(shard.value());
    question.add_queues(id.value());
  }
  node_.Ask(
      question.SerializeAsString(), kLongestRound,
      [&loop = loop_, queues = std::move(queues),
       conclude = std::move(conclude)](const std::vector<cluster::MemberAnswer>& members) mutable {
        loop.Post([then = std::move(conclude), known = Merge(queues, members)]() mutable {
          then(std::move(known));
        });
      },
      cluster::Subject::kDemand);
}

uint64_t Appetite::Next(uint64_t ready, uint64_t fetched) {
  constexpr uint64_t kSlack = 100;
  const uint64_t offered = ready_ + fetched - fetched_;
  ready_ = ready;
  fetched_ = fetched;
  const uint64_t wanted = (2 * (offered - std::min(offered, ready))) + kSlack;
  return wanted - std::min(wanted, ready);
}

}  // namespace quorate::links
