-- One runs on each node, and says when that node's prices or discount change.
local skynet = require "skynet"
local datacenter = require "skynet.datacenter"
local sharedata = require "skynet.sharedata"

local function menu(prices)
    local lines = {}
    for item, price in pairs(prices) do
        lines[#lines + 1] = ("%s %s"):format(item, price)
    end
    table.sort(lines)
    return table.concat(lines, ", ")
end

skynet.start(function()
    datacenter.wait("shop", "open")
    -- This table follows every later version.
    local prices, shown = sharedata.query "prices", nil
    local function show_prices()
        if menu(prices) ~= shown then
            shown = menu(prices)
            skynet.error("prices:", shown)
        end
        skynet.timeout(50, show_prices)
    end
    show_prices()

    datacenter.watch(function(discount)
        skynet.error(("discount: %d%%"):format(discount or 0))
    end, "shop", "discount")
end)
