// MuJoCo's log and timer are process-wide. These hooks mute both inside the pool's jobs, and nowhere else.
#pragma once

namespace gaitscope {

// Chains the hooks in front of whatever is installed. Cheap, and called before every batch.
void InstallHooks();

// Marks the calling thread as inside or outside a job.
void SetMuted(bool muted);

// Whether any physics callback (mjcb_control and the like) is installed.
bool HasCallbacks();

}  // namespace gaitscope
