---@meta skynet.console.stepping
--- Before each line that `thread` runs, calls `decide` there, and yields if it returns true.
---@param thread thread
---@param decide (fun(line: integer): boolean)? nil stops that
return function(thread, decide) end
