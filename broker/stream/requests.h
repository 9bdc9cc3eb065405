#pragma once

#include "broker/stream/host.h"

namespace quorate::stream {

// The frames that make, find, delete and ask about streams. None leaves anything in the connection.
class Requests {
 public:
  // `on_deleted` runs after the client has been told of its own deletion of a stream.
  Requests(Host& host, Task on_deleted)
      : host_(host),
        on_deleted_(std::move(on_deleted)),
        unstored_(host.session().usage().unapplied) {}

  // Returns false if the frame is none of those.
  bool Handle(FrameReader& frame);

  // Whether stored offsets are on their way.
  bool is_storing() const { return unstored_.amount() > 0; }

 private:
  void Create(FrameReader& frame);
  void Delete(FrameReader& frame);
  void CreateSuperStream(FrameReader& frame);
  void DeleteSuperStream(FrameReader& frame);
  // The callback that answers with `unchanged` if there was nothing to do.
  session::Session::Callback AnswerChange(Key key, uint32_t correlation, Code unchanged);

  void DescribeStreams(FrameReader& frame);
  void ListPartitions(FrameReader& frame);

  void StoreOffset(FrameReader& frame);
  void QueryBookmark(FrameReader& frame, proto::Bookmark::Kind kind);
  void QueryStatistics(FrameReader& frame);
  void Inspect(std::string_view stream, proto::ShardCommand::InspectQueue request,
               session::Streams::Inspected done);

  Host& host_;
  Task on_deleted_;
  session::Share unstored_;
  Lifetime lifetime_;
};

}  // namespace quorate::stream
