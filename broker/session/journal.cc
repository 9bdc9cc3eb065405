#include "broker/session/journal.h"

#include <algorithm>
#include <array>

#include "base/client_log.h"
#include "base/log_format.h"
#include "broker/catalog/topology/audit_trail.h"
#include "broker/catalog/topology/topology.h"
#include "broker/cluster/client/gateway.h"
#include "broker/fields/strings.h"
#include "broker/session/clients.h"

namespace quorate::session {
namespace {

// Between two entries, so that a flood of declarations adds few to the catalog's log.
constexpr Duration kJournalPause{100};
constexpr size_t kMostRoutinePerEntry = 64;
constexpr size_t kLongestDetail = 700;

void Shorten(proto::Act& act) {
  for (std::string* text : {act.mutable_user(), act.mutable_vhost(), act.mutable_name()})
    text->resize(fields::FitShortString(*text).size());
  if (act.detail().size() > kLongestDetail)
    act.set_detail(act.detail().substr(0, kLongestDetail) + "...");
}

void LogAct(LogLevel level, const proto::Act& act, bool is_limited) {
  if (!IsLogged(level)) return;
  const std::optional<uint64_t> left_out = is_limited ? TakeClientLine() : 0;
  if (!left_out) return;
  const std::string gap = *left_out == 0 ? "" : Text(*left_out);
  WriteLog(level, "audit",
           std::to_array<LogField>({{"action", act.action()},
                                    {"user", act.user()},
                                    {"from", act.from()},
                                    {"via", act.via()},
                                    {"vhost", act.vhost()},
                                    {"name", act.name()},
                                    {"outcome", act.outcome()},
                                    {"detail", act.detail()},
                                    {"lines_left_out", gap}}));
}

}  // namespace

void Journal::NoteLogin(std::string_view user, std::string_view from, std::string_view via,
                        const auth::Admission& admission) {
  const bool is_accepted = admission.verdict == auth::Verdict::kAccepted;
  const LogLevel level = is_accepted ? LogLevel::kDebug : LogLevel::kWarning;
  if (!IsLogged(level)) return;
  proto::Act act;
  act.set_action("login");
  act.set_user(std::string(user));
  act.set_from(std::string(from));
  act.set_via(std::string(via));
  act.set_outcome(is_accepted ? "done" : "refused");
  act.set_detail(admission.reason.empty() ? Explain(admission.verdict) : admission.reason);
  Shorten(act);
  LogAct(level, act, /*is_limited=*/!is_accepted);
}

void Journal::Note(proto::Act act, Weight weight) {
  Shorten(act);
  LogAct(weight == Weight::kFleeting ? LogLevel::kDebug : LogLevel::kInfo, act,
         weight == Weight::kAttempt);
  if (weight != Weight::kChange || clients_.gateway().version() < catalog::kAuditVersion) return;
  act.set_time_ms(clients_.loop().WallNow().time_since_epoch().count());
  act.set_node(clients_.options().node_name);
  const size_t most = act.is_routine() ? kMostRoutinePerEntry : catalog::AuditTrail::kKept;
  std::deque<proto::Act>& waiting = act.is_routine() ? routine_ : others_;
  waiting.push_back(std::move(act));
  if (waiting.size() > most) waiting.pop_front();
  Send();
}

void Journal::Send() {
  if (is_sending_ || (routine_.empty() && others_.empty())) return;
  is_sending_ = true;
  proto::TopologyCommand command;
  auto& acts = *command.mutable_record_acts()->mutable_acts();
  for (std::deque<proto::Act>* waiting : {&routine_, &others_}) {
    for (proto::Act& act : std::exchange(*waiting, {})) acts.Add(std::move(act));
  }
  std::stable_sort(acts.begin(), acts.end(), [](const proto::Act& left, const proto::Act& right) {
    return left.time_ms() < right.time_ms();
  });
  clients_.gateway().ChangeTopology(
      std::move(command), lifetime_.Guard([this](const proto::TopologyResult& /*result*/) {
        clients_.loop().PostAfter(kJournalPause, lifetime_.Guard([this] {
          is_sending_ = false;
          Send();
        }));
      }));
}

}  // namespace quorate::session
