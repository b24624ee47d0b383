-- Node 2 sells, as SHOP. It reads prices and the discount from its own memory, and calls the bank.
local skynet = require "skynet"
local datacenter = require "skynet.datacenter"
local sharedata = require "skynet.sharedata"
require "skynet.manager"

---@async
local function sell(customer, item)
    local price = sharedata.query "prices"[item] or error("there is no " .. item)
    price = price * (100 - (datacenter.get("shop", "discount") or 0)) // 100
    local left = skynet.call("BANK", "lua", "charge", customer, price)
    skynet.error(("sold %s to %s for %d"):format(item, customer, price))
    return price, left
end

skynet.start(function()
    skynet.newservice "notice_board"
    skynet.dispatch("lua", function(_, _, customer, item)
        skynet.retpack(sell(customer, item))
    end)
    skynet.register "SHOP"
end)
