// Builds the digest of a rank that is known only from trace files.
#pragma once

#include <span>
#include <vector>

#include "analysis/digest/digest.hpp"
#include "analysis/digest/trace/trace_job.hpp"

namespace stepscope {

// A rank's files in the form of a run's recordings, one for each attempt, with steps and facts.
std::vector<Recording> recordings_of(std::span<const JobFile> files);

// Adds a trace file as a window, and uses up its digest.
void add_trace_file(RankDigest& rank, JobFile& file);

// Uses up the files' digests.
RankDigest digest_traced_rank(std::span<JobFile> files, std::span<const Recording> recordings);

}  // namespace stepscope
