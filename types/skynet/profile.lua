---@meta skynet.profile
--- The CPU time of one coroutine, without the time that it is blocked.
local profile = { resume = coroutine.resume, wrap = coroutine.wrap }

---@param thread? thread
function profile.start(thread) end

---@param thread? thread
---@return number seconds
function profile.stop(thread) end

return profile
