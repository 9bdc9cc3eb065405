#include "broker/cli/commands/serve_command.h"

#include <unistd.h>

#include <iostream>

#include "absl/strings/str_split.h"
#include "broker/cli/commands/table.h"

namespace quorate::cli {
namespace {

Strings ReadEnvironment() {
  Strings environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    environment.insert(
        std::pair<std::string, std::string>(absl::StrSplit(*entry, absl::MaxSplits('=', 1))));
  }
  return environment;
}

std::string FormatChoices(const std::vector<Choice>& choices) {
  std::vector<Row> rows = {{"SETTING", "VALUE", "FROM"}};
  for (const Choice& choice : choices) {
    const bool is_secret = choice.setting->kind == Setting::Kind::kPassword;
    rows.push_back(
        {std::string(choice.setting->name), is_secret ? "(hidden)" : choice.value, choice.origin});
  }
  return FormatTable(rows);
}

std::vector<std::string> FindRisks(const Configuration& configuration) {
  std::vector<std::string> risks;
  const std::optional<Address>& cluster = configuration.cluster_listen;
  if (cluster && !cluster->IsLoopback() &&
      configuration.cluster_encryption == raft::Encryption::kOff) {
    risks.push_back(Text("the cluster listener on ", cluster->ToString(),
                         " has no TLS: whoever can watch its traffic can read messages and pose "
                         "as a node. See --cluster-encryption"));
  }
  if (configuration.sign_on.guest_from_anywhere) {
    risks.emplace_back(
        "guest may log in from anywhere. Unless its password has been changed, so may anyone");
  } else if (configuration.administrator.user == "guest") {
    risks.emplace_back("the user guest works only from loopback. Give --admin-user another name");
  }
  if (const std::string& user = configuration.clients.anonymous_user; !user.empty()) {
    risks.push_back(Text("whoever reaches a port for MQTT or STOMP has the rights of ", user,
                         ", without a password. See --anonymous-user"));
  }
  if (configuration.sign_on.directory.tls == auth::DirectoryTls::kOff) {
    risks.emplace_back("--ldap-tls is off, so passwords go to ldap:// servers as plain text");
  }
  return risks;
}

}  // namespace

absl::Status ServeCommand::Run(const Strings& flags, const std::string& file, bool only_check) {
  const Sources sources{flags, ReadEnvironment(), file};
  const absl::StatusOr<std::vector<Choice>> choices = Apply(sources, settings_);
  SetLogFormat(configuration_.log_format);
  SetLogLevel(configuration_.log_level);
  // First, since it may be why something is missing.
  for (const std::string& slip : FindMisspeltVariables(sources.environment, settings_)) {
    LogWarning(slip);
  }
  if (!choices.ok()) return choices.status();
  if (absl::Status complete = Complete(configuration_); !complete.ok()) return complete;
  if (absl::Status loaded = daemon_.Load(configuration_); !loaded.ok()) return loaded;
  for (const std::string& risk : FindRisks(configuration_)) LogWarning(risk);

  if (!only_check) daemon_.Run();
  std::cout << FormatChoices(*choices);
  return absl::OkStatus();
}

}  // namespace quorate::cli
