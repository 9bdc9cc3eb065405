#include <array>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/log.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

Outcome BeginBackup(Call& call) {
  const std::string id = Text(absl::Hex(call.broker().gateway.Random()));
  if (!call.broker().backups.Begin(id)) {
    return Unavailable(Text("this node already has ", Backups::kMost, " backups in progress"));
  }
  LogInfo("user '", call.caller().name(), "' has begun a backup");
  return ObjectResponse([&](JsonWriter& out) { out.Member("id", id); }, 201);
}

Outcome ReadPage(Call& call) {
  uint64_t page = 0;
  const auto answer = [held = call.shared_from_this()](std::string bytes) {
    held->Answer({200, std::move(bytes), "application/octet-stream"});
  };
  if (absl::SimpleAtoi(call["page"], &page) &&
      call.broker().backups.Read(call["id"], page, answer)) {
    return kLater;
  }
  return ErrorResponse(404, "not_found",
                       "the backup has ended, or belongs to another node, or that page is not its "
                       "next. Begin again, on the address of one node");
}

constexpr auto kBackupRoutes = std::to_array<Route>({
    AboutNode({"POST", "backups", Role::kAdministrator, BeginBackup}),
    AboutNode({"GET", "backups/{id}/{page}", Role::kAdministrator, ReadPage}),
});

}  // namespace

std::span<const Route> BackupRoutes() { return kBackupRoutes; }

}  // namespace quorate::management
