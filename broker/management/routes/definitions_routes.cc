#include <array>
#include <optional>
#include <string>
#include <utility>

#include "broker/catalog/topology/topology.h"
#include "broker/management/definitions/definitions.h"
#include "broker/management/http/multipart.h"
#include "broker/management/monitoring/endangered_queues.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

std::optional<std::string> OnlyVhost(const Call& call) {
  const std::string* vhost = call.Find("vhost");
  return vhost != nullptr ? std::optional(*vhost) : std::nullopt;
}

Outcome Export(Call& call) {
  return HttpResponse{200, ExportDefinitions(call.topology(), OnlyVhost(call),
                                             catalog::ClusterName(call.topology()))};
}

void WriteOutcome(JsonWriter& out, const ImportReport& report, bool dry_run) {
  out.Member("skipped", report.skipped);
  out.Member("warnings", report.warnings);
  if (!dry_run && report.changed_users.empty()) return;
  out.ArrayMember("changed_users", [&] {
    for (const ImportReport::ChangedUser& user : report.changed_users) {
      out.Value([&] {
        out.Member("name", user.name);
        out.Member("password", user.password);
        out.Member("tags", user.tags);
      });
    }
  });
}

void WriteCounts(JsonWriter& out, std::string_view member, const ImportReport::Counts& counts) {
  out.Member(member, [&] {
    for (const auto& count : counts) out.Member(count.first, count.second);
  });
}

Outcome AnswerImport(Call& call, absl::StatusOr<ImportReport> report, bool dry_run) {
  if (absl::IsInvalidArgument(report.status())) return BadRequest(report.status());
  if (!report.ok()) return Unavailable(FromAbsl(report.status().message()));
  if (!dry_run) {
    return ObjectResponse([&](JsonWriter& out) { WriteOutcome(out, *report, /*dry_run=*/false); });
  }
  const proto::SurveyQuestion question = QuestionAbout(report->endangered_queues);
  return call.Survey(question, [forecast = *std::move(report)](const ClusterView& view) {
    return ObjectResponse([&](JsonWriter& out) {
      WriteOutcome(out, forecast, /*dry_run=*/true);
      WriteCounts(out, "created", forecast.created);
      WriteCounts(out, "changed", forecast.changed);
      WriteEndangeredQueues(out, forecast.endangered_queues, view);
    });
  });
}

Outcome ImportFile(Call& call) {
  const HttpRequest& request = call.request();
  const auto file = UploadedFile(request.Header("content-type"), request.body, "file");
  if (!file.ok()) return BadRequest(file.status());
  const std::string_view flag = call.target().Parameter("dry_run").value_or("false");
  // A guess could import what was only to be tried.
  if (flag != "true" && flag != "false") return BadRequest("'dry_run' must be true or false");
  const bool dry_run = flag == "true";
  Broker& broker = call.broker();
  ImportDefinitions(*file, {OnlyVhost(call), dry_run}, broker.gateway, broker.admin,
                    broker.authenticator,
                    [held = call.shared_from_this(), dry_run](absl::StatusOr<ImportReport> report) {
                      Outcome outcome = AnswerImport(*held, std::move(report), dry_run);
                      if (outcome) held->Answer(*std::move(outcome));
                    });
  return kLater;
}

constexpr Route ImportRoute(std::string_view path) {
  Route route{"POST", path, Role::kAdministrator, ImportFile};
  route.raw_body = true;
  route.time_limit = std::chrono::minutes(5);
  return WithLargeBody(route);
}

constexpr auto kDefinitionRoutes = std::to_array<Route>({
    {"GET", "definitions", Role::kAdministrator, Export},
    {"GET", "definitions/{vhost}", Role::kAdministrator, Export},
    ImportRoute("definitions"),
    ImportRoute("definitions/{vhost}"),
});

}  // namespace

std::span<const Route> DefinitionRoutes() { return kDefinitionRoutes; }

}  // namespace quorate::management
