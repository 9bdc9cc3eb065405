quorate_library(cluster
  ROOMS context replication client shard net membership backup
  PUBLIC quorate_base quorate_proto quorate_raft quorate_storage quorate_catalog quorate_queue)
