#include "broker/session/census.h"

#include <utility>

namespace quorate::session {
namespace {

template <typename Message>
bool ParseInto(Message& message, std::string_view bytes) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace

Census::Seat::Seat(Census& census, Kind kind, Arrival& arrival) : census_(census) {
  const auto add = [](Counts& counts, const std::string& name) {
    Count& count = *counts.try_emplace(name).first;
    ++count.second;
    return &count;
  };
  const std::scoped_lock lock(census_.mutex_);
  if (kind == Kind::kChannel) {
    of_user_ = add(census_.user_channels_, arrival.user);
  } else {
    of_user_ = add(census_.user_connections_, arrival.user);
    of_vhost_ = add(census_.vhost_connections_, arrival.vhost);
    ++census_.connections_;
  }
  arrival.counts = census_.CountsOf(arrival.user, arrival.vhost);
  arrival.node_connections = census_.connections_;
}

Census::Seat::~Seat() {
  const auto remove = [](Counts& counts, Count& count) {
    if (--count.second == 0) counts.erase(counts.find(count.first));
  };
  const std::scoped_lock lock(census_.mutex_);
  if (of_vhost_ == nullptr) {
    remove(census_.user_channels_, *of_user_);
  } else {
    remove(census_.user_connections_, *of_user_);
    remove(census_.vhost_connections_, *of_vhost_);
    --census_.connections_;
  }
}

void Census::CountCluster(const Arrival& arrival, Loop& loop,
                          absl::AnyInvocable<void(const proto::CensusAnswer&)> done) const {
  proto::CensusQuestion question;
  question.set_asker(identity_);
  question.set_user(arrival.user);
  question.set_vhost(arrival.vhost);
  ask_(question.SerializeAsString(), [&loop, sum = arrival.counts, done = std::move(done)](
                                         const std::vector<SharedBytes>& answers) mutable {
    for (const SharedBytes& answer : answers) {
      proto::CensusAnswer counts;
      if (!ParseInto(counts, answer.view())) continue;
      sum.set_user_connections(sum.user_connections() + counts.user_connections());
      sum.set_user_channels(sum.user_channels() + counts.user_channels());
      sum.set_vhost_connections(sum.vhost_connections() + counts.vhost_connections());
    }
    loop.Post([sum, then = std::move(done)]() mutable { then(sum); });
  });
}

uint64_t Census::CountConnections() {
  const std::scoped_lock lock(mutex_);
  return connections_;
}

std::string Census::Answer(std::string_view encoded_question) {
  proto::CensusQuestion question;
  if (!ParseInto(question, encoded_question) || question.asker() == identity_) return "";
  const std::scoped_lock lock(mutex_);
  return CountsOf(question.user(), question.vhost()).SerializeAsString();
}

proto::CensusAnswer Census::CountsOf(const std::string& user, const std::string& vhost) const {
  const auto count = [](const Counts& counts, const std::string& name) {
    const auto found = counts.find(name);
    return found != counts.end() ? found->second : 0;
  };
  proto::CensusAnswer answer;
  answer.set_user_connections(count(user_connections_, user));
  answer.set_user_channels(count(user_channels_, user));
  answer.set_vhost_connections(count(vhost_connections_, vhost));
  return answer;
}

}  // namespace quorate::session
