#pragma once

#include <map>

#include "broker/cli/migration/migrate.h"
#include "broker/cli/migration/side.h"

namespace quorate::cli::migration {

struct Migration {
  Side quorate;
  Side rabbitmq;
  const Options& options;
  // As the command line has it.
  std::optional<std::string> only_vhost;
  std::vector<std::string> vhosts;
};

void Check(Migration& migration);
void Copy(Migration& migration);
void Bridge(Migration& migration);
// Brings each stream up to what RabbitMQ has now, with its offsets, times and stored offsets.
void CopyStreams(Migration& migration);
void CopyStreams(Migration& migration, const std::string& vhost);
void ShowBridges(Migration& migration);
void Finish(Migration& migration);
void Undo(Migration& migration);
void AbandonBridges(Side& quorate, const std::optional<std::string>& only_vhost);

// --- Their parts.

// RabbitMQ's, as far as they should come along. `warnings` says what was left out.
Json DefinitionsToCopy(Migration& migration);
// Shovels and upstreams arrive paused. Returns the report.
Json Import(Side& quorate, const Json& definitions, bool dry_run);
// Copies the exchanges, queues and bindings that RabbitMQ's clients have made since. Returns
// whether there was a new queue.
bool CopyLateTopology(Migration& migration);

// By virtual host, as /api/links shows them.
std::map<std::string, Json> FindBridges(Side& quorate,
                                        const std::optional<std::string>& only_vhost);
// Starts those that came paused with a backup.
void WakeBridges(Side& quorate, const std::map<std::string, Json>& bridges);
// Empty unless it is failing.
std::string TroubleOf(const Json& bridge);
// The user, queues and exchanges that a bridge has had there.
void RemoveFromRabbitMq(Side& rabbitmq, const std::string& vhost);

}  // namespace quorate::cli::migration
