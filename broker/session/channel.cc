#include "broker/session/channel.h"

#include "base/log.h"
#include "broker/session/herald.h"
#include "broker/session/transaction.h"

namespace quorate::session {

Channel::Channel(Session& session, uint16_t number, Observer& observer)
    : session_(session),
      number_(number),
      observer_(observer),
      vhost_tally_(session.tally()),
      counted_(vhost_tally_.channels),

      consumers_(*this) {
  session.AddChannel(number, *this);
}

Channel::~Channel() {
  if (!released_) session_.RemoveChannel(number_);
}

void Channel::Admit(Task done) {
  if (!Permits(session_.CheckRoomToGrow())) return;
  const Principal& principal = session_.rights().principal();
  LoopClients& clients = session_.clients();
  Census::Arrival arrival{.user = principal.name(), .vhost = session_.vhost()};
  seat_.emplace(clients.census(), Census::Seat::Kind::kChannel, arrival);
  counted_.Set(1);
  ++vhost_tally_.channels_opened;
  clients.herald().AnnounceChannel(session_, number_, "created");

  const catalog::User* user = principal.FindUser();
  if (user == nullptr || !user->limits.max_channels) return done();
  auto judge = [this, &principal, limit = *user->limits.max_channels,
                done = std::move(done)](const proto::CensusAnswer& counts) mutable {
    if (counts.user_channels() <= limit) return done();
    Fail({Error::Kind::kNotAllowed,
          Text("number of channels opened for user '", principal.name(),
               "' has reached the maximum allowed user limit of (", limit, ")")});
  };
  clients.census().CountCluster(arrival, clients.loop(), Await(std::move(judge)));
}

bool Channel::Route(Publication& publication) {
  LoopClients& clients = session_.clients();
  if (!aim_->empty()) return Permits(clients.router().Aim(session_.rights(), *aim_, publication));
  if (!Permits(session_.Route(publication, consumers_.reply_to()))) return false;
  if (session_.gate().IsDiverted())
    clients.router().Divert(clients.topology(), session_.vhost(), publication);
  return true;
}

void Channel::Aim(std::string_view queue) {
  if (!session_.gate().is_bridge())
    return Fail({Error::Kind::kAccessRefused, "only a migration may publish past the exchanges"});
  aim_ = Shared(std::string(queue));
}

void Channel::Publish(const Publication& publication) {
  transaction_ ? transaction_->Add(publication) : producer().Publish(publication);
}

void Channel::Settle(uint64_t tag, bool multiple, Outcome outcome) {
  consumers_.Take(tag, multiple, [&](const TagRun& run) {
    transaction_ ? transaction_->Add(run, outcome) : consumers_.Settle(run, outcome);
  });
}

bool Channel::StartConfirming() {
  if (transaction_) return Permits(PreconditionFailed("cannot switch from tx to confirm mode"));
  confirming_ = true;
  return true;
}

void Channel::StartTransactions(Task done) {
  if (confirming_) {
    return Fail(PreconditionFailed("cannot switch from confirm to tx mode"));
  }
  if (!transaction_) transaction_ = std::make_unique<Transaction>(*this);
  // What became of earlier messages must not fail the first commit.
  producer().AwaitApplied();
  AfterWaits([this, done = std::move(done)]() mutable {
    producer().TakeRefusal();
    done();
  });
}

bool Channel::CheckTransactional() {
  return transaction_ != nullptr || Permits(PreconditionFailed("channel is not transactional"));
}

void Channel::Commit(Task done) {
  if (CheckTransactional()) transaction_->Commit(std::move(done));
}

bool Channel::Rollback() {
  if (!CheckTransactional()) return false;
  transaction_->Rollback();
  return true;
}

void Channel::AfterWaits(Task then) {
  if (!waiting()) return then();
  after_waits_.push_back(std::move(then));
}

void Channel::EndWait() {
  CHECK(waits_ > 0);
  --waits_;
  Wake();
  while (!waiting() && !after_waits_.empty()) {
    Task then = std::move(after_waits_.front());
    after_waits_.pop_front();
    then();
  }
}

void Channel::Advance() {
  if (producer_) producer_->SendConfirms();
  if (!released_) consumers_.Advance();
}

void Channel::Tick(Instant now) {
  if (!tally_) return;
  if (past_ == nullptr)
    past_ = std::make_unique<RecentPast<MessageTally>>(now - LoopClients::kTick);
  past_->Follow(now, tally_.Get());
}

void Channel::Shrink() {
  if (producer_) producer_->Shrink();
  if (after_waits_.empty()) after_waits_.clear();
}

void Channel::Release() {
  CHECK(!waiting() && !released_);
  released_ = true;
  session_.RemoveChannel(number_);
  consumers_.Release();
  if (seat_) session_.clients().herald().AnnounceChannel(session_, number_, "closed");
  if (producer_) producer_->AwaitApplied();
}

bool Channel::CheckUnfinishedBytes() {
  if (session_.usage().unfinished <= kMaxUnfinishedBytes) return true;
  Fail(
      {Error::Kind::kTooMuchHeld, Text("unfinished messages and open transactions are larger than ",
                                       kMaxUnfinishedBytes, " bytes")});
  return false;
}

void Channel::Describe(proto::ChannelReport& report) const {
  report.set_number(number_);
  report.set_confirm(confirming_);
  (tally_ ? *tally_ : MessageTally()).Describe(*report.mutable_messages());
  if (past_ != nullptr) {
    past_->counts().Describe(*report.mutable_earlier_messages());
    report.set_earlier_ms(past_->AgeAt(session_.clients().loop().Now()).count());
  }
  if (producer_) producer_->Describe(report);
  consumers_.Describe(report);
  if (transaction_) transaction_->Describe(report);
}

Client::Next Request::TakeTurn() {
  if (finished_) return Next::kDestroy;
  channel_.Advance();
  session_.UpdateSluice();
  return Next::kWait;
}

void Request::Abort(std::string_view /*reason*/) {
  finished_ = true;
  RequestTurn();
}

void Request::Finish(Task then) {
  // Nobody may be waiting for the answer by the time that an alarm ends.
  session_.sluice().Hurry();
  channel_.AfterWaits([this] { channel_.Release(); });
  channel_.AfterWaits([this, then = std::move(then)]() mutable {
    then();
    finished_ = true;
    RequestTurn();
  });
}

void Request::OnFailed(const Error& error, bool /*prompted*/) {
  if (!failure_) failure_ = error;
}

}  // namespace quorate::session
