#include "broker/management/definitions/startup.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/log.h"
#include "broker/catalog/testing/commands.h"
#include "broker/catalog/topology/import_record.h"

namespace quorate::management {
namespace {

namespace commands = catalog::test;

std::string CapFile(int length, std::string_view more = "") {
  return Text(R"({"policies": [{"vhost": "/", "name": "cap", "pattern": "", )",
              R"("definition": {"max-length": )", length, "}}]", more, "}");
}

std::string UserFile(std::string_view password, std::string_view tags) {
  return Text(R"({"users": [{"name": "ada", "password": ")", password, R"(", "tags": ")", tags,
              R"("}]})");
}

constexpr std::string_view kJobs = R"(, "queues": [{"vhost": "/", "name": "jobs"}])";

class StartupTest : public ::testing::Test {
 protected:
  absl::StatusOr<StartupPlan> Plan(std::string_view node, std::string_view text) {
    return PlanStartup(StartupFile::Read(text).value(), node, auth::Hashing::kSha256,
                       topology_.Copy());
  }

  // Returns whether every step was accepted.
  bool Execute(const ImportPlan& plan, size_t first = 0, size_t end = SIZE_MAX) {
    for (size_t i = first; i < std::min(end, plan.steps.size()); ++i) {
      proto::TopologyCommand command = plan.steps[i].command;
      if (const auto& entries = plan.steps[i].entries) *command.mutable_file_entries() = *entries;
      if (command.has_declare_queue()) {
        *command.mutable_declare_queue()->mutable_address() = catalog::ToProto(NewRef());
      }
      if (topology_.Apply(command).code() != 0) return false;
    }
    return true;
  }

  StartupPlan Start(std::string_view node, std::string_view text) {
    StartupPlan plan = Plan(node, text).value();
    EXPECT_TRUE(Execute(plan.import));
    const uint64_t hash = topology_.Hash();
    topology_ = topology_.Copy();
    EXPECT_EQ(topology_.Hash(), hash);
    return plan;
  }

  QueueRef NewRef() { return commands::Ref(++queues_); }
  void Live(const proto::TopologyCommand& command) {
    EXPECT_TRUE(topology_.Apply(command).changed());
  }
  void SetCap(int64_t length) {
    Live(commands::PutPolicy("cap", "", commands::One("max-length", length)));
  }
  int64_t Cap() const {
    const auto* policy = topology_.FindPolicy(catalog::PolicyKind::kUser, "/", "cap");
    if (policy == nullptr) return -1;
    return fields::TableView(policy->definition).Find("max-length").value().AsInteger().value();
  }
  bool HasJobs() const { return topology_.FindQueue("/", "jobs") != nullptr; }
  void DeleteJobs() { Live(commands::RemoveQueue(topology_.FindQueue("/", "jobs")->ref)); }

  catalog::Topology topology_;
  uint64_t queues_ = 0;
};

TEST_F(StartupTest, OnlyWhatChangedInTheFileIsApplied) {
  Start("a", CapFile(1));
  SetCap(50);
  EXPECT_THAT(Start("a", "\xEF\xBB\xBF \r\n" + CapFile(1)).import.steps, ::testing::IsEmpty());
  Start("a", CapFile(1, kJobs));
  EXPECT_EQ(Cap(), 50);
  DeleteJobs();
  Start("a", CapFile(2, kJobs));
  EXPECT_EQ(Cap(), 2);
  EXPECT_FALSE(HasJobs());
}

TEST_F(StartupTest, EntryThatLeavesTheFileIsForgotten) {
  Start("a", CapFile(1, kJobs));
  Start("a", CapFile(1));
  EXPECT_EQ(topology_.imports().entries().size(), 1);
  DeleteJobs();
  Start("a", CapFile(1, kJobs));
  EXPECT_TRUE(HasJobs());
}

TEST_F(StartupTest, OldFileCountsOnlyFromANodeThatHasHadALaterOne) {
  for (const char* node : {"a", "b"}) Start(node, CapFile(1));
  Start("a", CapFile(2));
  Start("a", CapFile(3));
  EXPECT_EQ(Start("b", CapFile(1)).standing, FileStanding::kOutdated);
  EXPECT_EQ(Start("b", CapFile(2)).standing, FileStanding::kOutdated);
  EXPECT_EQ(Start("new", CapFile(1)).standing, FileStanding::kOutdated);
  EXPECT_EQ(Cap(), 3);
  Start("a", CapFile(1));
  EXPECT_EQ(Cap(), 1);
  Start("b", CapFile(2));
  EXPECT_EQ(Cap(), 1);
}

TEST_F(StartupTest, ImportThatWasCutShortGoesOnAndRepeatsNothing) {
  const ImportPlan first = Plan("a", CapFile(1, kJobs)).value().import;
  ASSERT_TRUE(Execute(first, 0, 2));
  ASSERT_EQ(Cap(), 1);
  ASSERT_FALSE(HasJobs());
  SetCap(50);
  Start("b", CapFile(1, kJobs));
  EXPECT_TRUE(HasJobs());
  EXPECT_EQ(Cap(), 50);
}

TEST_F(StartupTest, SlowNodeUndoesNothing) {
  const ImportPlan rival = Plan("c", CapFile(1)).value().import;
  const ImportPlan slow = Plan("a", CapFile(1)).value().import;
  ASSERT_TRUE(Execute(slow, 0, 1));
  EXPECT_FALSE(Execute(rival));
  Start("b", CapFile(1));
  SetCap(50);
  EXPECT_TRUE(Execute(slow, 1));
  EXPECT_EQ(Cap(), 50);
}

TEST_F(StartupTest, PasswordAndTagsChangeApart) {
  Start("a", UserFile("first", "management"));
  EXPECT_EQ(topology_.FindUser("guest"), nullptr);
  proto::TopologyCommand live = commands::PutUser("ada");
  live.mutable_put_user()->set_password_hash(
      auth::HashPassword("live", auth::Hashing::kSha256).text);
  Live(live);
  Start("a", UserFile("first", "monitoring"));
  EXPECT_TRUE(auth::Matches("live", topology_.FindUser("ada")->password));
  EXPECT_TRUE(topology_.FindUser("ada")->HasTag("monitoring"));
  Live(live);
  Start("a", UserFile("second", "monitoring"));
  EXPECT_TRUE(auth::Matches("second", topology_.FindUser("ada")->password));
  EXPECT_FALSE(topology_.FindUser("ada")->HasTag("monitoring"));
}

TEST_F(StartupTest, LiveChangeOrLimitSkipsAnEntryAndOnlyAWrongOneFails) {
  const auto bound_to = [](std::string_view queue) {
    return CapFile(1, Text(kJobs, R"(, "bindings": [{"vhost": "/", "source": "amq.direct", )",
                           R"("destination_type": "queue", "destination": ")", queue, R"("}])"));
  };
  Live(commands::LimitVhost("max-queues", 0));
  EXPECT_THAT(Start("a", bound_to("jobs")).import.report.skipped,
              ::testing::ElementsAre(::testing::HasSubstr("queue limit"),
                                     ::testing::HasSubstr("no queue 'jobs'")));
  Live(commands::LimitVhost("max-queues", 1));
  Start("a", CapFile(1, kJobs));
  DeleteJobs();
  EXPECT_EQ(Start("a", bound_to("jobs")).import.report.skipped.size(), 1);
  EXPECT_FALSE(HasJobs());
  EXPECT_FALSE(Plan("a", bound_to("jbos")).ok());
}

TEST_F(StartupTest, UpgradedClusterTakesItsFilesAsImported) {
  topology_.InheritImports(std::vector<std::string>{"a", "b"});
  SetCap(50);
  ASSERT_TRUE(Execute(Plan("a", CapFile(1, kJobs)).value().import, 0, 1));
  EXPECT_EQ(Start("a", CapFile(1, kJobs)).standing, FileStanding::kInherited);
  EXPECT_EQ(Start("b", CapFile(2)).standing, FileStanding::kInherited);
  EXPECT_EQ(Cap(), 50);
  Start("a", CapFile(3, kJobs));
  EXPECT_EQ(Cap(), 3);
  EXPECT_FALSE(HasJobs());
}

TEST_F(StartupTest, FileThatComesAfterTheUpgradeIsNews) {
  topology_.InheritImports(std::vector<std::string>{"a", "b"});
  ASSERT_TRUE(Execute(PlanStartupWithoutFile("a", topology_)));
  Start("a", CapFile(1));
  EXPECT_EQ(Cap(), 1);
}

TEST(ImportHistoryTest, IsBounded) {
  proto::ImportHistory history;
  for (uint64_t file = 1; file <= 1000; ++file) NoteFile(history, Text("node-", file), file);
  EXPECT_EQ(history.files_size(), 256);
  EXPECT_EQ(history.nodes_size(), 128);
}

}  // namespace
}  // namespace quorate::management
