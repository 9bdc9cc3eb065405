#include "broker/daemon/keyring.h"

#include <pthread.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/files.h"
#include "broker/cli/settings/secrets.h"
#include "broker/cli/settings/values.h"

namespace quorate::daemon {
namespace {

constexpr Duration kPollPeriod{500};

constexpr size_t kLargestKeyFile = 1 << 20;

// Of FILE or ID=FILE.
std::string FileOf(const std::string& entry) { return entry.substr(entry.find('=') + 1); }

std::vector<std::string> PathsOf(const tls::Files& files) {
  return {files.certificate, files.key, files.authorities};
}

}  // namespace

Keyring::Keyring(const cli::Configuration& configuration)
    : configuration_(configuration), amqps_(configuration.client_certificate.value()) {}

absl::Status Keyring::Load() {
  absl::Status status;
  if (!configuration_.client_tls.certificate.empty()) {
    status.Update(watcher_.Add("the certificates for clients", PathsOf(configuration_.client_tls),
                               [this] { return LoadClientTls(); }));
  }
  std::vector<std::string> key_files;
  std::ranges::transform(configuration_.sign_on.tokens.key_files, std::back_inserter(key_files),
                         FileOf);
  if (!key_files.empty())
    status.Update(
        watcher_.Add("the keys for tokens", key_files, [this] { return LoadSigningKeys(); }));
  if (!configuration_.cluster_listen) return status;
  network_options_.listen_address = configuration_.cluster_listen->ToString();
  network_options_.advertised_address = configuration_.node.address;
  network_options_.encryption = configuration_.cluster_encryption;
  if (!configuration_.cluster_secret_file.empty()) {
    status.Update(watcher_.Add("the cluster secret", {configuration_.cluster_secret_file},
                               [this] { return LoadClusterSecrets(); }));
  }
  if (!configuration_.cluster_tls.certificate.empty()) {
    status.Update(watcher_.Add("the certificates for other nodes",
                               PathsOf(configuration_.cluster_tls),
                               [this] { return LoadClusterTls(); }));
  }
  return status;
}

void Keyring::StartReloading(raft::GrpcNetwork* network) {
  network_ = network;
  // On a thread of its own, since a file system may hang.
  thread_ = std::jthread([this](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "keyring");
    for (; !stop.stop_requested(); std::this_thread::sleep_for(kPollPeriod)) watcher_.Poll();
  });
}

// An expired or unfit certificate is only a warning, here and below: the node's other listeners
// still work, and a reload cures it.
absl::Status Keyring::LoadClientTls() {
  const auto credentials = tls::ReadCredentials(configuration_.client_tls);
  if (!credentials.ok()) return credentials.status();
  for (tls::ServerContext* context : {&amqps_, &https_}) {
    const absl::StatusOr<WallTime> expiry = context->Use(*credentials);
    if (!expiry.ok()) return expiry.status();
    client_expiry_ = *expiry;
  }
  if (client_expiry_.load() < std::chrono::floor<Duration>(std::chrono::system_clock::now())) {
    LogWarning("clients will refuse ", credentials->files.certificate, ": it has expired");
  }
  return absl::OkStatus();
}

absl::Status Keyring::LoadClusterTls() {
  const auto credentials = tls::ReadCredentials(configuration_.cluster_tls);
  if (!credentials.ok()) return credentials.status();
  const absl::StatusOr<tls::Context> context = tls::MakeContext(*credentials);
  if (!context.ok()) return context.status();
  const std::string host = cli::ParseAddress(configuration_.node.address).value().host;
  if (const absl::Status fit = tls::CheckFitForPeers(*context, host); !fit.ok()) {
    LogWarning("other nodes will refuse ", credentials->files.certificate, ": ", fit.message());
  }
  const absl::StatusOr<std::string> anchors = tls::MarkAuthoritiesTrusted(*credentials);
  if (!anchors.ok()) return anchors.status();
  cluster_expiry_ = context->expires;
  network_options_.tls = {credentials->certificate, credentials->key, *anchors};
  if (network_ != nullptr) network_->SetCertificates(*network_options_.tls);
  return absl::OkStatus();
}

absl::Status Keyring::LoadSigningKeys() {
  auth::KeySet all;
  for (const std::string& entry : configuration_.sign_on.tokens.key_files) {
    const std::string file = FileOf(entry);
    const absl::StatusOr<std::string> text = ReadTextFile(file, kLargestKeyFile);
    if (!text.ok()) return cli::From("--oauth-key-files", text.status());
    absl::StatusOr<auth::KeySet> keys = auth::ParseKeyFile(*text);
    if (!keys.ok()) return cli::From(file, keys.status());
    for (auth::SigningKey& key : *keys) {
      if (file != entry) key.id = entry.substr(0, entry.find('='));
      all.push_back(std::move(key));
    }
  }
  signing_keys_.SetFromFiles(std::move(all));
  return absl::OkStatus();
}

absl::Status Keyring::LoadClusterSecrets() {
  auto secrets = cli::ReadClusterSecrets(configuration_.cluster_secret_file);
  if (!secrets.ok()) return cli::From("--cluster-secret-file", secrets.status());
  network_options_.secrets = *std::move(secrets);
  if (network_ != nullptr) network_->SetSecrets(network_options_.secrets);
  return absl::OkStatus();
}

}  // namespace quorate::daemon
