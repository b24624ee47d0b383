---@meta skynet.require
--- For a `lualoader` that was written for skynet. Both are what a service has anyway.
return { require = require, init = require("skynet").init }
