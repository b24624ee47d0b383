local skynet = require "skynet"

_G.slow_module_loads = (_G.slow_module_loads or 0) + 1
return { answer = skynet.call(skynet.newservice "probe", "lua", "echo", 42) }
