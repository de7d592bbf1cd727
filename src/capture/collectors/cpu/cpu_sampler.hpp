#pragma once

namespace stepscope {

class Session;

// Records how long the training thread runs, and how long it waits for a core, so that reports can
// tell a busy machine from a slow job.
void attach_cpu_sampler(Session& session);

}  // namespace stepscope
