-- luacheck: globals init accept response
local snax = require "skynet.snax"

local sum = 0

function init() snax.enablecluster() end

function accept.add(amount) sum = sum + amount end

function response.total() return sum end
