#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

// Code that reads bytes from outside, in the form that a fuzzer needs. Run from the project's root.

namespace quorate::fuzzing {

struct Target {
  std::string_view name;
  // Returns whether the input was valid. A finding is a crash, a failed CHECK or a hang.
  bool (*run)(std::string_view input);
  // Valid inputs to start from.
  std::vector<std::string> (*seeds)();
};

extern const Target kFrames;
extern const Target kFieldTables;
extern const Target kConnection;
extern const Target kBatches;
extern const Target kSegments;
extern const Target kDefinitions;
extern const Target kLinkClient;
extern const Target kStreamConnection;
extern const Target kStreamEntries;
extern const Target kAmqp10Connection;
extern const Target kAmqp10Messages;
extern const Target kSqlFilters;
extern const Target kStompFrames;
extern const Target kStompConnection;
extern const Target kMqttPackets;
extern const Target kMqttConnection;

inline constexpr std::array kTargets = {
    &kFrames,        &kFieldTables,      &kConnection,     &kBatches,
    &kSegments,      &kDefinitions,      &kLinkClient,     &kStreamConnection,
    &kStreamEntries, &kAmqp10Connection, &kAmqp10Messages, &kSqlFilters,
    &kStompFrames,   &kStompConnection,  &kMqttPackets,    &kMqttConnection};

// An input with several parts has a separator between them, since a length would seldom survive a
// mutation.
std::vector<std::string_view> SplitParts(std::string_view input);
std::string JoinParts(const std::vector<std::string>& parts);

// With a value of every type.
std::string SampleTable();

}  // namespace quorate::fuzzing
