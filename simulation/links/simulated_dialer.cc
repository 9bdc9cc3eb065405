#include "simulation/links/simulated_dialer.h"

#include "broker/auth/grants.h"
#include "broker/net/pipe.h"
#include "simulation/workload/client_host.h"

namespace quorate::simulation {

namespace {

// Before it breaks it is deaf for a while, so that confirms and deliveries are lost.
class FrailSocket final : public net::Socket {
 public:
  explicit FrailSocket(std::unique_ptr<net::Socket> whole) : whole_(std::move(whole)) {}

  void BreakAfter(World& world, Loop& loop, Duration life, Duration deafness) {
    loop.PostAfter(life, lifetime_.Guard([this] {
      is_deaf_ = true;
      whole_->SetReading(false);
    }));
    loop.PostAfter(life + deafness, lifetime_.Guard([this, &world] {
      world.Count("fault: broken connection");
      whole_.reset();
      if (observer_ != nullptr) observer_->OnDisconnected();
    }));
  }

  void Start(net::SocketObserver& observer) override { whole_->Start(*(observer_ = &observer)); }
  size_t Write(std::string_view bytes) override {
    return whole_ != nullptr ? whole_->Write(bytes) : 0;
  }
  void SetReading(bool reading) override {
    if (!is_deaf_) whole_->SetReading(reading);
  }
  bool IsPeerGone() override { return whole_ == nullptr || whole_->IsPeerGone(); }
  std::optional<tls::SessionInfo> DescribeTls() const override { return std::nullopt; }

 private:
  std::unique_ptr<net::Socket> whole_;
  net::SocketObserver* observer_ = nullptr;
  bool is_deaf_ = false;
  Lifetime lifetime_;
};

}  // namespace

const amqp091::Options& SimulatedDialer::options() {
  static const amqp091::Options kOptions;
  return kOptions;
}

void SimulatedDialer::ServeAmqp(session::LoopClients& clients,
                                std::unique_ptr<net::Socket> socket) {
  const auto grants = std::make_shared<auth::Grants>(auth::Grants::Everything("stranger"));
  amqp091::Connection::AcceptAs({clients.topology(), grants}, clients, options(), std::move(socket),
                                {});
}

void SimulatedDialer::Dial(const net::Destination& /*destination*/, Callback done) {
  const std::vector<ClientHost*> hosts = hosts_();
  const ClientHost* host = hosts.empty() ? nullptr : world_.Pick(hosts);
  if (host == nullptr || !host->accepts_clients())
    return loop_.Post(
        [done = std::move(done)]() mutable { done(absl::UnavailableError("connection refused")); });

  session::LoopClients& clients = host->loop_clients();
  auto [own, served] = net::NewPipe(loop_, clients.loop());
  clients.loop().Post([&clients, serve = front_end_, socket = std::move(served)]() mutable {
    if (clients.takes_connections()) serve(clients, std::move(socket));
  });
  loop_.Post([this, done = std::move(done), own = std::move(own)]() mutable {
    auto socket = std::make_unique<FrailSocket>(std::move(own));
    const Micros life = world_.AnyScale(20ms, 30s);
    if (world_.now() + life < breaks_until_) {
      socket->BreakAfter(world_, loop_, std::chrono::floor<Duration>(life),
                         std::chrono::floor<Duration>(world_.Between(5ms, 300ms)));
    }
    done(net::Dialed{std::move(socket)});
  });
}

}  // namespace quorate::simulation
