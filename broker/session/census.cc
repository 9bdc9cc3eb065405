#include "broker/session/census.h"

#include <utility>

namespace quorate::session {
namespace {

template <typename Message>
bool ParseInto(Message& message, std::string_view bytes) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace

Census::Seat::Seat(Census& census, Kind kind, std::string user, std::string vhost)
    : census_(census), kind_(kind), user_(std::move(user)), vhost_(std::move(vhost)) {
  const std::scoped_lock lock(census_.mutex_);
  Count(1);
  counts_here_ = census_.CountsOf(user_, vhost_);
  node_connections_ = census_.connections_;
}

Census::Seat::~Seat() {
  const std::scoped_lock lock(census_.mutex_);
  Count(-1);
}

void Census::Seat::Count(int change) {
  const auto add = [change](Counts& counts, const std::string& name) {
    auto& count = counts[name];
    count += change;
    if (count == 0) counts.erase(name);
  };
  if (kind_ == Kind::kChannel) return add(census_.user_channels_, user_);
  add(census_.user_connections_, user_);
  add(census_.vhost_connections_, vhost_);
  census_.connections_ += change;
}

void Census::Seat::CountCluster(Loop& loop,
                                absl::AnyInvocable<void(const proto::CensusAnswer&)> done) const {
  proto::CensusQuestion question;
  question.set_asker(census_.identity_);
  question.set_user(user_);
  question.set_vhost(vhost_);
  census_.ask_(question.SerializeAsString(), [&loop, sum = counts_here_, done = std::move(done)](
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
