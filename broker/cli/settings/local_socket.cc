#include "broker/cli/settings/local_socket.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "absl/strings/str_split.h"
#include "base/log.h"
#include "broker/management/http/http_client.h"

namespace quorate::cli {
namespace {

namespace fs = std::filesystem;

// A socket's whole path has at most 107 bytes.
constexpr size_t kMostOfName = 36;
constexpr size_t kLongestAddress = 30;

std::string FolderOf(uid_t user) { return Text("/dev/shm/quorate-", user); }

// Anyone can make a folder there, and would be sent what rabbitmqctl is given.
bool IsPrivateTo(uid_t user, const std::string& folder) {
  struct stat facts {};
  return lstat(folder.c_str(), &facts) == 0 && S_ISDIR(facts.st_mode) && facts.st_uid == user &&
         (facts.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

std::vector<fs::path> SocketsOf(uid_t user) {
  std::error_code ignored;
  if (!IsPrivateTo(user, FolderOf(user))) return {};
  return {fs::directory_iterator(FolderOf(user), ignored), fs::directory_iterator()};
}

}  // namespace

absl::StatusOr<std::string> PrepareLocalSocket(std::string_view node,
                                               const std::optional<Address>& http) {
  const std::string folder = FolderOf(geteuid());
  mkdir(folder.c_str(), S_IRWXU);
  if (!IsPrivateTo(geteuid(), folder))
    return Invalid("cannot have a folder ", folder, " that only this user can enter");
  for (const fs::path& socket : SocketsOf(geteuid())) {
    // A new one may be bound and not listening yet.
    std::error_code ignored;
    const bool is_new = fs::last_write_time(socket, ignored) >
                        fs::file_time_type::clock::now() - std::chrono::seconds(10);
    if (!is_new && !management::IsListening(socket)) fs::remove(socket, ignored);
  }
  const std::string address = http ? http->ToString() : "";
  return Text(folder, "/", node.substr(0, kMostOfName), ",",
              address.size() > kLongestAddress ? "" : address, ",", getpid());
}

std::vector<LocalSocket> FindLocalSockets() {
  std::vector<fs::path> paths = SocketsOf(geteuid());
  passwd entry{};
  passwd* service = nullptr;
  std::array<char, 4096> buffer{};
  if (geteuid() == 0 &&
      getpwnam_r("quorate", &entry, buffer.data(), buffer.size(), &service) == 0 &&
      service != nullptr) {
    for (const fs::path& path : SocketsOf(service->pw_uid)) paths.push_back(path);
  }
  std::vector<LocalSocket> sockets;
  for (const fs::path& path : paths) {
    const std::vector<std::string> parts = absl::StrSplit(path.filename().string(), ',');
    if (parts.size() == 3 && management::IsListening(path))
      sockets.push_back({path, parts[0], parts[1]});
  }
  return sockets;
}

bool IsOf(const LocalSocket& socket, std::string_view node) {
  return socket.node == node.substr(0, kMostOfName);
}

}  // namespace quorate::cli
