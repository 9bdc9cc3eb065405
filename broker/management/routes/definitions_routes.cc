#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/log.h"
#include "broker/auth/gatekeeper.h"
#include "broker/catalog/topology/topology.h"
#include "broker/management/definitions/copying.h"
#include "broker/management/definitions/definitions.h"
#include "broker/management/definitions/plan.h"
#include "broker/management/http/multipart.h"
#include "broker/management/monitoring/endangered_queues.h"
#include "broker/management/routes/routes.h"

namespace quorate::management {
namespace {

std::optional<std::string> OnlyVhost(const Call& call) {
  const std::string* vhost = call.Find("vhost");
  return vhost != nullptr ? std::optional(*vhost) : std::nullopt;
}

HttpResponse WriteExport(const Call& call, const catalog::Topology& copy) {
  const std::optional<std::string> vhost = OnlyVhost(call);
  if (vhost && !copy.HasVhost(*vhost)) return NoSuchObject();
  const size_t most_bytes = call.broker().shares.export_text();
  std::string text = ExportDefinitions(copy, vhost, catalog::ClusterName(copy), most_bytes);
  if (text.size() <= most_bytes) return {200, std::move(text)};
  return BadRequest(Text("the export is larger than ", most_bytes >> 20,
                         " MiB: export one virtual host at a time, or raise --memory-limit"));
}

Outcome Export(Call& call) {
  const std::optional<std::string> vhost = OnlyVhost(call);
  const catalog::Topology& topology = call.topology();
  const size_t needed =
      2 * (vhost ? catalog::BytesOf(*topology.FindVhost(*vhost)) : topology.bytes());
  if (!call.HasRoom(needed)) return call.RetryWithRoom(needed + (needed / 8));
  CopyTopology(call.broker().gateway, call.broker().background, {vhost},
               [held = call.shared_from_this()](catalog::Topology copy) {
                 const size_t bytes = copy.bytes();
                 // The copy goes before the answer frees its room.
                 HttpResponse response = WriteExport(*held, catalog::Topology(std::move(copy)));
                 ReturnToSystem(bytes);
                 held->Answer(std::move(response));
               });
  return kLater;
}

void WriteOutcome(JsonWriter& out, const ImportReport& report, bool dry_run) {
  out.Member("skipped", report.skipped);
  out.Member("warnings", report.warnings);
  if (!report.notes.empty()) out.Member("notes", report.notes);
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

void WriteChanges(JsonWriter& out, const std::vector<ImportReport::Change>& changes) {
  out.ArrayMember("changes", [&] {
    for (const ImportReport::Change& change : changes) {
      out.Value([&] {
        out.Member("change", change.creates ? "created" : "changed");
        out.Member("kind", change.kind);
        out.Member("vhost", change.vhost);
        out.Member("name", change.name);
        out.Member("detail", change.detail);
      });
    }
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
      WriteChanges(out, forecast.changes);
      WriteEndangeredQueues(out, forecast.endangered_queues, view);
    });
  });
}

void FinishImport(Call& call, absl::StatusOr<ImportReport> report, bool dry_run) {
  if (Outcome outcome = AnswerImport(call, std::move(report), dry_run)) {
    call.Answer(*std::move(outcome));
  }
}

void OnRehearsed(const std::shared_ptr<Call>& call, bool dry_run, absl::StatusOr<ImportPlan> plan) {
  if (!plan.ok()) return FinishImport(*call, plan.status(), dry_run);
  if (dry_run) return FinishImport(*call, std::move(plan->report), dry_run);
  if (call->is_answered()) return;
  // The rest may take minutes, and needs only the steps.
  size_t bytes = 0;
  for (const ImportStep& step : plan->steps) bytes += sizeof(step) + step.command.ByteSizeLong();
  call->KeepOnlyRoom(bytes);
  call->EndTurn();
  ExecuteImport(*std::move(plan), call->broker().gateway, call->broker().admin,
                [call](absl::StatusOr<ImportReport> report) {
                  FinishImport(*call, std::move(report), /*dry_run=*/false);
                });
}

// Runs in the background. `file` is in the call's body.
void ReadAndRehearse(const std::shared_ptr<Call>& call, std::string_view file, bool dry_run) {
  Broker& broker = call->broker();
  const ImportOptions options{
      OnlyVhost(*call),
      dry_run,
      broker.shares.import_entries(),
      broker.definition_bytes,
      call->target().Flag("paused") ? ImportOptions::Paused::kAll : ImportOptions::Paused::kRemote,
      call->caller().name()};
  absl::StatusOr<ImportPlan> read = ReadDefinitions(file, options);
  call->DropBody();
  if (!read.ok()) return call->Answer(BadRequest(read.status()));
  for (ImportStep& step : read->steps) {
    step.command.set_actor(call->caller().name());
    if (step.command.put_user().name() != auth::kGuest) continue;
    read->report.notes = {broker.gatekeeper.options().guest_from_anywhere
                              ? "user 'guest' can log in from anywhere, since guest-from says so"
                              : "user 'guest' can log in only from a node's own machine. Give "
                                "applications another user, or set guest-from to anywhere"};
  }
  RehearseImport(*std::move(read), options,
                 {broker.gateway, broker.gatekeeper.passwords(), broker.background},
                 std::bind_front(OnRehearsed, call, dry_run));
}

Outcome ImportFile(Call& call) {
  const HttpRequest& request = call.request();
  // The file as text, as members, as steps and in the copy, and the rest of that copy.
  const size_t needed = (12 * request.body.size()) + call.topology().bytes();
  if (!call.HasRoom(needed)) return call.RetryWithRoom(needed + (needed / 8));
  const auto file = UploadedFile(request.Header("content-type"), request.body, "file");
  if (!file.ok()) return BadRequest(file.status());
  call.broker().background.Post(std::bind_front(ReadAndRehearse, call.shared_from_this(), *file,
                                                call.target().Flag("dry_run")));
  return kLater;
}

constexpr Route ImportRoute(std::string_view path) {
  Route route{"POST", path, Role::kAdministrator, ImportFile};
  route.raw_body = true;
  route.time_limit = std::chrono::minutes(5);
  return WithDryRun(WithLargeBody(InTurn(route, Line::kCopies)));
}

constexpr auto kDefinitionRoutes = std::to_array<Route>({
    InTurn({"GET", "definitions", Role::kAdministrator, Export}, Line::kCopies),
    InTurn({"GET", "definitions/{vhost}", Role::kAdministrator, Export}, Line::kCopies),
    InTurn({"GET", "all-configuration", Role::kAdministrator, Export}, Line::kCopies),
    ImportRoute("all-configuration"),
    ImportRoute("definitions"),
    ImportRoute("definitions/{vhost}"),
});

}  // namespace

std::span<const Route> DefinitionRoutes() { return kDefinitionRoutes; }

}  // namespace quorate::management
