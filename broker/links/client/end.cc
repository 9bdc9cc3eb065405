#include "broker/links/client/end.h"

#include <algorithm>

#include "base/log.h"
#include "broker/amqp091/connection.h"
#include "broker/amqp10/connection.h"
#include "broker/auth/authenticator.h"
#include "broker/cluster/client/gateway.h"
#include "broker/links/client/amqp10_client.h"
#include "broker/net/pipe.h"

namespace quorate::links {
namespace {

constexpr Duration kFirstWait{100};
constexpr Duration kLogPeriod = std::chrono::minutes(1);

}  // namespace

uint64_t Surroundings::Random() const { return clients.gateway().Random(); }

void LinkContext::NoteFailure(std::string error) {
  constexpr size_t kMostLogged = 8;
  ++failures_;
  error_ = std::move(error);
  error_at_ = surroundings.loop().WallNow();
  if (Now() - logged_since_ > kLogPeriod) logged_.clear();
  if (logged_.size() == kMostLogged || std::ranges::count(logged_, error_) > 0) return;
  if (logged_.empty()) logged_since_ = Now();
  logged_.push_back(error_);
  LogWarning(title, " in vhost '", definition.vhost(), "': ", error_);
}

void LinkContext::Describe(proto::LinkStatus& status) const {
  status.set_moved(moved);
  status.set_failures(failures_);
  status.set_error(error_);
  status.set_error_at_ms(error_at_.time_since_epoch().count());
}

void Retry::OnFailure(std::string fault, bool at_once) {
  fault_ = fault;
  link_.NoteFailure(std::move(fault));
  const Instant now = link_.Now();
  if (at_once) {
    due_at_ = now;
  } else if (longest_wait_) {
    const bool has_been_well = now - due_at_ > kLogPeriod / 2;
    wait_ = std::max(has_been_well ? kFirstWait : std::min(2 * wait_, *longest_wait_), kFirstWait);
    // Many links that lose one broker should not all return to it at once.
    due_at_ = now + wait_ - Duration(link_.surroundings.Random() % (wait_.count() / 4));
  } else {
    due_at_ = Instant::max();
  }
}

End::End(LinkContext& link, std::vector<Address> addresses)
    : link_(link),
      addresses_(std::move(addresses)),
      current_(link.surroundings.Random() % addresses_.size()),
      retry_(link) {}

std::string End::Blame(std::string_view text) const { return Text(address().shown, ": ", text); }

void End::Advance() {
  if (peer_ != nullptr) peer_->Tick();
  if (peer() != nullptr) retry_.OnSuccess();
  if (peer_ != nullptr && peer_->ended()) Fail(std::exchange(peer_, nullptr)->failure());
  if (peer_ == nullptr && !is_dialing_ && retry_.IsDue()) Connect();
}

bool End::Close() {
  if (std::exchange(is_dialing_, false)) lifetime_.Reset();
  if (peer_ == nullptr) return true;
  peer_->Close();
  peer_->Tick();
  return peer_->ended();
}

void End::Connect() {
  const Surroundings& here = link_.surroundings;
  if (!address().is_local()) {
    is_dialing_ = true;
    return here.dialer.Dial(address().place,
                            lifetime_.Guard([this](absl::StatusOr<net::Dialed> dialed) {
                              OnDialed(std::move(dialed));
                            }));
  }
  session::Principal maker(here.topology(), link_.definition);
  if (maker.IsDeleted())
    return Fail(Text("its maker, user '", maker.name(), "', has been deleted. Put it again"));
  auto [own, served] = net::NewPipe(here.loop(), here.loop());
  const net::Link ends{
      {Text("link-", ++here.connections)}, {here.clients.options().node_name}, /*loopback=*/true};
  if (address().is_amqp10()) {
    amqp10::Connection::AcceptAs(
        std::move(maker), here.clients,
        {here.amqp.heartbeat_seconds, here.amqp.frame_max, here.amqp.channel_max},
        std::move(served), ends);
  } else {
    amqp091::Connection::AcceptAs(std::move(maker), here.clients, here.amqp, std::move(served),
                                  ends);
  }
  OnDialed(net::Dialed{std::move(own)});
}

void End::OnDialed(absl::StatusOr<net::Dialed> dialed) {
  is_dialing_ = false;
  if (!dialed.ok()) return Fail(FromAbsl(dialed.status().message()));
  const Surroundings& here = link_.surroundings;
  // Brokers admit guest from their own machine, where the maker is not.
  if (dialed->loopback && address().user == auth::kGuest && !address().is_external &&
      !session::Principal(here.topology(), link_.definition).HasTag(catalog::kAdministratorTag)) {
    return Fail("only an administrator's link may log in as guest on this machine");
  }
  ++generation_;
  if (address().is_amqp10()) {
    peer_ = std::make_unique<Amqp10Client>(
        here.loop(), here.budget, address(),
        Text(link_.title, " (", link_.site, ":", link_.definition.vhost(), ")"),
        std::move(dialed->socket), link_.wake);
    return;
  }
  auto client = std::make_unique<Client>(here.loop(), here.budget, address(), link_.title,
                                         std::move(dialed->socket), link_.wake);
  client_ = client.get();
  peer_ = std::move(client);
}

void End::Fail(std::string_view reason) {
  tried_ = (tried_ + 1) % addresses_.size();
  retry_.OnFailure(Blame(reason), /*at_once=*/tried_ != 0);
  current_ = (current_ + 1) % addresses_.size();
}

}  // namespace quorate::links
