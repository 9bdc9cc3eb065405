#include <array>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/log.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

Outcome BeginBackup(Call& call) {
  call.broker().backups.Begin(
      [held = call.shared_from_this()](const absl::StatusOr<cluster::BegunBackup>& begun) {
        if (!begun.ok()) return held->Answer(Unavailable(FromAbsl(begun.status().message())));
        LogInfo("user '", held->caller().name(), "' has begun a backup");
        held->Answer(ObjectResponse(
            [&](JsonWriter& out) {
              out.Member("id", begun->id);
              out.Member("bytes", begun->bytes);
            },
            201));
      });
  return kLater;
}

Outcome ReadPage(Call& call) {
  uint64_t number = 0;
  if (!absl::SimpleAtoi(call["page"], &number)) return NoSuchObject();
  call.broker().backups.Read(
      call["id"], number, [held = call.shared_from_this()](absl::StatusOr<std::string> page) {
        if (page.ok()) return held->Answer({200, *std::move(page), "application/octet-stream"});
        const std::string_view cause = FromAbsl(page.status().message());
        held->Answer(absl::IsNotFound(page.status()) ? ErrorResponse(404, "not_found", cause)
                                                     : Unavailable(cause));
      });
  return kLater;
}

constexpr Route WithTimeForACut(Route route) {
  route.time_limit = std::chrono::seconds(30);
  return route;
}

constexpr auto kBackupRoutes = std::to_array<Route>({
    WithTimeForACut(AboutNode({"POST", "backups", Role::kAdministrator, BeginBackup})),
    AboutNode({"GET", "backups/{id}/{page}", Role::kAdministrator, ReadPage}),
});

}  // namespace

std::span<const Route> BackupRoutes() { return kBackupRoutes; }

}  // namespace quorate::management
