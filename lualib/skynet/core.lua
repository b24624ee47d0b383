--- What programs' own copies of skynet's socket.lua take from its core. The rest is not kept.
local skynet = require "skynet"

return { trash = skynet.trash, tostring = skynet.tostring }
