#include "broker/cli/settings/sources.h"

#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>
#include <numeric>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "broker/cli/settings/rabbitmq_conf.h"
#include "broker/cli/settings/values.h"

namespace quorate::cli {
namespace {

using Kind = Setting::Kind;
using Choices = std::map<const Setting*, Choice>;

constexpr size_t kLongestFile = 1 << 20;
constexpr std::string_view kVariablePrefix = "QUORATE_";

std::string Dashed(std::string_view name) {
  return absl::StrReplaceAll(ToAbsl(name), {{"_", "-"}});
}

size_t EditDistance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

absl::Status SyntaxError(const std::string& path, const std::string& text,
                         const toml::parse_error& error) {
  const size_t line = error.source().begin.line;
  const std::vector<absl::string_view> lines = absl::StrSplit(text, '\n');
  // The library quotes what it could not read.
  const bool is_secret = line >= 1 && line <= lines.size() &&
                         (absl::StrContains(absl::AsciiStrToLower(lines[line - 1]), "pass") ||
                          absl::StrContains(lines[line - 1], "client-secret"));
  return Invalid(path, ", line ", line, ": ",
                 is_secret ? "this is not valid TOML. Give the key once, with its value in 'quotes'"
                           : error.description());
}

bool IsList(Kind kind) {
  return kind == Kind::kList || kind == Kind::kRules || kind == Kind::kPaths;
}

const char* SeparatorOf(Kind kind) { return kind == Kind::kRules ? ";" : ","; }

// Each item is FILE or NAME=FILE.
std::string WithPathsFrom(const std::filesystem::path& folder, const std::string& list) {
  std::string resolved;
  for (const absl::string_view item : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    const size_t start = item.find('=') + 1;
    resolved += Text(resolved.empty() ? "" : ",", item.substr(0, start),
                     (folder / FromAbsl(absl::StripAsciiWhitespace(item.substr(start)))).string());
  }
  return resolved;
}

absl::StatusOr<std::string> ValueOf(const toml::node& node, Kind kind) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer(); number != nullptr && kind == Kind::kNumber) {
    return Text(number->get());
  }
  if (const toml::array* items = node.as_array(); items != nullptr && IsList(kind)) {
    std::string list;
    for (const toml::node& item : *items) {
      if (!item.is_string()) return Invalid("each item must be a string in quotes");
      list += Text(list.empty() ? "" : SeparatorOf(kind), item.as_string()->get());
    }
    return list;
  }
  return Invalid("the value must be ", kind == Kind::kNumber ? "a whole number or " : "",
                 IsList(kind) ? "an array or " : "", "a string in quotes");
}

// What a shell, an editor or `echo` leaves around a value is no part of it.
std::string Trimmed(std::string value, Kind kind) {
  if (kind != Kind::kPassword) absl::StripAsciiWhitespace(&value);
  while (value.ends_with('\n') || value.ends_with('\r')) value.pop_back();
  return value;
}

absl::Status UnknownKey(std::string_view key, const toml::node& node,
                        std::span<const Setting> settings) {
  if (node.is_table() || node.is_array_of_tables()) {
    return Invalid("there are no sections; every setting is a key at the top level");
  }
  const Setting* similar = FindSimilar(key, settings);
  return Invalid("there is no such setting. ", similar != nullptr
                                                   ? Text("Did you mean ", similar->name, "?")
                                                   : "'quorate serve --help' lists them");
}

absl::StatusOr<Choices> ReadToml(const std::string& path, std::span<const Setting> settings) {
  const absl::StatusOr<std::string> saved = ReadTextFile(path, kLongestFile);
  if (!saved.ok()) return From("--config", saved.status());
  const std::string text = absl::StrReplaceAll(*saved, {{"\r\n", "\n"}, {"\r", "\n"}});
  if (IsForRabbitMq(path, text)) {
    return Invalid(path, " is in RabbitMQ's format. Convert it with 'quorate convert ", path,
                   " > quorate.toml', and give --config the result");
  }
  toml::table table;
  try {
    table = toml::parse(text);
  } catch (const toml::parse_error& error) {
    return SyntaxError(path, text, error);
  }

  Choices choices;
  for (const auto& [key, node] : table) {
    const std::string origin = Text(path, ", line ", key.source().begin.line, ", ", key.str());
    const auto setting = std::ranges::find(settings, Dashed(key.str()), &Setting::name);
    if (setting == settings.end()) return From(origin, UnknownKey(key.str(), node, settings));
    const absl::StatusOr<std::string> written = ValueOf(node, setting->kind);
    if (!written.ok()) return From(origin, written.status());
    std::string value = Trimmed(*written, setting->kind);
    if (setting->kind == Kind::kPath && !value.empty()) {
      value = (std::filesystem::path(path).parent_path() / value).string();
    }
    if (setting->kind == Kind::kPaths)
      value = WithPathsFrom(std::filesystem::path(path).parent_path(), value);
    const auto [earlier, is_new] = choices.insert({&*setting, {&*setting, value, origin}});
    if (!is_new) return Invalid(origin, ": it repeats ", earlier->second.origin);
  }
  return choices;
}

// An empty variable counts as unset, since templates make them so.
std::optional<Choice> FromEnvironment(const Strings& environment, const Setting& setting) {
  for (const std::string& name : {setting.Variable(), std::string(setting.rabbitmq_variable)}) {
    const auto found = environment.find(name);
    if (name.empty() || found == environment.end()) continue;
    std::string value = Trimmed(found->second, setting.kind);
    if (!value.empty()) return Choice{&setting, std::move(value), name};
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::vector<Choice>> Apply(const Sources& sources,
                                          std::span<const Setting> settings) {
  absl::StatusOr<Choices> in_file =
      sources.file.empty() ? Choices() : ReadToml(sources.file, settings);
  if (!in_file.ok()) return in_file.status();
  std::vector<Choice> choices;
  absl::Status first_error;
  for (const Setting& setting : settings) {
    std::optional<Choice> choice = FromEnvironment(sources.environment, setting);
    if (const auto flag = sources.flags.find(setting.name); flag != sources.flags.end()) {
      choice = {&setting, Trimmed(flag->second, setting.kind), setting.Flag()};
    }
    if (!choice && in_file->contains(&setting)) choice = in_file->at(&setting);
    if (!choice) continue;
    // An empty path would quietly turn off what it was meant to turn on.
    const bool is_missing = choice->value.empty() && setting.kind == Kind::kPath;
    const absl::Status status = is_missing ? Invalid("it is empty") : setting.set(choice->value);
    // It goes on, so that --log-format applies to the error too.
    first_error.Update(From(choice->origin, status));
    choices.push_back(*std::move(choice));
  }
  if (!first_error.ok()) return first_error;
  return choices;
}

std::vector<std::string> FindMisspeltVariables(const Strings& environment,
                                               std::span<const Setting> settings) {
  std::vector<std::string> warnings;
  for (const auto& [name, value] : environment) {
    if (!name.starts_with(kVariablePrefix)) continue;
    const Setting* similar = FindSimilar(name.substr(kVariablePrefix.size()), settings);
    if (similar != nullptr && similar->Variable() != name) {
      warnings.push_back(Text("ignoring ", name, ". Did you mean ", similar->Variable(), "?"));
    }
  }
  return warnings;
}

const Setting* FindSimilar(std::string_view name, std::span<const Setting> settings) {
  const std::string plain = absl::AsciiStrToLower(Dashed(name));
  const auto distance = [&](const Setting& setting) { return EditDistance(plain, setting.name); };
  const auto nearest = std::ranges::min_element(settings, {}, distance);
  return distance(*nearest) <= nearest->name.size() / 4 ? &*nearest : nullptr;
}

}  // namespace quorate::cli
