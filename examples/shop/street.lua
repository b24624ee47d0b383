-- Node 3 has the customers. Kill the shop's process and start it again to see them recover.
local skynet = require "skynet"
local sharedata = require "skynet.sharedata"

local CUSTOMERS = { "Ada", "Grace", "Edsger" }

local function any_item()
    local items = {}
    for item in pairs(sharedata.query "prices") do
        items[#items + 1] = item
    end
    return items[math.random(#items)]
end

---@async
local function go_shopping(customer)
    local item = any_item()
    if skynet.call("BANK", "lua", "balance", customer) < sharedata.query "prices"[item] then
        skynet.call("BANK", "lua", "deposit", customer, 500)
    end
    local price, left = skynet.call("SHOP", "lua", customer, item)
    skynet.error(("%s bought %s for %d, and has %d left"):format(customer, item, price, left))
end

skynet.start(function()
    skynet.newservice "notice_board"
    skynet.fork(function()
        for turn = 0, math.maxinteger do
            local ok, problem = pcall(go_shopping, CUSTOMERS[turn % #CUSTOMERS + 1])
            if not ok then
                skynet.error(problem)
            end
            skynet.sleep(200)
        end
    end)
end)
