-- luacheck: globals init exit accept response
local skynet = require "skynet"
local snax = require "skynet.snax"

local total, witness

local function countdown(n)
    return n == 0 and total or countdown(n - 1)
end

function init(first, watcher)
    assert(first ~= "fail", "init was asked to fail")
    skynet.sleep(1)
    total, witness = first, watcher
end

function accept.add(n) total = total + n end

function accept.quit() snax.exit "by itself" end

function response.get(...) return countdown(2), ... end

function response.name() return SERVICE_NAME, snax.self().handle end

function response.fail() error "failing on request" end

function exit(word)
    if witness then skynet.call(witness, "lua", "note", word, total) end
end
