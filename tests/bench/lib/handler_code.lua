-- About 280 KB of ordinary handler code, as a game's agent service loads.
return function()
    local handlers = {}
    for n = 0, 479 do
        handlers[n + 1] = ([[
function M.handle_N(player, request)
    local item = player.bag[request.slot]
    if not item or item.count < request.count then
        return { ok = false, code = N, reason = "not_enough" }
    end
    local gain = 0
    for _, rule in ipairs(player.rules) do
        if rule.kind == "bonus_K" and player.level >= rule.level then
            gain = gain + rule.rate * item.price
        end
    end
    item.count, player.gold = item.count - request.count, player.gold + gain
    player.log[#player.log + 1] = ("sold %d of %d"):format(request.count, item.id)
    return { ok = true, gold = player.gold, left = item.count }
end
]]):gsub("[NK]", { N = n, K = n % 40 })
    end
    return "local M = {}\n" .. table.concat(handlers) .. "return M\n"
end
