-- Node 1 runs the bank, and decides for the whole mesh what things cost.
local skynet = require "skynet"
local datacenter = require "skynet.datacenter"
local sharedata = require "skynet.sharedata"

local price_list = assert(skynet.getenv "price_list")
local published

--- A list with a mistake in it changes nothing, on any node.
---@async
local function publish_if_edited()
    local file <close> = io.open(price_list)
    local source = file and file:read "a"
    if source and source ~= published then
        published = source
        local ok, result = pcall(sharedata.publish, "prices", source)
        skynet.error(ok and ("published %s as version %d"):format(price_list, result) or result)
    end
end

skynet.start(function()
    skynet.newservice "bank"
    publish_if_edited()
    datacenter.set("shop", "open", true)
    skynet.newservice "notice_board"
    skynet.error(("edit %s to change the prices everywhere; Ctrl-C stops all"):format(price_list))

    skynet.fork(function()
        for second = 1, math.maxinteger do
            skynet.sleep(100)
            publish_if_edited()
            if second % 6 == 2 then
                datacenter.set("shop", "discount", second % 12 == 2 and 50 or 0)
            end
        end
    end)
end)
