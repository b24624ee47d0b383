-- test.execute, for the many small commands whose output would bury that of a failed case.
local test = require "skynet.test"

return function(command)
    local process = test.process(command)
    local status, output = process:wait(), process:output()
    os.remove(process.home .. "/output")
    return output, status
end
